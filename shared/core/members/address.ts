import { digest } from '../../lib/hash.ts';
import type { Endpoint } from '../../model/cluster.ts';
import type { ClusterRecord } from '../store/records.ts';

/** An address, and whom TLS trusts there. Whatever answers at the same one is the same cluster, or its rebuild. */
export type Address = Pick<ClusterRecord, 'server' | 'authority'>;

export function addressOf({ server, caCert = '' }: Endpoint): Required<Address> {
  return { server, authority: digest(caCert.replace(/\s/g, '')) };
}

/** An authority that is not on record matches any. */
export function isSameAddress(a: Address, b: Address): boolean {
  const address = ({ server }: Address): string | undefined => server?.replace(/\/+$/, '');
  return (
    address(a) === address(b) && (a.authority === undefined || b.authority === undefined || a.authority === b.authority)
  );
}
