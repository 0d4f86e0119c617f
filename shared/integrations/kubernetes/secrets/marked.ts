import { refText, type KubeObject } from '../../../model/kube.ts';
import { teamMarkOn } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Marked } from '../../../ports/delivery.ts';
import { slotOn } from '../objects/entry.ts';
import { ownSecretsIn } from '../objects/own-objects.ts';
import { stateOf } from './state.ts';
import { latestOf, SPARE_PREFIX, spareName } from './write.ts';

/** An interrupted replacement may have left only the spare. Anyone in its namespace can forge one. */
function savedIn(spare: KubeObject): KubeObject[] {
  const { namespace, name } = spare.metadata;
  try {
    const saved = name.startsWith(SPARE_PREFIX) ? latestOf({ live: undefined, spare }) : undefined;
    return saved && saved.metadata.namespace === namespace && spareName(saved.metadata.name) === name ? [saved] : [];
  } catch {
    return [];
  }
}

/** The Secrets that say that they were delivered just where they are. A replicator's copy, or a restore elsewhere, does not. */
export async function markedSecrets(
  context: ClusterContext,
  namespaces: readonly string[] | undefined,
): Promise<Marked[]> {
  const listed = await ownSecretsIn(context, namespaces);
  const present = new Set(listed.map(({ metadata }) => refText(metadata)));
  const saved = listed.flatMap(savedIn).filter(({ metadata }) => !present.has(refText(metadata)));
  return [...listed, ...saved].flatMap((secret): Marked[] => {
    const state = stateOf(secret);
    const { entry, holds, owner } = state ?? {};
    if (
      owner !== context.deployment.owner ||
      entry?.cluster !== context.cluster.name ||
      entry.id !== refText(secret.metadata)
    )
      return [];
    const { namespace = '', name } = secret.metadata;
    const place = { key: `${namespace}/${name}`, namespace, name, keep: entry.keep, team: teamMarkOn(secret) };
    return [{ place, holds, from: slotOn(secret), entry: entry.name }];
  });
}
