import { SECOND } from '../model/duration.ts';
import { isRefused, Unreachable } from '../model/errors.ts';
import { NAMESPACE } from '../model/kube.ts';
import { AWS_CLUSTER } from '../model/names.ts';
import type { Pass } from './pass.ts';
import { LoginMissing, reach } from './reach.ts';

const KNOCK = 2 * SECOND;
const FULL_TRY_EVERY = 4;

/** Connects, and proves with one call that the cluster answers. Gives the UID that identifies it, if we may read that. */
export async function connect(pass: Pass): Promise<string | undefined> {
  if (pass.name === AWS_CLUSTER) return undefined;
  if (!pass.cluster) throw new LoginMissing(`${pass.name} is not in the fleet`);
  pass.connection = await reach(pass.world, pass.fleet, pass.cluster, pass.signal);
  try {
    return (await pass.connection.kube.get(NAMESPACE, { name: 'kube-system' }))?.metadata.uid;
  } catch (error) {
    if (isRefused(error, 403)) return undefined;
    if (!isRefused(error, 401)) throw error;
    throw new Error(
      `the cluster rejects tokenwheel's access (401). Renew its kubeconfig secret, or run \`tokenwheel clusters add ${pass.name}\` again.`,
      { cause: error },
    );
  }
}

/**
 * A cluster that has long been silent gets just a short knock, so that many such cannot tie up the workers. It gets the
 * full time every few tries, in case it is only slow, and whenever someone has asked for something.
 */
export async function knockIfLongSilent(pass: Pass, failures: number): Promise<void> {
  const { world, fleet, cluster, state, agenda } = pass;
  const failure = state.record?.failure;
  const asked = agenda.requests.some(({ action, tried }) => !tried && action !== 'sweep');
  if (!cluster || !failure?.unreachable || asked || failures < FULL_TRY_EVERY || failures % FULL_TRY_EVERY === 0)
    return;
  const { kube } = await reach(world, fleet, cluster, world.clock.timeout(KNOCK));
  await kube.get(NAMESPACE, { name: 'kube-system' }).catch((error: unknown) => {
    if (error instanceof Unreachable) throw new Unreachable(failure.reason);
  });
}
