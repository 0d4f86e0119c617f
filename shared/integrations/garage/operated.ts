import * as z from 'zod';
import { parseDuration, timestamp } from '../../model/duration.ts';
import { refText, SECRET, type KubeObject } from '../../model/kube.ts';
import { namespaceSchema, objectNameSchema } from '../../model/names.ts';
import { parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { listServed, slotNameOf, type Listing, type Reading } from '../kubernetes/objects/adopt.ts';
import { GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER_VERSIONS, garageClusterSchema, usesSecret } from './resources.ts';
import { DEFAULT_WARN_BEFORE, expirationOf, permittedNamespace, specOf, type Entry } from './token-object.ts';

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

/** A GarageCluster that refers to the Secret. It can do so only from the Secret's own namespace. */
function userOf(clusters: Listing, { name }: SecretRef): string | undefined {
  return [...clusters.objects].find(([id, cluster]) =>
    usesSecret(parseAs(garageClusterSchema, cluster, `the GarageCluster ${id}`), name),
  )?.[0];
}

/** Anyone who can write the object can name any Secret, so only one that the operator made for it is mirrored. */
function isMadeFor({ metadata: secret }: KubeObject, { metadata }: KubeObject): boolean {
  const owned = secret.ownerReferences?.some(({ uid }) => uid === metadata.uid);
  return owned === true || secret.labels?.[OPERATOR_LABEL] === metadata.name;
}

async function afterExpiry(
  context: ClusterContext,
  entry: Entry,
  secret: SecretRef,
  expiresAt: number,
): Promise<Reading> {
  const when = `it expired at ${timestamp(expiresAt)}`;
  const clusters = await listServed(context, GARAGE_CLUSTER_VERSIONS, { namespaces: [secret.namespace] });
  // Half way through an upgrade, or in a version that we do not know, one may still use it.
  if (!clusters) {
    const reason = `${when}, but no known version of GarageCluster is served, so one may still use it. Extend it, or delete it yourself.`;
    return { finding: { state: 'failing', reason } };
  }
  const user = userOf(clusters, secret);
  if (user) {
    const reason = `${when}, but the GarageCluster ${user} still uses it, so it still works. Point that at another token.`;
    return { finding: { state: 'failing', reason } };
  }
  if (entry.sweep) return { sweep: when, finding: { state: 'removing', reason: when } };
  return { finding: { state: 'failing', reason: `${when}. Extend it, delete it, or set sweep: true.` } };
}

function beforeExpiry(phase: string | undefined, written: boolean, lapsing: number | undefined): Reading {
  const failing = (reason: string): Reading => ({ finding: { state: 'failing', reason } });
  if (phase === 'Error' || phase === 'Failed')
    return failing(`garage-operator says ${phase}. See the object's conditions.`);
  if (lapsing !== undefined)
    return failing(`it expires at ${timestamp(lapsing)}, and nothing renews it. Extend or replace it.`);
  const reason = written ? undefined : 'waiting for garage-operator to write its Secret';
  return { finding: { state: written ? 'ready' : 'pending', reason } };
}

export async function readOperated(context: ClusterContext, entry: Entry, object: KubeObject): Promise<Reading> {
  const spec = specOf(object);
  const { phase, secretRef } = parseAs(statusSchema, object, 'the object').status;
  const { namespace, name = object.metadata.name } = secretRef ?? spec.secretTemplate;
  const ref = { namespace: permittedNamespace(entry, object, "its Secret's namespace", namespace), name };
  const secret = await context.kube.get(SECRET, ref);
  if (secret && !isMadeFor(secret, object)) {
    const reason = `garage-operator did not write the Secret ${refText(ref)} for this object, so it is not mirrored. Choose another spec.secretTemplate.name.`;
    return { finding: { state: 'failing', reason } };
  }

  // To the operator, an expiration that it cannot read is none.
  const expiresAt = (spec.neverExpires ? undefined : expirationOf(spec)) || undefined;
  const warnAt = (expiresAt ?? Infinity) - parseDuration(entry.warnBefore ?? DEFAULT_WARN_BEFORE);
  const now = context.now();
  const { sweep, finding } =
    expiresAt !== undefined && expiresAt <= now
      ? await afterExpiry(context, entry, ref, expiresAt)
      : beforeExpiry(phase, secret !== undefined, now >= warnAt ? expiresAt : undefined);
  return {
    credential: secret && {
      name: slotNameOf(GARAGE_ADMIN_TOKEN, object),
      source: { kind: 'kubernetesSecret', spec: ref },
    },
    finding: finding && { ...finding, expiresAt, details: { secret: refText(ref), ...(phase && { phase }) } },
    sweep,
    changesAt: expiresAt === undefined ? undefined : [warnAt, expiresAt].find((time) => time > now),
  };
}
