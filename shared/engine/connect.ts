import { isRefused } from '../model/errors.ts';
import { NAMESPACE } from '../model/kube.ts';
import { AWS_CLUSTER } from '../model/names.ts';
import type { Pass } from './pass.ts';
import { LoginMissing, reach } from './reach.ts';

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
