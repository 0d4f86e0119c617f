import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { stampSchema, type Place } from '../../model/delivery.ts';
import { parseDuration } from '../../model/duration.ts';
import { suggest } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { chainOf, isKeyOf } from '../../model/formats/certificate.ts';
import {
  refText,
  SECRET,
  secretFields,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  type Resource,
} from '../../model/kube.ts';
import { isOurs, KEPT_ANNOTATION, ownerLabels } from '../../model/marks.ts';
import { render } from '../../model/template.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Content } from '../../ports/delivery.ts';
import { valid } from '../kubernetes/objects/checks.ts';
import { entryOf } from '../kubernetes/objects/entry.ts';
import { mapValues, nullsFor } from '../kubernetes/objects/maps.ts';
import { keysOf, metadataDrift, ownKeysSchema, renderMetadata, type Metadata } from '../kubernetes/objects/metadata.ts';
import {
  guarded,
  KEY_ANNOTATION,
  lingering,
  noteOn,
  patchSeen,
  slotMarks,
  wasKept,
} from '../kubernetes/objects/own-objects.ts';
import { base64 } from '../kubernetes/secrets/data.ts';
import { ENTRY_ANNOTATION } from './marked.ts';
import type { Noted } from './memo.ts';
import { pairFault } from './pair.ts';
import { CERTIFICATE, certificateOf } from './resources.ts';
import { resourceIdSchema, type CertificateParcel, type Reference } from './schema.ts';

// Google's certificates are immutable, so each value is a version: a certificate, and a Secret of the same name for its key.

const STATE_ANNOTATION = 'tokenwheel.dev/certificate';
const KEY = 'tls.key';

export const NOTED_CERTIFICATE: Noted = { resource: CERTIFICATE, annotation: STATE_ANNOTATION };
export const NOTED_KEY: Noted = { resource: SECRET, annotation: KEY_ANNOTATION };

const stateSchema = ownKeysSchema.extend({
  holds: stampSchema.optional(),
  /** The version with the highest is the one in force. */
  order: z.number(),
  writtenAt: z.number(),
});

export interface Versions {
  /** The one in force first. */
  certificates: KubeObject[];
  keys: KubeObject[];
  /** Those among them that have lost our marks. */
  stripped: readonly KubeObject[];
}

export function versionStateOf(certificate: KubeObject | undefined): z.infer<typeof stateSchema> | undefined {
  return noteOn(certificate, STATE_ANNOTATION, stateSchema);
}

export function isVersionName(place: Place, name: string): boolean {
  return name.startsWith(`${place.name}-`) && /^[\da-f]{10}$/.test(name.slice(place.name.length + 1));
}

/** Picks a place's versions out of what its namespace was listed as holding, and adds those that no listing shows. */
export function versionsAmong(
  context: ClusterContext,
  place: Place,
  listed: Omit<Versions, 'stripped'>,
  stripped: Omit<Versions, 'stripped'>,
): Versions {
  const marked = (part: keyof typeof listed): KubeObject[] =>
    listed[part].filter((object) => isOurs(object, context.deployment) && !named(stripped[part], object.metadata.name));
  const order = (certificate: KubeObject): number => versionStateOf(certificate)?.order ?? 0;
  const number = (certificate: KubeObject): number => versionStateOf(certificate)?.holds?.number ?? 0;
  return {
    certificates: [...marked('certificates'), ...stripped.certificates]
      .filter((certificate) => isVersionName(place, certificate.metadata.name))
      // Racing workers can take the same order.
      .sort((a, b) => order(b) - order(a) || number(b) - number(a)),
    keys: [...marked('keys'), ...stripped.keys].filter(
      ({ metadata }) => metadata.annotations?.[KEY_ANNOTATION] === place.name,
    ),
    stripped: [...stripped.certificates, ...stripped.keys],
  };
}

export function named(objects: readonly KubeObject[], name: string): KubeObject | undefined {
  return objects.find(({ metadata }) => metadata.name === name);
}

/** The name and the immutable fields of the version that holds this chain. Equal input gives the same version. */
function identityOf(
  context: ClusterContext,
  { spec, place, variables }: CertificateParcel,
  pem: string | undefined,
): { name: string; fixed: object } {
  const fill = (template: string): string => render(template, variables);
  const reference = (ref: Reference): Record<string, string | undefined> =>
    mapValues(ref, (template) => template && fill(template));
  const { managed } = spec;
  const declared = {
    location: fill(spec.location),
    projectRef: reference(spec.projectRef),
    scope: spec.scope,
    managed: managed && {
      domains: managed.domains.map(fill),
      dnsAuthorizationsRefs: managed.dnsAuthorizationsRefs?.map(reference),
      issuanceConfigRef: managed.issuanceConfigRef && reference(managed.issuanceConfigRef),
    },
  };
  const prefix = valid(resourceIdSchema, spec.resourceID === undefined ? place.name : fill(spec.resourceID));
  // Two clusters may share a project, and must not then share one of its certificates.
  const suffix = digest([context.deployment.owner, context.cluster.name, place.key, prefix, declared, pem]).slice(
    0,
    10,
  );
  const name = `${place.name}-${suffix}`;
  const selfManaged = pem && {
    pemCertificate: pem,
    pemPrivateKey: { valueFrom: { secretKeyRef: { name, key: KEY } } },
  };
  // Config Connector wants the bare id. The suffix keeps what was written, so that no certificate is made again for this.
  const projectRef = mapValues(declared.projectRef, (text) => text?.replace(/^projects\//, ''));
  return { name, fixed: { ...declared, projectRef, resourceID: `${prefix}-${suffix}`, selfManaged } };
}

function mutableOf(
  { spec, variables }: CertificateParcel,
  generation?: string,
): Metadata & { description: string | undefined } {
  return {
    ...renderMetadata(spec.metadata, { ...variables, generation }),
    description: spec.description && render(spec.description, variables),
  };
}

export function versionDrift(
  context: ClusterContext,
  parcel: CertificateParcel,
  { certificates: [current], keys, stripped }: Versions,
): string | undefined {
  if (!current) return 'it is missing';
  if (current.metadata.deletionTimestamp) return 'it is being deleted';
  const [state, { selfManaged, description }] = [versionStateOf(current), certificateOf(current)];
  const { name } = current.metadata;
  if (!state || identityOf(context, parcel, selfManaged?.pemCertificate).name !== name) return 'it is not as declared';
  const [[leaf], secret] = [chainOf(selfManaged?.pemCertificate ?? ''), named(keys, name)];
  if (leaf && !(secret && isKeyOf(leaf, textField(secretFields(secret), KEY) ?? '')))
    return 'its key is missing or altered';
  if (stripped.some((object) => object === current || object === secret)) return 'our marks were taken off it';
  const entry = secret?.metadata.annotations?.[ENTRY_ANNOTATION];
  if (entry !== undefined && entry !== JSON.stringify(entryOf(parcel))) return 'its entry changed';
  const wanted = mutableOf(parcel, state.holds?.generation);
  return (description ?? '') === (wanted.description ?? '')
    ? metadataDrift(current, state, wanted)
    : 'its description differs';
}

function checkedPair({ spec }: CertificateParcel, { fields }: Content, now: number): { pem: string; key: string } {
  const [text = '', key = ''] = (['certificateField', 'keyField'] as const).map((setting) => {
    const value = textField(fields, spec[setting]);
    if (value !== undefined) return value;
    throw new Error(
      `the value has no text in the ${setting} "${spec[setting]}". ${suggest(spec[setting], Object.keys(fields))}`,
    );
  });
  const chain = chainOf(text);
  const fault = pairFault(chain, key, now);
  if (fault) throw new Error(`the value was refused: ${fault}. Fix it at its source.`);
  // The certificates alone: some sources keep the key in the same text, and a spec is no secret.
  return { pem: chain.map((certificate) => certificate.toString()).join(''), key };
}

async function put(
  context: ClusterContext,
  place: Place,
  resource: Resource,
  seen: KubeObject | undefined,
  manifest: Manifest & { metadata: ObjectRef & { annotations: object } },
): Promise<KubeObject> {
  const { metadata } = manifest;
  if (seen) return patchSeen(context, resource, seen, manifest);
  const taken = await context.kube.get(resource, metadata);
  if (taken && wasKept(context, place, taken)) {
    // Its name follows from its spec, so that is as it should be.
    const annotations = { ...metadata.annotations, [KEPT_ANNOTATION]: null };
    return patchSeen(context, resource, taken, {
      ...manifest,
      spec: undefined,
      metadata: { ...metadata, annotations },
    });
  }
  if (taken && !isOurs(taken, context.deployment)) {
    throw new Error(`the ${resource.kind} ${refText(metadata)} exists and is not ours. Choose another name.`);
  }
  return guarded(metadata, context.kube.create(resource, manifest));
}

/** Puts the version for this content in force, beside the earlier ones. */
export async function writeVersion(
  context: ClusterContext,
  parcel: CertificateParcel,
  versions: Versions,
  content: Content | undefined,
): Promise<Versions> {
  const { place, variables } = parcel;
  const pair = content && checkedPair(parcel, content, context.now());
  const { name, fixed } = identityOf(context, parcel, pair?.pem);
  const ref = { namespace: place.namespace, name };
  const [seen, seenKey] = [named(versions.certificates, name), named(versions.keys, name)];
  const leaving = [seen, seenKey].find((object) => object?.metadata.deletionTimestamp);
  if (leaving) throw lingering(leaving, parseDuration(parcel.spec.timeouts.create));

  const [owner, marks] = [ownerLabels(context.deployment), slotMarks(variables, content)];
  const notes = { [KEY_ANNOTATION]: place.name, [ENTRY_ANNOTATION]: JSON.stringify(entryOf(parcel)) };
  const keyMetadata = { ...ref, labels: owner, annotations: { ...marks, ...notes } };
  const isIntact =
    seenKey?.metadata.annotations?.[ENTRY_ANNOTATION] === notes[ENTRY_ANNOTATION] &&
    !versions.stripped.includes(seenKey);
  let key = seenKey;
  if (pair && !(isIntact && secretFields(seenKey)[KEY] === pair.key)) {
    key = await put(context, place, SECRET, seenKey, { metadata: keyMetadata, data: { [KEY]: base64(pair.key) } });
  }

  const { description, ...declared } = mutableOf(parcel, content?.stamp.generation);
  const order = (versionStateOf(versions.certificates[0])?.order ?? 0) + 1;
  const [before, state] = [
    versionStateOf(seen),
    { holds: content?.stamp, order, writtenAt: context.now(), ...keysOf(declared) },
  ];
  const certificate = await put(context, place, CERTIFICATE, seen, {
    metadata: {
      ...ref,
      labels: { ...nullsFor(before?.labels), ...declared.labels, ...owner },
      annotations: {
        ...nullsFor(before?.annotations),
        ...declared.annotations,
        ...marks,
        [STATE_ANNOTATION]: JSON.stringify(state),
      },
    },
    // Config Connector fills in and rewrites parts of a spec, and refuses a change to any but this.
    spec: seen ? { description: description ?? null } : { ...fixed, description },
  });
  return {
    certificates: [certificate, ...versions.certificates.filter((other) => other !== seen)],
    keys: key ? [key, ...versions.keys.filter((other) => other !== seenKey)] : versions.keys,
    stripped: versions.stripped.filter((other) => other !== seen && other !== seenKey),
  };
}
