import { DAY, MINUTE, timestamp } from '../../model/duration.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER } from '../../model/names.ts';
import type { ClusterStatus, Status } from '../../model/status.ts';
import type { Inventory } from '../members/inventory.ts';
import { recoveryText } from '../members/refresh.ts';
import { holdUpOf } from '../pass/progress.ts';
import { isAtRisk } from '../slots/renewal.ts';
import { checkedAtOf } from '../store/migrations/format-1.ts';
import type { ClusterRecord, Schedule } from '../store/records.ts';
import type { ReadonlyState } from '../store/state.ts';
import { namingCluster } from './advice.ts';
import { failing, staleStanding, time, troubleOf, type ClusterStanding } from './standing.ts';

/** How long before an identity that we cannot renew lapses we start to warn. */
const ACCESS_WARNING = 14 * DAY;
const AUTHORITY_WARNING = 30 * DAY;
export const UNCONFINED = 'its rights are not minimal, as settings.rights asks. `tokenwheel check` says what to run.';

/** Why a cluster's records say nothing of the present, if passes have left it out for too long. */
function lapseOf(resync: number, schedule: Schedule | undefined, unreached: boolean, now: number): string | undefined {
  // One that does not answer is never checked, but it must at least be tried.
  const since = unreached ? schedule?.dueAt : (checkedAtOf(schedule, resync) ?? schedule?.since ?? schedule?.dueAt);
  const limit = 3 * resync + 5 * MINUTE;
  if (since === undefined || now - since <= limit) return undefined;
  return `it has not been checked since ${timestamp(since)}; is the schedule running? \`tokenwheel run\` checks it now.`;
}

/** Whether the cluster answered, and lately. A pass that is looking at it right now leaves `seen` out. */
export function clusterStandingOf(
  inventory: Inventory,
  name: string,
  { record }: ReadonlyState,
  seen?: { schedule: Schedule | undefined; now: number },
): ClusterStanding {
  const cluster = inventory.clusters.get(name);
  const { settle, resync, mayBeOffline } = inventory.config.settings;
  const checkedAt = checkedAtOf(seen?.schedule, resync);
  const about = { name, settle, checkedAt, reason: record?.failure && namingCluster(record.failure.reason, name) };
  if (!cluster && name !== AWS_CLUSTER)
    return {
      ...about,
      state: 'removing',
      reason: about.reason ?? holdUpOf(record?.ending) ?? 'it has left the fleet',
    };
  if (name === AWS_CLUSTER && inventory.recoveryAt !== undefined)
    return { ...about, ...failing(recoveryText(inventory.recoveryAt)) };
  if (seen?.schedule?.broken !== undefined)
    return { ...about, ...failing(`its last pass could not record its work: ${seen.schedule.broken}`) };
  const { tenure = record?.tenure } = inventory.seats.get(name)?.member ?? {};
  const isNew = record?.server === undefined || record.tenure !== tenure;
  const unseen =
    isNew && name !== AWS_CLUSTER ? true : seen && checkedAt === undefined && seen.schedule?.since !== undefined;
  const last: ClusterStanding = record?.failure
    ? { ...about, state: record.failure.unreachable && cluster && mayBeOffline(cluster) ? 'offline' : 'failing' }
    : !record || unseen
      ? { ...about, state: 'pending', reason: 'waiting for its first pass' }
      : { ...about, state: 'ready' };
  const lapse = seen && lapseOf(resync, seen.schedule, record?.failure !== undefined, seen.now);
  // Safeguard: a cluster that is not checked is failing.
  if (lapse !== undefined) return { ...about, ...failing(lapse), last };
  return last;
}

/** How the work that belongs to no cluster stands, if it fails. */
export function awsStatusOf({ state, reason = '', checkedAt, last }: ClusterStanding): Status['aws'] {
  if (state !== 'failing') return undefined;
  const stale = last && staleStanding(reason, last);
  return { state, ...stale, reason: stale?.reason ?? reason, checkedAt: time(checkedAt) };
}

function trustWarning(record: ClusterRecord | undefined, now: number): string | undefined {
  const { trustEndsAt = Infinity, announcement, loginOutdated } = record ?? {};
  if (trustEndsAt - now < AUTHORITY_WARNING) {
    const next = announcement?.obstacle
      ? `Its successor cannot be followed: ${announcement.obstacle}`
      : 'Have the cluster announce its successor, and renew any caCert in the configuration.';
    return `its certificate authority expires at ${timestamp(trustEndsAt)}. ${next}`;
  }
  if (!loginOutdated) return undefined;
  return 'its kubeconfig has only a certificate authority that it has withdrawn, and the table alone has the new one. Update the kubeconfig.';
}

export function clusterStatusOf(
  inventory: Inventory,
  standing: ClusterStanding,
  state: ReadonlyState,
  now: number,
): ClusterStatus {
  const { name } = standing;
  const cluster = inventory.clusters.get(name) ?? state.record?.cluster;
  const access = cluster?.managed ? state.slots.get(ACCESS_CREDENTIAL) : undefined;
  const expiresAt = access?.current?.expiresAt ?? state.record?.accessExpiresAt;
  const lapsing = access ? isAtRisk(access, now) : expiresAt !== undefined && expiresAt - now < ACCESS_WARNING;
  const ended = (expiresAt ?? Infinity) <= now ? 'it has expired' : undefined;
  const trouble = standing.state === 'ready' ? (troubleOf(access, now) ?? ended) : undefined;
  const ending = troubleOf(state.record?.ending, now);
  const purging = troubleOf(state.record?.purge?.progress, now);
  const unconfined = inventory.config.settings.rights === 'minimal' && state.record?.rights === 'full';
  const moving =
    cluster?.successor &&
    `its stored login is still in use: ${state.record?.notKeyless ?? 'waiting for the next reconcile to try its keyless one'}`;
  return {
    name,
    labels: cluster?.labels ?? {},
    origin: cluster?.origin,
    rights: state.record?.rights,
    state: trouble ? 'failing' : cluster?.leaving && standing.state === 'ready' ? 'removing' : standing.state,
    reason: trouble
      ? `tokenwheel's own access cannot be renewed: ${namingCluster(trouble, name)}`
      : (standing.reason ?? moving),
    ...(standing.last &&
      staleStanding(standing.reason, clusterStatusOf(inventory, standing.last, state, standing.checkedAt ?? now))),
    checkedAt: time(standing.checkedAt),
    accessExpiresAt: time(expiresAt),
    accessRenewAt: time(access?.current && access.renewAt),
    warning: [
      lapsing &&
        `tokenwheel's access ends at ${time(expiresAt) ?? ''}. Renew its kubeconfig, or run \`tokenwheel clusters add ${name}\`.`,
      ending && `a login that is no longer used could not be ended: ${ending}`,
      purging && `what else was minted with tokenwheel's login has not been revoked: ${purging}`,
      trustWarning(state.record, now),
      unconfined && UNCONFINED,
    ].find((text) => typeof text === 'string'),
  };
}
