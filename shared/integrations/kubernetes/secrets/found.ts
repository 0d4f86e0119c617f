import type { Endpoint } from '../../../model/cluster.ts';
import { importedBundle } from '../../../model/formats/authorities.ts';

/** The Secret that is there, for a format that changes only the login in an imported one. */
export interface FoundData {
  /** In base64. */
  data: Readonly<Record<string, string>>;
  /** The keys that we have written. */
  ours: readonly string[];
  /** Someone else made it. That holds through every rotation, whatever its entry says later. */
  imported: boolean;
}

/** Empty unless the Secret was imported with this key. */
export function importedText({ data, imported }: FoundData, key: string): string {
  return imported ? Buffer.from(data[key] ?? '', 'base64').toString() : '';
}

/** An imported Secret's authorities for this server, in base64, once they have followed the credential's. */
export function followedCaData(caData: string, ours: Endpoint, server: string): string {
  const theirs = Buffer.from(caData, 'base64').toString();
  const next = importedBundle(theirs, ours.caCert ?? '', server === ours.server);
  return next === theirs ? caData : Buffer.from(next).toString('base64');
}
