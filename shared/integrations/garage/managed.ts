import * as z from 'zod';
import { parseDuration } from '../../model/duration.ts';
import { InputError, printable } from '../../model/errors.ts';
import type { Found } from '../../model/found.ts';
import { refText, SECRET, secretFields, type KubeObject, type ObjectRef } from '../../model/kube.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { listServed, slotNameOf, type Listing, type Reading } from '../kubernetes/objects/adopt.ts';
import {
  FINALIZER_PREFIX,
  finalizerOf,
  GARAGE_ADMIN_TOKEN,
  garageClusterIn,
  letGo,
  MANAGED_TOKEN,
  OPERATOR_FINALIZER,
  setFinalizers,
  usesSecret,
  type ManagedToken,
} from './resources.ts';
import {
  DEFAULT_TTL,
  expirationOf,
  permittedNamespace,
  specOf,
  TOKEN_VERSIONS,
  type Entry,
  type TokenSpec,
} from './token-object.ts';

// `mode: manage`: what a GarageAdminToken declares, with tokenwheel as its controller.

/** What an object declares is kept in the table, many to a row. */
const LONGEST_TEMPLATE = 4096;
const LONGEST_LABEL = 100;

const servedSchema = z.object({ secretRef: z.object({ namespace: z.string(), name: z.string() }) });

/** Why the object is not ours to control, if it is not. */
export function otherController(
  context: ClusterContext,
  object: KubeObject,
  { resource }: Listing,
): string | undefined {
  const finalizers = object.metadata.finalizers ?? [];
  if (finalizers.includes(OPERATOR_FINALIZER))
    return 'garage-operator controls it, so tokenwheel leaves it alone. Adopt it with mode: read.';
  if (resource.apiVersion !== GARAGE_ADMIN_TOKEN.apiVersion)
    return 'only v1alpha1 objects can be managed, and this cluster serves v1beta1. Adopt it with mode: read.';
  const ours = finalizerOf(context.deployment);
  const rival = finalizers.find((finalizer) => finalizer.startsWith(FINALIZER_PREFIX));
  if (rival === undefined || rival === ours) return undefined;
  return `another tokenwheel deployment controls it. Stop adopting it in one of them; if that one is gone, remove the finalizer ${rival}.`;
}

function endOf(spec: TokenSpec): number | undefined {
  const endsAt = expirationOf(spec);
  if (Number.isNaN(endsAt))
    throw new InputError('spec.expiration is not an RFC 3339 time. Write one such as 2030-01-31T12:00:00Z.');
  if (endsAt !== undefined && spec.neverExpires)
    throw new InputError('spec.expiration and spec.neverExpires exclude each other. Keep one.');
  return endsAt;
}

/** Undefined if the GarageCluster is in this cluster, as it is when an optional kubeconfig is missing. */
async function kubeconfigOf(
  context: ClusterContext,
  namespace: string,
  spec: TokenSpec,
): Promise<ManagedToken['kubeconfig']> {
  const ref = spec.clusterRef.kubeConfigSecretRef;
  if (!ref) return undefined;
  const { name, key, optional } = ref;
  if (name === undefined) {
    if (optional) return undefined;
    throw new InputError('spec.clusterRef.kubeConfigSecretRef has no name. Name a Secret in this namespace.');
  }
  if (!optional) return { name, key };
  const secret = await context.kube.get(SECRET, { namespace, name });
  return secret && Object.hasOwn(secretFields(secret), key) ? { name, key } : undefined;
}

function secretOf(entry: Entry, object: KubeObject, spec: TokenSpec): { namespace: string; name: string } {
  const { namespace, name = object.metadata.name } = spec.secretTemplate;
  // Anchors have such names, and being ours they would be overwritten.
  if (/^tokenwheel-[\da-f]{16}$/.test(name))
    throw new InputError(`the Secret name ${name} is reserved. Choose another spec.secretTemplate.name.`);
  return { namespace: permittedNamespace(entry, object, 'spec.secretTemplate.namespace', namespace), name };
}

/** The Secret that we last said we keep for it, as `namespace/name`. */
function servedSecret({ status }: KubeObject): string | undefined {
  const secretRef = servedSchema.safeParse(status).data?.secretRef;
  return secretRef && refText(secretRef);
}

/** By Secret, among the objects that name it: the one that has it already, or else the oldest. */
function secretHolders(context: ClusterContext, entry: Entry, { objects }: Listing): Promise<Map<string, KubeObject>> {
  return context.once(`garage secrets ${JSON.stringify(entry)}`, async () => {
    const holders = new Map<string, KubeObject>();
    const age = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp ?? '');
    for (const object of [...objects.values()].sort((a, b) => age(a) - age(b))) {
      try {
        const secret = refText(secretOf(entry, object, specOf(object)));
        if (!holders.has(secret) || servedSecret(object) === secret) holders.set(secret, object);
      } catch {
        // It is reported when its own turn comes.
      }
    }
    return holders;
  });
}

function deliveryOf(from: string, secret: object, { secretTemplate }: TokenSpec): NonNullable<Found['deliveries']> {
  const { labels, annotations, tokenKey, endpointKey, includeEndpoint } = secretTemplate;
  if (includeEndpoint && tokenKey === endpointKey)
    throw new InputError('spec.secretTemplate has one key for the token and the endpoint. Give each its own.');
  if (Buffer.byteLength(JSON.stringify([labels, annotations])) > LONGEST_TEMPLATE) {
    throw new InputError(
      `spec.secretTemplate's labels and annotations are over ${LONGEST_TEMPLATE} bytes. Shorten them.`,
    );
  }
  // Names and labels have been checked and hold no braces. Annotations may, and are not templates.
  const metadata = { ...secret, labels, literalAnnotations: annotations };
  const data = { [tokenKey]: '{{fields.token}}', ...(includeEndpoint && { [endpointKey]: '{{fields.endpoint}}' }) };
  return [{ section: 'secrets', name: from, spec: { from, metadata, data } }];
}

/** garage-operator's own layout: the object makes the static token that its Garage starts with, and that we mint with. */
async function refuseBootstrap(
  context: ClusterContext,
  { cluster, kubeconfig }: ManagedToken,
  secret: ObjectRef,
): Promise<void> {
  if (kubeconfig || cluster.namespace !== secret.namespace) return;
  const found = await context.once(`garage object ${refText(cluster)}`, () => garageClusterIn(context.kube, cluster));
  if (!found || !usesSecret(found, secret.name)) return;
  throw new InputError(
    `its Secret ${refText(secret)} is what the GarageCluster ${cluster.name} itself starts with, so it must hold a static token. Leave this object to garage-operator, or create that Secret yourself and delete the object. Give each consumer a GarageAdminToken with another Secret.`,
  );
}

async function declarations(
  context: ClusterContext,
  entry: Entry,
  object: KubeObject,
  listing: Listing,
): Promise<Reading> {
  const { namespace = '', name, uid } = object.metadata;
  const spec = specOf(object);
  const endsAt = endOf(spec);
  const secret = secretOf(entry, object, spec);
  const holder = (await secretHolders(context, entry, listing)).get(refText(secret)) ?? object;
  if (holder.metadata.uid !== uid) {
    throw new InputError(
      `the Secret ${refText(secret)} belongs to the GarageAdminToken ${refText(holder.metadata)}. Choose another spec.secretTemplate.name.`,
    );
  }
  const token: ManagedToken = {
    object: { namespace, name, uid },
    cluster: {
      namespace: permittedNamespace(entry, object, 'spec.clusterRef.namespace', spec.clusterRef.namespace),
      name: spec.clusterRef.name,
    },
    kubeconfig: await kubeconfigOf(context, namespace, spec),
    adminUrl: entry.adminUrl,
    scope: entry.scope ?? [],
    label: [...printable(spec.name || name)].slice(0, LONGEST_LABEL).join(''),
  };
  await refuseBootstrap(context, token, secret);
  const slot = slotNameOf(GARAGE_ADMIN_TOKEN, object);
  const deliveries = deliveryOf(slot, secret, spec);
  const stillborn = endsAt !== undefined && endsAt <= context.now() && servedSecret(object) === undefined;
  return {
    credential: {
      name: slot,
      source: { kind: MANAGED_TOKEN, spec: token },
      ttl: spec.neverExpires ? undefined : parseDuration(entry.ttl ?? DEFAULT_TTL),
      overlap: entry.overlap === undefined ? undefined : parseDuration(entry.overlap),
      endsAt,
    },
    // One that ended before it had a token would wait for a value for ever.
    deliveries: stillborn ? [] : deliveries,
    changesAt: endsAt,
  };
}

export async function readManaged(
  context: ClusterContext,
  entry: Entry,
  object: KubeObject,
  listing: Listing,
): Promise<Reading | undefined> {
  const { deletionTimestamp, finalizers = [] } = object.metadata;
  if (deletionTimestamp) {
    if (!finalizers.includes(finalizerOf(context.deployment))) return undefined;
    const declared = await declarations(context, entry, object, listing).catch((): Reading => ({ unknown: true }));
    return { ...declared, deleting: true };
  }
  const reason = otherController(context, object, listing);
  return reason ? { finding: { state: 'failing', reason } } : declarations(context, entry, object, listing);
}

export async function claimManaged(context: ClusterContext, entry: Entry, found: Found): Promise<void> {
  const object = (await listServed(context, TOKEN_VERSIONS, entry))?.objects.get(refText(found));
  const finalizers = object?.metadata.finalizers ?? [];
  const ours = finalizerOf(context.deployment);
  if (!object || !found.credential || found.deleting || finalizers.includes(ours)) return;
  await setFinalizers(context.kube, object, [...finalizers, ours]);
}

export async function releaseManaged(context: ClusterContext, entry: Entry): Promise<void> {
  const listing = await listServed(context, [GARAGE_ADMIN_TOKEN], entry);
  for (const { metadata } of listing?.objects.values() ?? []) {
    if (metadata.finalizers?.includes(finalizerOf(context.deployment)))
      await letGo(context.kube, context.deployment, metadata);
  }
}
