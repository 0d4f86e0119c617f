import type { Cluster, Endpoint } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { isRefused, isRejectedLogin, NoWayIn, Unreachable } from '../../model/errors.ts';
import { NAMESPACE } from '../../model/kube.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { whyRejected } from '../members/federation.ts';
import { reach } from '../members/reach.ts';
import type { Pass } from './pass.ts';
import type { PassReader } from './roles.ts';

const PROBE_IN_A_BATCH = SECOND;
const PROBE_AFTER_SILENCE = 2 * SECOND;
const FULL_TRY_EVERY = 4;

/** A restore of etcd takes away the anchor of our own access, and brings back those of revoked tokens. */
export function restoreWarning({ managed }: Cluster): string {
  return managed
    ? ' If it was restored from a backup, tokens that were revoked since then work again until you do.'
    : '';
}

/** What to say of an error for which `isRejectedLogin`. */
function rejectionOf({ deps, state, name }: PassReader, cluster: Cluster, error: unknown): string {
  if (cluster.keyless) return whyRejected(deps.kinds, cluster, state.record);
  const status = isRefused(error, 401) ? '401' : '403, as from someone who has not logged in';
  if (state.retiredAt !== undefined)
    return `the cluster rejects tokenwheel's access (${status}). To give up what is left there, run \`tokenwheel clusters remove ${name} --abandon\`.`;
  const fix = `Renew its kubeconfig, or run \`tokenwheel clusters add ${name}\` again.`;
  return `the cluster rejects tokenwheel's access (${status}). ${fix}${restoreWarning(cluster)}`;
}

export function leadsElsewhere({ server }: Endpoint): NoWayIn {
  return new NoWayIn(`its login now leads to ${server}, which is another cluster`);
}

async function openConnection(pass: Pass, signal: AbortSignal): Promise<void> {
  if (pass.name === AWS_CLUSTER) return;
  if (!pass.cluster) throw new NoWayIn(`${pass.name} is not in the fleet`);
  const { deps, inventory, state } = pass;
  const { record, retiredAt } = state;
  const connection = await reach(deps, inventory, pass.cluster, signal, state);
  if (
    retiredAt !== undefined &&
    !pass.seat.member.login?.own &&
    record?.server !== undefined &&
    !isSameAddress(record, addressOf(connection.endpoint))
  )
    throw leadsElsewhere(connection.endpoint);
  pass.connection = connection;
}

/** Finds the login and opens it. No call is made to the cluster yet. */
export function openLogin(pass: Pass, signal: AbortSignal = pass.signal): Promise<void> {
  return pass.context.once('connection', () => openConnection(pass, signal));
}

async function identifyCluster(pass: Pass, signal: AbortSignal): Promise<string | undefined> {
  await openLogin(pass, signal);
  if (!pass.cluster || !pass.connection) return undefined;
  try {
    return (await pass.connection.kube.get(NAMESPACE, { name: 'kube-system' }))?.metadata.uid;
  } catch (error) {
    if (isRefused(error, 403)) return undefined;
    if (!isRejectedLogin(error)) throw error;
    throw new Error(rejectionOf(pass, pass.cluster, error), { cause: error });
  }
}

/** Whether `connect` threw this because the cluster answered, and does not know our login. */
export function isLockedOut(error: unknown): boolean {
  return error instanceof Error && isRefused(error.cause, 401);
}

/** Connects, and proves with one call that the cluster answers. Gives the UID that identifies it, if we may read that. */
export function connect(pass: Pass, signal: AbortSignal = pass.signal): Promise<string | undefined> {
  return pass.context.once('greeting', () => identifyCluster(pass, signal));
}

/** Ends once it is worth calling the cluster: at once if it last answered at this address, and else when it has. */
export async function whenCallable(pass: Pass): Promise<void> {
  await openLogin(pass);
  const {
    connection,
    state: { record },
  } = pass;
  const isKnown = connection && record && !record.failure && isSameAddress(record, addressOf(connection.endpoint));
  if (!isKnown) await connect(pass);
}

/** Connects with little patience. A refusal is an answer too, and `connect` then throws it. */
async function answersWithin(pass: Pass, patience: number): Promise<boolean> {
  const givenUp = new AbortController();
  const giveUp = (): void => givenUp.abort();
  const timer = pass.deps.clock.timeout(patience);
  timer.addEventListener('abort', giveUp);
  await Promise.allSettled([connect(pass, AbortSignal.any([pass.signal, givenUp.signal]))]);
  timer.removeEventListener('abort', giveUp);
  return !givenUp.signal.aborted;
}

/** It still gets the full time every few tries, in case it is only slow, and whenever someone has asked for something. */
function isLongSilent({ state, agenda }: PassReader, failures: number): boolean {
  const asked = agenda.requests.some(({ action, tried }) => !tried && action !== 'sweep');
  const fullTry = asked || failures < FULL_TRY_EVERY || failures % FULL_TRY_EVERY === 0;
  return state.record?.failure?.unreachable === true && !fullTry;
}

/** A cluster that has long been silent gets just a short knock, so that many such cannot tie up the workers. */
export async function probeIfLongSilent(pass: Pass, failures: number): Promise<void> {
  if (isLongSilent(pass, failures) && !(await answersWithin(pass, PROBE_AFTER_SILENCE)))
    throw new Unreachable(pass.state.record?.failure?.reason);
}

/** Whether the cluster is too slow to answer while others wait. That is no failure: it has its full time after them. */
export async function wouldHoldUpOthers(pass: Pass, failures: number): Promise<boolean> {
  return !isLongSilent(pass, failures) && !(await answersWithin(pass, PROBE_IN_A_BATCH));
}
