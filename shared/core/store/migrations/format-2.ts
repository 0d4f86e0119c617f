// Formats 1 and 2 kept every login at `clusters/NAME`, a former cluster's at `clusters/NAME@ID`, and who was former in
// that cluster's own record. No record moves: each keeps the key that it had.
import * as z from 'zod';
import { clusterSchema } from '../../../model/cluster.ts';
import { SCHEDULE_ACTOR } from '../../../model/history.ts';
import { MARK } from '../../../model/marks.ts';
import { ACCESS_CREDENTIAL, clusterSecretName, nameBehind } from '../../../model/names.ts';
import { parseAs } from '../../../model/schema.ts';
import type { StoreDeps } from '../../../ports/services/deps.ts';
import type { SecretHead } from '../../../ports/services/secrets.ts';
import type { Row } from '../../../ports/services/table.ts';
import { currentOf, newEntry, spend } from '../entry.ts';
import { Ledger, ledgerType } from '../ledger.ts';
import { type NameEntry, type LoginRef, type Member, type Membership, membershipSchema } from '../membership-record.ts';
import { ClusterState, readAllRows } from '../state.ts';
import { parseVersionId } from '../version.ts';

const ACCESS_TAG = 'tokenwheel.dev/access';
const WHY = { actor: SCHEDULE_ACTOR, reason: 'it was being removed when tokenwheel was upgraded' };

const namesSchema = z.array(z.string()).default([]);
const inventorySchema = z.object({
  registered: z.array(clusterSchema).optional(),
  discovered: membershipSchema.shape.discovered,
  closing: z.boolean().optional(),
  keeping: namesSchema,
  restoring: namesSchema,
  superseded: namesSchema,
});

const FORMERS = ledgerType(
  'cluster',
  z.object({
    former: z
      .object({ since: z.number(), distinct: z.boolean().optional(), recovering: z.boolean().optional() })
      .optional(),
  }),
);

/** The tags by which a secret at `clusters/NAME` said that it held tokenwheel's own access. */
export const OWN_LOGIN_TAGS: readonly string[] = [ACCESS_TAG, MARK.owner, MARK.credential, MARK.cluster, MARK.home];

/** Whether a secret under `clusters/` holds tokenwheel's own access, which a pass then moves to `logins/`. */
export function holdsOwnLogin({ name, tags, currentVersion }: SecretHead): boolean {
  return tags[ACCESS_TAG] === 'managed' || (name.includes('@') && parseVersionId(currentVersion) !== undefined);
}

function formerOf(deps: StoreDeps, key: string, rows: readonly Row[]): Member | undefined {
  const { former } = new Ledger(deps, key, FORMERS, rows).get('') ?? {};
  const { record, slots } = new ClusterState(deps, { key }, rows);
  if (!former) return undefined;
  const secret = record?.cluster?.access.secret;
  const own = slots.get(ACCESS_CREDENTIAL) !== undefined;
  return {
    key,
    id: key.slice(key.indexOf('@') + 1),
    state: 'retired',
    retiredAt: former.since,
    distinct: former.distinct,
    foundBy: former.recovering ? 'recovery' : undefined,
    cluster: record?.cluster,
    login: secret === undefined ? undefined : { secret, since: 0, own },
  };
}

export async function upgradeInventory(deps: StoreDeps, stored: unknown): Promise<Membership> {
  const { registered, discovered, closing, keeping, restoring, superseded } = parseAs(
    inventorySchema,
    stored,
    'the stored inventory',
  );
  if (!registered) return { discovered };
  const at = deps.clock.now();
  const entries = new Map<string, NameEntry>();
  const entryOf = (name: string): NameEntry =>
    entries.set(name, entries.get(name) ?? newEntry(name)).get(name) ?? newEntry(name);
  const loginOf = (name: string, own: boolean | undefined): LoginRef => ({
    secret: clusterSecretName(deps.deployment.name, name),
    since: 0,
    own,
  });
  for (const { name, labels, chosen, managed, leaving } of registered) {
    const member = currentOf(Object.assign(entryOf(name), { labels, chosen }));
    member.login = loginOf(name, managed);
    if (superseded.includes(name)) spend(member, at);
    else if (leaving)
      Object.assign(member, { state: 'leaving', removal: { ...WHY, at, keep: keeping.includes(name) } });
  }
  // A `clusters add` was cut off with the removed cluster's labels still on the secret, and has to be repeated.
  for (const name of restoring) currentOf(entryOf(name)).spent = [{ ...loginOf(name, true), at }];
  for (const [key, rows] of await readAllRows(deps)) {
    const [name, former] = [nameBehind(key), formerOf(deps, key, rows)];
    if (name === undefined || !former) continue;
    const { removal } = currentOf(entryOf(name));
    entryOf(name).members.push(removal ? { ...former, state: 'leaving', removal } : former);
  }
  return {
    entries: [...entries.values()],
    discovered,
    uninstall: closing ? { ...WHY, at, keep: keeping.length > 0 } : undefined,
  };
}
