import { z } from 'zod';
import { parseDuration, timestamp } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import type { Found } from '../model/finder.ts';
import { GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER_VERSIONS, garageClusterSchema } from '../model/garage.ts';
import { refText, SECRET, type KubeObject } from '../model/kube.ts';
import { namespaceSchema, objectNameSchema } from '../model/names.ts';
import { parseAs } from '../model/schema.ts';
import type { Site } from '../model/site.ts';
import { listServed, slotNameOf, type Reading } from './adopt.ts';
import { DEFAULT_WARN_BEFORE, expirationOf, permittedNamespace, specOf, type Entry } from './garage-object.ts';

// `mode: read`: a GarageAdminToken that garage-operator controls.

const OPERATOR_LABEL = 'garage.rajsingh.info/admintoken';

// Not `tokenId`, which can be the start of the token itself; nor `expired`, which the operator never resets.
const statusSchema = z.object({
  status: z
    .object({
      phase: z
        .string()
        .regex(/^\w{0,32}$/)
        .optional(),
      secretRef: z.object({ name: objectNameSchema, namespace: namespaceSchema.optional() }).optional(),
    })
    .default({}),
});

type SecretRef = { namespace: string; name: string };
type Finding = NonNullable<Found['finding']>;

/** A GarageCluster that refers to the Secret. It can do so only from the Secret's own namespace. */
async function userOf(site: Site, { namespace, name }: SecretRef): Promise<string | undefined> {
  const listing = await listServed(site, GARAGE_CLUSTER_VERSIONS, { namespaces: [namespace] });
  return [...(listing?.objects ?? [])].find(([id, cluster]) => {
    const { admin, connectTo, remoteClusters } = parseAs(garageClusterSchema, cluster, `the GarageCluster ${id}`).spec;
    const connections = [admin, connectTo, ...(remoteClusters ?? []).map(({ connection }) => connection)];
    return [admin?.metricsTokenSecretRef, ...connections.map((own) => own?.adminTokenSecretRef)].some(
      (ref) => ref?.name === name,
    );
  })?.[0];
}

/** Whether the Secret is there. One that the operator did not make for this object is never mirrored. */
async function isWritten(site: Site, { metadata }: KubeObject, ref: SecretRef): Promise<boolean> {
  const secret = (await site.kube.get(SECRET, ref))?.metadata;
  if (!secret) return false;
  const owned = secret.ownerReferences?.some(({ uid }) => uid === metadata.uid);
  if (owned || secret.labels?.[OPERATOR_LABEL] === metadata.name) return true;
  throw new InputError(
    `the Secret ${refText(ref)} was not written by garage-operator for this object, so it is not mirrored. Choose another spec.secretTemplate.name.`,
  );
}

async function afterExpiry(site: Site, entry: Entry, secret: SecretRef, expiresAt: number): Promise<Reading> {
  const when = `it expired at ${timestamp(expiresAt)}`;
  const user = await userOf(site, secret);
  if (user) {
    const reason = `${when}, but the GarageCluster ${user} still uses it, so it still works. Point that at another token.`;
    return { finding: { state: 'failing', reason } };
  }
  if (entry.sweep) return { sweep: when, finding: { state: 'removing', reason: when } };
  return { finding: { state: 'failing', reason: `${when}. Extend it, delete it, or set sweep: true.` } };
}

function beforeExpiry(phase: string | undefined, written: boolean, warning: string | undefined): Finding {
  if (phase === 'Error' || phase === 'Failed')
    return { state: 'failing', reason: `garage-operator says ${phase}. See the object's conditions.` };
  if (!written) return { state: 'pending', reason: 'waiting for garage-operator to write its Secret' };
  return { state: 'ready', reason: warning };
}

export async function readOperated(site: Site, entry: Entry, object: KubeObject): Promise<Reading> {
  if (object.metadata.deletionTimestamp)
    return { deleting: true, finding: { state: 'removing', reason: 'it is being deleted' } };
  const spec = specOf(object);
  const { phase, secretRef } = parseAs(statusSchema, object, 'the object').status;
  const { namespace, name = object.metadata.name } = secretRef ?? spec.secretTemplate;
  const secret = { namespace: permittedNamespace(entry, object, "its Secret's namespace", namespace), name };
  const written = await isWritten(site, object, secret);

  // To the operator, an expiration that it cannot read is none.
  const stated = spec.neverExpires ? undefined : expirationOf(spec);
  const expiresAt = Number.isNaN(stated) ? undefined : stated;
  const warnAt = (expiresAt ?? Infinity) - parseDuration(entry.warnBefore ?? DEFAULT_WARN_BEFORE);
  const now = site.now();
  const warning = Number.isNaN(stated)
    ? 'its expiration is not an RFC 3339 time, so it never expires'
    : expiresAt !== undefined && now >= warnAt
      ? `it expires soon, at ${timestamp(expiresAt)}, and garage-operator does not renew it`
      : undefined;
  const expired = expiresAt !== undefined && expiresAt <= now;
  const { sweep, finding = beforeExpiry(phase, written, warning) } = expired
    ? await afterExpiry(site, entry, secret, expiresAt)
    : {};
  const source = { kind: 'kubernetesSecret', spec: secret };
  return {
    credential: written ? { name: slotNameOf(GARAGE_ADMIN_TOKEN, object), source } : undefined,
    finding: { ...finding, expiresAt, details: { secret: refText(secret), phase: phase ?? '' } },
    sweep,
    changesAt: expiresAt === undefined || expired ? undefined : now < warnAt ? warnAt : expiresAt,
  };
}
