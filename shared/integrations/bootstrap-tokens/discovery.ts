import * as z from 'zod';
import { isRejectedLogin } from '../../model/errors.ts';
import { CONFIG_MAP } from '../../model/kube.ts';
import { stringMap } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';

const CLUSTER_INFO = { namespace: 'kube-public', name: 'cluster-info' };
const infoSchema = z.object({ data: stringMap.default({}) });

/** Why `kubeadm join --token` could not find the cluster by this token. It asks as kubeadm does, with no login. */
export async function whyUndiscoverable(context: ClusterContext, id: string): Promise<string | undefined> {
  const kube = await context.dial({ endpoint: context.endpoint, via: context.via });
  const info = await kube.get(CONFIG_MAP, CLUSTER_INFO).catch((error: unknown) => {
    if (isRejectedLogin(error)) return undefined;
    throw error;
  });
  const cannot = 'no node can join by `kubeadm join --token`';
  if (!info)
    return `${cannot}: kube-public/cluster-info is missing, or takes a login to read. Run \`kubeadm init phase bootstrap-token\`, or join with --discovery-file.`;
  if (infoSchema.safeParse(info).data?.data[`jws-kubeconfig-${id}`]) return undefined;
  return `${cannot}: nothing has signed kube-public/cluster-info for the token ${id}. Start kube-controller-manager with --controllers=*,bootstrapsigner.`;
}
