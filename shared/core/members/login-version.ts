// Which version of a secret is a cluster's login. A read by version can only say "not yet", and never something else.
import type { StoredLogin } from '../../model/cluster.ts';
import { NoWayIn, Pending, unlessUnusable } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { ReadonlyState } from '../store/state.ts';
import { parseVersionId, versionIdOf } from '../store/version.ts';
import type { Inventory } from './inventory.ts';

export interface Pin {
  /** The ARN, once that is known. */
  id: string;
  /** Omitted: whichever is current. */
  version?: string | undefined;
}

interface Choice {
  /** The latest version that has counted, and since when it has. */
  pin: (Pin & { since: number }) | undefined;
  /** Someone else writes the secret, so a later version counts too. */
  follows: boolean;
  /** Our own access is failing, and its record may be older than its secret, as in a table that was lost or restored. */
  mayBeBehind?: boolean;
}

export function choiceOf(
  inventory: Inventory,
  name: string,
  secret: string,
  { slots, record, retiredAt }: ReadonlyState,
): Choice {
  const { entry, member } = inventory.seats.get(name) ?? {};
  const login = [member?.login, member?.pin].find((each) => each?.secret === secret && each.version !== undefined);
  const first =
    login?.version === undefined ? undefined : { id: login.arn ?? secret, version: login.version, since: login.since };
  if (first && login?.own) {
    const renewed = slots.get(ACCESS_CREDENTIAL)?.current;
    const pin =
      renewed && renewed.arn === login.arn
        ? { id: renewed.arn, version: versionIdOf(renewed), since: renewed.seenAt }
        : first;
    return { pin, follows: false, mayBeBehind: record?.failure?.unreachable === false };
  }
  const { access, arn, versionId: version, since = 0 } = record?.login ?? {};
  const taken =
    access?.secret === secret && arn !== undefined && version !== undefined ? { id: arn, version, since } : undefined;
  const pin = first && (!taken || first.since > taken.since) ? first : taken;
  // An --as-is that is under way has written a version that does not count yet.
  return { pin, follows: retiredAt === undefined && entry?.adding?.login.secret !== secret };
}

export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof NoWayIn)) throw error;
}

function isLater(version: string | undefined, than: string | undefined): boolean {
  return (parseVersionId(version)?.number ?? -Infinity) > (parseVersionId(than)?.number ?? Infinity);
}

/** `settled`: every read now shows all that happened before this time. */
export async function chosenLogin(
  { pin, follows, mayBeBehind }: Choice,
  settled: number,
  read: (pin?: Pin) => Promise<StoredLogin>,
): Promise<StoredLogin> {
  // Safeguard: a login is read by its version.
  if (!pin) return read();
  const renewed = mayBeBehind ? await read().catch(unlessUnusable) : undefined;
  if (renewed && isLater(renewed.stored?.versionId, pin.version)) return renewed;
  if (pin.since <= settled) return read(follows ? undefined : pin);
  const latest = follows ? await read().catch(unlessMissing) : undefined;
  if (latest && latest.stored?.versionId === pin.version) return latest;
  const pinned = await read(pin).catch(unlessMissing);
  if (!pinned) throw new Pending('waiting for Secrets Manager to show its login');
  return latest?.stored && latest.stored.createdAt >= (pinned.stored?.createdAt ?? 0) ? latest : pinned;
}
