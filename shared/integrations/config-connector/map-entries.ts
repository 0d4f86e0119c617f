import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import type { Place } from '../../model/delivery.ts';
import { timestamp } from '../../model/duration.ts';
import { ANYONES, permission, type Permission, refText, type KubeObject } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { patchSeen } from '../kubernetes/objects/own-objects.ts';
import { certificateOf, MAP_ENTRY, reconciliationOf, type Standing } from './resources.ts';
import { isVersionName } from './versions.ts';

// Map entries are other people's objects. We change only which certificates they point at.

const text = z.string().optional();
const entrySchema = z.object({
  spec: z.object({ certificatesRefs: z.array(z.looseObject({ name: text, namespace: text, external: text })) }),
  status: z.object({ state: text }).optional(),
});
export type CertificateRef = z.infer<typeof entrySchema>['spec']['certificatesRefs'][number];

const REPOINTED = 'tokenwheel.dev/repointed-';

export function entryPermissions(namespace: string, resourceNames: string[]): Permission[] {
  const only = { ...ANYONES, changes: ['spec.certificatesRefs', `metadata.annotations.${REPOINTED}*`] };
  return [
    permission(MAP_ENTRY, ['list'], { namespace }),
    permission(MAP_ENTRY, ['patch'], { namespace, resourceNames, only }),
  ];
}

/** When we last repointed an entry for this place. It also shows that the configuration once named the entry. */
function annotationFor(place: Place): string {
  return `${REPOINTED}${digest(place.name)}`;
}

export function repointedAt(entry: KubeObject, place: Place): number | undefined {
  return Date.parse(entry.metadata.annotations?.[annotationFor(place)] ?? '') || undefined;
}

/** An entry that cannot be read points at nothing, so that it is no trouble to deliveries that do not name it. */
export function refsOf(entry: KubeObject): CertificateRef[] {
  return entrySchema.safeParse(entry).data?.spec.certificatesRefs ?? [];
}

export function isVersionRef(place: Place, { name, namespace = place.namespace }: CertificateRef): boolean {
  return name !== undefined && namespace === place.namespace && isVersionName(place, name);
}

export function pointsAt(entry: KubeObject, certificate: KubeObject): boolean {
  const { namespace, name } = certificate.metadata;
  const atGoogle = `/certificates/${certificateOf(certificate).resourceID ?? name}`;
  return refsOf(entry).some(
    (ref) => ref.external?.endsWith(atGoogle) ?? (ref.name === name && (ref.namespace ?? namespace) === namespace),
  );
}

/** Whether Google serves what the entry now says. */
export function entryStanding(entry: KubeObject): Standing {
  const standing = reconciliationOf(entry);
  if (standing.failed ?? standing.waiting) return standing;
  const { status } = parseAs(entrySchema, entry, refText(entry.metadata));
  return status?.state === 'ACTIVE' ? {} : { waiting: 'Google does not serve it yet' };
}

/** Writes only on change, and only if the entry is still as it was read. */
export async function repoint(
  context: ClusterContext,
  place: Place,
  entry: KubeObject,
  refs: readonly CertificateRef[],
): Promise<KubeObject> {
  const sorted = (list: readonly CertificateRef[]): string =>
    list
      .map((ref) => ref.external ?? refText({ namespace: ref.namespace ?? place.namespace, name: ref.name ?? '' }))
      .sort()
      .join();
  if (sorted(refsOf(entry)) === sorted(refs)) return entry;
  const metadata = { annotations: { [annotationFor(place)]: timestamp(context.now()) } };
  // Marked first, so that a removal knows which entries a write may be on its way to.
  const marked = repointedAt(entry, place) ? entry : await patchSeen(context, MAP_ENTRY, entry, { metadata });
  return patchSeen(context, MAP_ENTRY, marked, { metadata, spec: { certificatesRefs: refs } });
}

/** It also makes a late `repoint` fail, which would name a certificate that has gone. */
export async function unmark(context: ClusterContext, place: Place, entry: KubeObject): Promise<void> {
  await patchSeen(context, MAP_ENTRY, entry, { metadata: { annotations: { [annotationFor(place)]: null } } });
}
