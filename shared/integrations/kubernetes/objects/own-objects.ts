import pMap from 'p-map';
import type * as z from 'zod';
import { digest } from '../../../lib/hash.ts';
import type { Place } from '../../../model/delivery.ts';
import { isRefused, Pending } from '../../../model/errors.ts';
import { refText, SECRET, type KubeObject, type ObjectRef, type Resource } from '../../../model/kube.ts';
import { ANCHOR_TYPE, KEPT_ANNOTATION, MARK, ownerSelector } from '../../../model/marks.ts';
import type { Labels } from '../../../model/names.ts';
import { jsonAs } from '../../../model/schema.ts';
import type { Variables } from '../../../model/template.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Content } from '../../../ports/delivery.ts';
import { nullsFor, pickKeys } from './maps.ts';
import { isMark } from './metadata.ts';

// What every kind of delivery does to the objects that it owns.

/** On the Secret that holds a certificate's key: the name of that certificate's place. */
export const KEY_ANNOTATION = 'tokenwheel.dev/key-of';

/** Our Secrets in a namespace, by name, as they were when the pass first asked. */
export function ownSecrets(context: ClusterContext, namespace: string): Promise<ReadonlyMap<string, KubeObject>> {
  return context.once(`delivered secrets ${namespace}`, async () => {
    const secrets = await context.kube.list(SECRET, { namespace, labelSelector: ownerSelector(context.deployment) });
    return new Map(secrets.map((secret) => [secret.metadata.name, secret]));
  });
}

/** The same for these namespaces, or else for all. */
export async function ownSecretsIn(
  context: ClusterContext,
  namespaces: readonly string[] | undefined,
): Promise<KubeObject[]> {
  if (namespaces) {
    const lists = await pMap(namespaces, (namespace) => ownSecrets(context, namespace), { concurrency: 16 });
    return lists.flatMap((secrets) => [...secrets.values()]);
  }
  const labelSelector = ownerSelector(context.deployment);
  return context.once('all delivered secrets', () =>
    context.kube.list(SECRET, { labelSelector, fieldSelector: `type!=${ANCHOR_TYPE}`, bulk: true }),
  );
}

/** What we noted on an object, as JSON under this annotation. Undefined if it is missing or mangled. */
export function noteOn<T>(object: KubeObject | undefined, annotation: string, schema: z.ZodType<T>): T | undefined {
  return jsonAs(schema, object?.metadata.annotations?.[annotation]);
}

/** The annotations that say which slot and generation an object holds. */
export function slotMarks({ credential = '', sourceCluster = '' }: Variables, content: Content | undefined): Labels {
  if (!content) return {};
  return { [MARK.credential]: credential, [MARK.cluster]: sourceCluster, [MARK.generation]: content.stamp.generation };
}

/** A write that lost a race is no failure: the next pass looks again. */
export async function guarded<T>(ref: ObjectRef, write: Promise<T>): Promise<T> {
  try {
    return await write;
  } catch (error) {
    if (isRefused(error, 409)) throw new Pending(`${refText(ref)} changed while it was being written`);
    if (!isRefused(error, 404) || !/namespaces "[^"]*" not found/.test(error.message)) throw error;
    throw new Error(`the namespace ${ref.namespace ?? ''} does not exist. Create it, or name another.`, {
      cause: error,
    });
  }
}

/** A merge patch that fails if the object is no longer as it was read. */
export function patchSeen(
  context: ClusterContext,
  resource: Resource,
  { metadata }: KubeObject,
  patch: { metadata?: object; [key: string]: unknown },
): Promise<KubeObject> {
  const conditional = { ...patch, metadata: { ...patch.metadata, resourceVersion: metadata.resourceVersion } };
  return guarded(metadata, context.kube.patch(resource, metadata, conditional));
}

export function deleteSeen(context: ClusterContext, resource: Resource, { metadata }: KubeObject): Promise<void> {
  // Safeguard: a Secret's deletion carries its UID.
  return guarded(metadata, context.kube.delete(resource, metadata, metadata.resourceVersion));
}

/** For an object that has been deleted and is still there. */
export function lingering({ metadata }: KubeObject, limit?: number): Pending {
  const waiting = `waiting for ${refText(metadata)} to go`;
  if (!metadata.finalizers?.length) return new Pending(`${waiting}: the cluster still shows it`, limit);
  return new Pending(
    `${waiting}: it is held by its finalizers, ${metadata.finalizers.join(', ')}. Check their controllers, or take them out of its metadata.finalizers.`,
    limit,
  );
}

/** Deletes an object. Gives it if the cluster still has it, since a delete is accepted before finalizers have run. */
export async function survivorOf(
  context: ClusterContext,
  resource: Resource,
  object: KubeObject,
  many: boolean = false,
): Promise<KubeObject | undefined> {
  const { deletionTimestamp, finalizers } = object.metadata;
  if (!deletionTimestamp) await deleteSeen(context, resource, object);
  // The delete was of this very version, in which nothing holds it up.
  if (many && !deletionTimestamp && !finalizers?.length) return undefined;
  const after = await context.kube.get(resource, object.metadata);
  return after?.metadata.uid === object.metadata.uid ? after : undefined;
}

function keptMark({ deployment }: ClusterContext, { team }: Place, { metadata }: KubeObject): string {
  return digest([deployment.owner, team, metadata.uid]);
}

/** Our mark, and then the keys of its data that we had written. */
export function keptNoteOn({ metadata }: KubeObject): string[] {
  return metadata.annotations?.[KEPT_ANNOTATION]?.split(' ') ?? [];
}

/** Whether we let go of this very object, so that it is ours again once an entry names it. */
export function wasKept(context: ClusterContext, place: Place, object: KubeObject): boolean {
  const [mark] = keptNoteOn(object);
  return (
    mark !== undefined &&
    mark === keptMark(context, place, object) &&
    object.metadata.labels?.[MARK.owner] === undefined
  );
}

/** Takes our marks off an object, notes that it was ours, and leaves the rest. */
export async function letGo(
  context: ClusterContext,
  place: Place,
  resource: Resource,
  object: KubeObject,
  keys: readonly string[] = [],
): Promise<void> {
  if (wasKept(context, place, object)) return;
  const note = [keptMark(context, place, object), ...keys].join(' ');
  const marksOff = (map: Labels | undefined): object => nullsFor(Object.keys(pickKeys(map, isMark)));
  const { labels, annotations } = object.metadata;
  await patchSeen(context, resource, object, {
    metadata: {
      labels: marksOff(labels),
      annotations: { ...marksOff(annotations), [KEPT_ANNOTATION]: note },
    },
  });
}
