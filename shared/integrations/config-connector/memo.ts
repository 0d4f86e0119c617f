import * as z from 'zod';
import type { KubeObject, Resource } from '../../model/kube.ts';
import { isOurs, MARK } from '../../model/marks.ts';
import { jsonAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Memo } from '../../ports/delivery.ts';

// The table keeps the UID of each certificate and key, and our note on it, since `kubectl replace` strips both marks.

/** A resource, and the annotation that holds our note on its objects. */
export interface Noted {
  resource: Resource;
  annotation: string;
}

const entrySchema = z.object({ uid: z.string(), note: z.string() });

export function memoOf({ resource, annotation }: Noted, objects: readonly KubeObject[]): Memo {
  return Object.fromEntries(
    objects.map(({ metadata: { name, uid, annotations } }) => [
      `${resource.kind}/${name}`,
      JSON.stringify({ uid, note: annotations?.[annotation] ?? '' }),
    ]),
  );
}

/** The remembered objects that have lost a mark, each as it would be with its note. */
export async function strippedOf(
  context: ClusterContext,
  { resource, annotation }: Noted,
  { namespace, memo = {} }: { namespace: string; memo: Memo | undefined },
  listed: readonly KubeObject[],
): Promise<KubeObject[]> {
  const stripped: KubeObject[] = [];
  for (const [key, text] of Object.entries(memo)) {
    const [[kind, name = ''], entry] = [key.split('/'), jsonAs(entrySchema, text)];
    if (kind !== resource.kind || !entry) continue;
    const object =
      listed.find(({ metadata }) => metadata.name === name) ?? (await context.kube.get(resource, { namespace, name }));
    if (object?.metadata.uid !== entry.uid) continue;
    const { labels, annotations = {} } = object.metadata;
    const marked = isOurs(object, context.deployment);
    if (marked ? annotation in annotations : labels?.[MARK.owner] !== undefined) continue;
    const metadata = { ...object.metadata, annotations: { [annotation]: entry.note, ...annotations } };
    stripped.push({ ...object, metadata });
  }
  return stripped;
}
