import type { Place } from '../../model/delivery.ts';
import { timestamp } from '../../model/duration.ts';
import { isRefused, Pending } from '../../model/errors.ts';
import { expiryOf } from '../../model/formats/certificate.ts';
import { permission, refText, SECRET, type KubeObject, type Resource, WRITE_VERBS } from '../../model/kube.ts';
import { ownerSelector } from '../../model/marks.ts';
import { namespaceSchema, objectNameSchema } from '../../model/names.ts';
import { render, type Variables } from '../../model/template.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { DeliveryKind, Inspection, Memo } from '../../ports/delivery.ts';
import { valid } from '../kubernetes/objects/checks.ts';
import { letGo, ownSecrets } from '../kubernetes/objects/own-objects.ts';
import { entryPermissions } from './map-entries.ts';
import { markedCertificates } from './marked.ts';
import { memoOf, strippedOf } from './memo.ts';
import { CERTIFICATE, certificateOf, MAP_ENTRY } from './resources.ts';
import { deleteVersions, issuance, moveEntries, prune, withdraw, type Seen } from './rotation.ts';
import { certificateSchema, checkCertificate, type CertificateDeclaration, type CertificateParcel } from './schema.ts';
import { NOTED_CERTIFICATE, NOTED_KEY, versionDrift, versionsAmong, versionStateOf, writeVersion } from './versions.ts';

/** `served`: the cluster has the CRD of certificates. Their keys can outlive it. */
async function look(
  context: ClusterContext,
  place: Place,
  memo: Memo | undefined,
): Promise<Seen & { served: boolean }> {
  const { namespace } = place;
  const list = (resource: Resource, labelSelector?: string): Promise<KubeObject[] | undefined> =>
    context.kube.list(resource, { namespace, labelSelector }).catch((error: unknown) => {
      if (isRefused(error, 404)) return undefined;
      throw error;
    });
  // Entries first: a worker that has missed a later certificate then also holds an entry too old to be written.
  const { entries = [], certificates } = await context.once(`certificates ${namespace}`, async () => ({
    entries: await list(MAP_ENTRY),
    certificates: await list(CERTIFICATE, ownerSelector(context.deployment)),
  }));
  const listed = { certificates: certificates ?? [], keys: [...(await ownSecrets(context, namespace)).values()] };
  const stripped = {
    certificates: certificates ? await strippedOf(context, NOTED_CERTIFICATE, { namespace, memo }, certificates) : [],
    keys: await strippedOf(context, NOTED_KEY, { namespace, memo }, listed.keys),
  };
  return { served: certificates !== undefined, entries, ...versionsAmong(context, place, listed, stripped) };
}

function inspectionOf(context: ClusterContext, parcel: CertificateParcel, seen: Seen): Inspection<Seen> {
  const [current] = seen.certificates;
  return {
    holds: versionStateOf(current)?.holds,
    drift: versionDrift(context, parcel, seen),
    id: current && refText(current.metadata),
    memo: { ...memoOf(NOTED_CERTIFICATE, seen.certificates), ...memoOf(NOTED_KEY, seen.keys) },
    seen,
  };
}

function nameOf(declaration: string, { name }: CertificateDeclaration, variables: Variables): string {
  return name === undefined ? declaration.toLowerCase().replace(/[._]/g, '-') : render(name, variables);
}

function versionsAt(namespace: string, name: string): { namespace: string; resourceNames: string[] } {
  return { namespace, resourceNames: [`${name}-*`] };
}

export const certificates: DeliveryKind<CertificateDeclaration, Seen> = {
  section: 'certificates',
  resource: CERTIFICATE,
  schema: certificateSchema,
  check: checkCertificate,

  permissions({ name, spec, variables }) {
    const versions = versionsAt(render(spec.namespace, variables), nameOf(name, spec, variables));
    return [
      permission(CERTIFICATE, [...WRITE_VERBS], versions),
      permission(SECRET, spec.managed ? ['list'] : [...WRITE_VERBS], versions),
      ...entryPermissions(
        versions.namespace,
        spec.mapEntries.map((entry) => render(entry, variables)),
      ),
    ];
  },

  removalPermissions: ({ namespace, name, keep }) => [
    ...[CERTIFICATE, SECRET].map((resource) =>
      permission(resource, ['get', 'list', 'patch', 'delete'], versionsAt(namespace, name)),
    ),
    // A place does not say which entries were repointed.
    ...entryPermissions(namespace, keep ? [] : ['*']),
  ],

  locate(declaration, spec, variables) {
    const namespace = valid(namespaceSchema, render(spec.namespace, variables));
    const name = valid(objectNameSchema, nameOf(declaration, spec, variables));
    return { key: `${namespace}/${name}`, namespace, name, keep: spec.onRemove === 'keep' };
  },

  async inspect(context, parcel) {
    const seen = await look(context, parcel.place, parcel.memo);
    if (seen.served) return inspectionOf(context, parcel, seen);
    throw new Error(
      `the CRD of ${CERTIFICATE.kind} is not installed. Install Config Connector, or leave this cluster out of \`clusters\`.`,
    );
  },

  marked: { everywhere: permission(SECRET, ['list']), list: markedCertificates },

  write: async (context, parcel, seen, content) =>
    inspectionOf(context, parcel, { ...seen, ...(await writeVersion(context, parcel, seen, content)) }),

  async moveConsumers(context, parcel, seen) {
    const [current] = seen.certificates;
    if (!current) return { waiting: 'it is missing' };
    const { selfManaged, managed } = certificateOf(current);
    const expiresAt = expiryOf(selfManaged?.pemCertificate ?? '') ?? Infinity;
    if (expiresAt <= context.now())
      throw new Error(`the certificate expired at ${timestamp(expiresAt)}. Renew it at its source.`);
    const step = (await moveEntries(context, parcel, seen, current)) ?? (await prune(context, parcel, seen, current));
    // An issued certificate still serves when its renewal is in trouble, so that is reported last.
    return step ?? (managed ? issuance(parcel, current, managed) : {});
  },

  async remove(context, place, memo) {
    const seen = await look(context, place, memo);
    if (seen.certificates.length + seen.keys.length === 0) return 'absent';
    if (place.keep) {
      for (const certificate of seen.certificates) await letGo(context, place, CERTIFICATE, certificate);
      for (const key of seen.keys) await letGo(context, place, SECRET, key);
      return 'kept';
    }
    await withdraw(context, place, seen);
    const held = await deleteVersions(context, seen);
    if (held?.waiting) throw new Pending(held.waiting);
    return 'deleted';
  },
};
