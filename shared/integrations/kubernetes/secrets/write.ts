import type { V1Secret } from '@kubernetes/client-node';
import * as z from 'zod';
import { digest } from '../../../lib/hash.ts';
import { isRefused, Refused } from '../../../model/errors.ts';
import {
  type KubeObject,
  kubeObjectSchema,
  type Manifest,
  type ObjectRef,
  refText,
  SECRET,
  type Written,
} from '../../../model/kube.ts';
import { helperLabels, KEPT_ANNOTATION, MARK } from '../../../model/marks.ts';
import { jsonAs, jsonOf, mapSchema, parseAs } from '../../../model/schema.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import { nullsFor, pickKeys } from '../objects/maps.ts';
import { deleteSeen, guarded, keptNoteOn, lingering, patchSeen } from '../objects/own-objects.ts';
import { ARGO_CD_TYPE } from './argo-cd-format.ts';
import { base64 } from './data.ts';
import { ACCOUNT_TOKEN_TYPE, OPAQUE } from './schema.ts';
import { contentOf, dataKeysOf, stateOf, type SecretContent } from './state.ts';

// An immutable Secret, or one whose type changes, can only be deleted and made anew. Its successor, with other
// people's keys and labels, is first saved in a spare Secret, so that an interruption in between loses nothing.

const SPARE_KEY = '.tokenwheel-successor';
const SLOT_MARKS: readonly string[] = [MARK.credential, MARK.cluster, MARK.generation];

const LAST_APPLIED = 'kubectl.kubernetes.io/last-applied-configuration';

const anyMap = mapSchema(z.string(), z.unknown()).nullish();
const lastAppliedSchema = z.object({ data: anyMap, stringData: anyMap });

export interface SeenSecret {
  live: KubeObject | undefined;
  spare: KubeObject | undefined;
}

export const SPARE_PREFIX = 'tokenwheel-spare-';

export function spareName(name: string): string {
  return `${SPARE_PREFIX}${digest(name)}`;
}

/** The Secret, or else the successor that an interrupted replacement saved for it. */
export function latestOf({ live, spare }: SeenSecret): KubeObject | undefined {
  if (live || !spare) return live;
  const { [SPARE_KEY]: saved = '', ...data } = contentOf(spare).data;
  const what = `Secret ${refText(spare.metadata)}`;
  const rest = parseAs(
    z.looseObject({ metadata: z.looseObject({}) }),
    jsonOf(Buffer.from(saved, 'base64').toString()),
    what,
  );
  return parseAs(
    kubeObjectSchema,
    { ...rest, data, metadata: { ...rest.metadata, uid: '', resourceVersion: '' } },
    what,
  );
}

function manifestOf(
  { namespace, name }: ObjectRef,
  { labels, annotations, type, immutable, data }: SecretContent,
): Manifest & { metadata: ObjectRef } {
  return {
    metadata: { namespace, name, labels, annotations },
    type,
    immutable: immutable || undefined,
    data,
  } satisfies Written<V1Secret>;
}

/** `kubectl apply` keeps a copy of what it was given, values and all, where whoever sees metadata can read it. */
function copiesOf({ metadata }: KubeObject, wanted: SecretContent): string[] {
  const applied = jsonAs(lastAppliedSchema, metadata.annotations?.[LAST_APPLIED]);
  const given = { ...applied?.data, ...applied?.stringData };
  return Object.keys(wanted.data).some((key) => Object.hasOwn(given, key) && given[key]) ? [LAST_APPLIED] : [];
}

/** The keys that we set before, and do not now. */
function droppedFrom(secret: KubeObject, wanted: SecretContent): Record<'data' | 'labels' | 'annotations', object> {
  const [state, present] = [stateOf(secret), contentOf(secret)];
  const [, ...keptKeys] = keptNoteOn(secret);
  const dropped = (part: 'data' | 'labels' | 'annotations', keys: readonly string[] = []): object =>
    nullsFor(
      keys.filter((key) => Object.hasOwn(present[part], key)),
      wanted[part],
    );
  return {
    data: dropped('data', state ? dataKeysOf(state) : keptKeys),
    labels: dropped('labels', state?.labels),
    annotations: dropped('annotations', [
      ...(state?.annotations ?? []),
      ...SLOT_MARKS,
      KEPT_ANNOTATION,
      ...copiesOf(secret, wanted),
    ]),
  };
}

/** Ours, on top of all that other people put in the Secret. */
function successorOf(secret: KubeObject, wanted: SecretContent): SecretContent {
  const [present, dropped] = [contentOf(secret), droppedFrom(secret, wanted)];
  const merged = (part: keyof typeof dropped): Record<string, string> => ({
    ...pickKeys(present[part], (key) => !Object.hasOwn(dropped[part], key)),
    ...wanted[part],
  });
  return { ...wanted, data: merged('data'), labels: merged('labels'), annotations: merged('annotations') };
}

function successorManifest(secret: KubeObject, content: SecretContent): Manifest & { metadata: ObjectRef } {
  const { ownerReferences, finalizers } = secret.metadata;
  const manifest = manifestOf(secret.metadata, content);
  return { ...manifest, metadata: { ...manifest.metadata, ownerReferences, finalizers } };
}

/** Makes the Secret that `latestOf` found in a spare, as it was saved. */
export function restore(context: ClusterContext, saved: KubeObject): Promise<KubeObject> {
  return guarded(saved.metadata, context.kube.create(SECRET, successorManifest(saved, contentOf(saved))));
}

async function update(context: ClusterContext, live: KubeObject, wanted: SecretContent): Promise<KubeObject> {
  // An apply removes only what nobody else owns, and the call that created the Secret counts as somebody else.
  const { data, labels, annotations } = droppedFrom(live, wanted);
  const anyDropped = [data, labels, annotations].some((part) => Object.keys(part).length > 0);
  // Keys go in the same write as their successors come, or the Secret would be left with neither.
  const next = Object.keys(data).length > 0 ? wanted : undefined;
  const patch = {
    metadata: { labels: { ...labels, ...next?.labels }, annotations: { ...annotations, ...next?.annotations } },
    data: { ...data, ...next?.data },
  };
  const pruned = anyDropped ? await patchSeen(context, SECRET, live, patch) : live;
  const { uid, resourceVersion } = pruned.metadata;
  const manifest = manifestOf(live.metadata, wanted);
  // Safeguard: a delivery's write carries its resourceVersion.
  return guarded(
    live.metadata,
    context.kube.apply(SECRET, { ...manifest, metadata: { ...manifest.metadata, uid, resourceVersion } }),
  );
}

/** A server looks for a conflict last, so a 409 says that all else has been accepted. */
async function requireCreatable(context: ClusterContext, manifest: Manifest): Promise<void> {
  await context.kube
    .dryRun()
    .create(SECRET, manifest)
    .catch((error: unknown) => {
      if (isRefused(error, 409)) return;
      if (!isRefused(error, 400, 403, 422)) throw error;
      throw new Refused(error.status, `it stays as it is, since its replacement would be refused: ${error.message}`);
    });
}

async function replace(
  context: ClusterContext,
  live: KubeObject,
  wanted: SecretContent,
  limit: number,
): Promise<KubeObject> {
  const { namespace, name, finalizers } = live.metadata;
  const successor = successorOf(live, wanted);
  const manifest = successorManifest(live, successor);
  await requireCreatable(context, manifest);
  // Argo CD would take the spare for a second cluster or repository.
  const declared = pickKeys(wanted.labels, (key) => key !== ARGO_CD_TYPE);
  const labels = helperLabels(context.deployment, 'spare', { ...context.labels, ...declared });
  const spare = await guarded(
    { namespace, name: spareName(name) },
    context.kube.create(SECRET, {
      metadata: { namespace, name: spareName(name), labels },
      // With the same type, data that the API server would refuse is refused before anything is deleted.
      type: successor.type === ACCOUNT_TOKEN_TYPE ? OPAQUE : successor.type,
      data: { ...successor.data, [SPARE_KEY]: base64(JSON.stringify({ ...manifest, data: undefined })) },
    } satisfies Written<V1Secret>),
  );
  await deleteSeen(context, SECRET, live);
  if (finalizers?.length) throw lingering(live, limit);
  // No pod that mounts it can start until it is back.
  const made = await guarded(
    live.metadata,
    context.persist(() => context.kube.create(SECRET, manifest)),
  );
  await deleteSeen(context, SECRET, spare);
  return made;
}

/** Makes the Secret hold our content, on condition that it is still as it was seen. `limit` is for its finalizers. */
export async function writeSecret(
  context: ClusterContext,
  ref: ObjectRef,
  seen: SeenSecret,
  wanted: SecretContent,
  limit: number,
): Promise<KubeObject> {
  const { live, spare } = seen;
  if (!live) {
    const saved = latestOf(seen);
    // Created, not applied: a Secret that someone else has just made must not become ours.
    const manifest = saved ? successorManifest(saved, successorOf(saved, wanted)) : manifestOf(ref, wanted);
    const made = await guarded(ref, context.kube.create(SECRET, manifest));
    if (spare) await deleteSeen(context, SECRET, spare);
    return made;
  }
  if (live.metadata.deletionTimestamp) throw lingering(live, limit);
  if (spare) {
    // The worker that saved it may yet delete the Secret. Once that has been written to, it cannot.
    const annotations = { 'tokenwheel.dev/outlived': spare.metadata.uid };
    const touched = await patchSeen(context, SECRET, live, { metadata: { annotations } });
    await deleteSeen(context, SECRET, spare);
    return writeSecret(context, ref, { live: touched, spare: undefined }, wanted, limit);
  }
  const [present, successor] = [contentOf(live), successorOf(live, wanted)];
  const frozen = present.immutable && (!wanted.immutable || digest(present.data) !== digest(successor.data));
  return frozen || present.type !== wanted.type ? replace(context, live, wanted, limit) : update(context, live, wanted);
}
