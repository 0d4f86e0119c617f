import type { StoredLogin } from '../../model/cluster.ts';
import { shareAnAuthority } from '../../model/formats/authorities.ts';
import type { ClusterRecord } from '../store/records.ts';
import { addressOf, isSameAddress } from './address.ts';

/** The login with the authorities that its cluster has announced since its own were written. */
export function withBundle(login: StoredLogin, bundle: ClusterRecord['bundle']): StoredLogin {
  const { endpoint } = login;
  const { server, authority } = addressOf(endpoint);
  if (!bundle?.succeeds.includes(authority) || !isSameAddress({ server }, { server: bundle.server })) return login;
  const { caCert } = bundle;
  return { ...login, endpoint: { ...endpoint, caCert }, outdated: !shareAnAuthority(endpoint.caCert ?? '', caCert) };
}
