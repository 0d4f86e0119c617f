import { digest } from '../../lib/hash.ts';
import { CURRENT_STAGE } from '../../model/aws/secrets.ts';
import type { Cluster, StoredLogin } from '../../model/cluster.ts';
import { timestamp } from '../../model/duration.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { chosenTags, labelsIn, labelTags, MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, clusterSecretName, formerName, nameBehind } from '../../model/names.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { STATE_PARTITION } from '../store/ledger.ts';
import type { ClusterRecord } from '../store/records.ts';
import { wake } from '../store/schedule.ts';
import { newSlotRecord } from '../store/slot-record.ts';
import { loadState, type ClusterState } from '../store/state.ts';
import { parseVersionId } from '../store/version.ts';
import { isSameAddress, type Address } from './address.ts';
import { accessGenerationOf } from './reach.ts';

// A name is not a cluster. When it moves to another, the one that it led to lives on as `NAME@ID`: a cluster that has
// left the fleet, with records and passes of its own, and its login in a secret beside the registered ones.

/** The id of the request that has a name's pass look at its former clusters. */
export const REGISTERED = 'registered';

/** The clusters that this name once led to and that are still to be cleaned up. */
export async function loadFormers(deps: StoreDeps, name: string): Promise<Map<string, ClusterState>> {
  const rows = await deps.table.query(STATE_PARTITION, { prefix: `${name}@` });
  const names = new Set(rows.map(({ key }) => key.slice(0, key.indexOf('#'))));
  return new Map(await Promise.all([...names].map(async (former) => [former, await loadState(deps, former)] as const)));
}

/** Puts the login's own token among the former cluster's values, if tokenwheel minted it. */
export function recordAccess(deps: EngineDeps, name: string, state: ClusterState, login: StoredLogin): void {
  const version = parseVersionId(login.versionId);
  if (!version || version.generation !== accessGenerationOf(deps, login)) return;
  const now = deps.clock.now();
  const record = state.slots.get(ACCESS_CREDENTIAL) ?? newSlotRecord('', now);
  const { expiresAt, jti } = claimsOf(login.token ?? '');
  const value = { ...version, expiresAt, jti, field: 'kubeconfig', issuedAt: now, replacedAt: now };
  state.slots.set(ACCESS_CREDENTIAL, {
    ...record,
    mirror: clusterSecretName(deps.deployment.name, name),
    origins: [{ kind: deps.kinds.access.kind, spec: {} }],
    replaced: [...record.replaced.filter(({ generation }) => generation !== value.generation), value],
  });
}

async function saveLogin(deps: EngineDeps, secret: string, cluster: Cluster, login: StoredLogin): Promise<void> {
  const text = formatKubeconfig(cluster.name, login);
  // Our own access keeps its version's id, which says what generation it is.
  const own = parseVersionId(login.versionId) && login.versionId;
  const versionId = own ?? `${deps.newId()}${deps.newId()}`;
  const tags = { ...labelTags(cluster.labels), ...chosenTags(cluster), [MARK.movedAt]: timestamp(deps.clock.now()) };
  const head = await deps.secrets.describe(secret);
  if (!head) return void (await deps.secrets.create({ name: secret, text, versionId, tags }));
  if (head.deleted) await deps.secrets.restore(head.arn);
  await deps.secrets.put(head.arn, { text, versionId, stage: CURRENT_STAGE });
}

export interface Departed extends Address, Pick<ClusterRecord, 'uid'> {
  /** As it was under its name. */
  cluster: Cluster;
  /** Omitted if it is lost, or is not ours to copy. */
  login?: StoredLogin | undefined;
  distinct?: boolean | undefined;
  /** The login is about to be overwritten, so no record's word is taken for its having been saved. */
  lastChance?: boolean;
}

/** Keeps the way into the cluster that a name is leaving. Safe to repeat. The caller commits its state, and wakes it. */
export async function keepFormer(
  deps: EngineDeps,
  { cluster, login, distinct, lastChance = false, ...identity }: Departed,
): Promise<[string, ClusterState]> {
  const { server, authority } = identity;
  const known = [...(await loadFormers(deps, cluster.name))].find(
    ([, { record }]) => record && isSameAddress(record, identity),
  );
  const name = known?.[0] ?? formerName(cluster.name, digest([server, authority]));
  const state = known?.[1] ?? (await loadState(deps, name));
  const before = state.record;
  const secret = clusterSecretName(deps.deployment.name, name);
  const saved = before?.login?.versionId;
  // A record may be behind the secret, and the login that it names revoked since.
  const outdated = (parseVersionId(login?.versionId)?.number ?? Infinity) < (parseVersionId(saved)?.number ?? 0);
  const fresh = login && !outdated && (lastChance || saved === undefined || saved !== login.versionId);
  if (fresh) await saveLogin(deps, secret, cluster, login);
  if (fresh) recordAccess(deps, name, state, login);
  const access = cluster.access.secret !== undefined ? { secret } : cluster.access;
  state.update({
    cluster: { ...cluster, name, access, leaving: undefined },
    server,
    authority: authority ?? before?.authority,
    uid: identity.uid ?? before?.uid,
    login: fresh ? { access, versionId: login.versionId } : before?.login,
    former: { since: deps.clock.now(), distinct: distinct ?? before?.former?.distinct },
  });
  return [name, state];
}

/** Gives a record to each former cluster of which only its secret is left, so that it has passes again. */
export async function recoverFormers(deps: EngineDeps, heads: readonly SecretHead[]): Promise<void> {
  const prefix = clusterSecretName(deps.deployment.name, '');
  for (const { name: secret, tags } of heads) {
    const name = secret.slice(prefix.length);
    const state = nameBehind(name) === undefined ? undefined : await loadState(deps, name);
    if (!state || state.record?.cluster) continue;
    // A listing lags, and may show one that has just been cleaned up.
    if ((await deps.secrets.describe(secret))?.deleted !== false) continue;
    const since = Date.parse(tags[MARK.movedAt] ?? '') || deps.clock.now();
    const chosen = tags[MARK.chosen]?.split(' ');
    const cluster: Cluster = { name, labels: labelsIn(tags), origin: 'registered', access: { secret }, chosen };
    state.update({ cluster, former: { since, recovering: true } });
    await state.commit();
    await wake(deps, [name]);
  }
}
