import pMap from 'p-map';
import { isRefused } from '../../../model/errors.ts';
import { SECRET, type KubeObject } from '../../../model/kube.ts';
import { MARK, ownerSelector } from '../../../model/marks.ts';
import { teamMarkOn } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Marked } from '../../../ports/delivery.ts';
import { ownSecrets } from '../objects/own-objects.ts';
import { ANCHOR_TYPE } from '../tokens/anchors.ts';
import { stateOf } from './state.ts';

async function ownSecretsAnywhere(context: ClusterContext, namespaces: readonly string[]): Promise<KubeObject[]> {
  const options = {
    labelSelector: ownerSelector(context.deployment),
    fieldSelector: `type!=${ANCHOR_TYPE}`,
    bulk: true,
  };
  return context.kube.list(SECRET, options).catch(async (error: unknown) => {
    if (!isRefused(error, 403)) throw error;
    const lists = await pMap(namespaces, (namespace) => ownSecrets(context, namespace), { concurrency: 16 });
    return lists.flatMap((secrets) => [...secrets.values()]);
  });
}

/** The delivered Secrets of this deployment, by their own notes. */
export async function markedSecrets(context: ClusterContext, namespaces: readonly string[]): Promise<Marked[]> {
  return (await ownSecretsAnywhere(context, namespaces)).flatMap((secret): Marked[] => {
    const state = stateOf(secret);
    if (state?.owner !== context.deployment.owner) return [];
    const { namespace = '', name, annotations = {} } = secret.metadata;
    const { [MARK.credential]: credential, [MARK.cluster]: cluster } = annotations;
    const { entry, holds } = state;
    // With no word of its `onRemove`, it is not deleted.
    const place = { key: `${namespace}/${name}`, namespace, name, keep: entry?.keep ?? true, team: teamMarkOn(secret) };
    const from = credential && cluster ? { credential, cluster } : undefined;
    return [{ place, holds, from, entry: entry?.name, writtenAs: entry?.cluster }];
  });
}
