import { groupBy } from '../../lib/group.ts';
import { refText, type KubeObject } from '../../model/kube.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Marked } from '../../ports/delivery.ts';
import { entrySchema, slotOn } from '../kubernetes/objects/entry.ts';
import { KEY_ANNOTATION, noteOn, ownSecretsIn } from '../kubernetes/objects/own-objects.ts';

// A certificate with no record is found by its key, which is made before it and deleted after it.

export const ENTRY_ANNOTATION = 'tokenwheel.dev/key-entry';

/** Only a key that says that it was delivered just where it is. A replicator's copy does not. */
function markedBy(context: ClusterContext, key: KubeObject): Marked[] {
  const { namespace = '', annotations = {} } = key.metadata;
  const name = annotations[KEY_ANNOTATION] ?? '';
  const entry = noteOn(key, ENTRY_ANNOTATION, entrySchema);
  if (entry?.cluster !== context.cluster.name || entry.id !== refText({ namespace, name })) return [];
  const place = { key: entry.id, namespace, name, keep: entry.keep };
  return [{ place, from: slotOn(key), entry: entry.name }];
}

export async function markedCertificates(
  context: ClusterContext,
  namespaces: readonly string[] | undefined,
): Promise<Marked[]> {
  const found = (await ownSecretsIn(context, namespaces)).flatMap((key) => markedBy(context, key));
  // In mid-rotation a place has two keys, which may disagree.
  return [...groupBy(found, ({ place }) => place.key).values()].flatMap(
    (keys) => keys.find(({ place }) => place.keep) ?? keys.slice(0, 1),
  );
}
