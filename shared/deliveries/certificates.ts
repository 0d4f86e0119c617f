import { expiryOf } from '../model/certificate.ts';
import {
  CERTIFICATE,
  certificateOf,
  issuanceOf,
  MAP_ENTRY,
  reconciliationOf,
  type Standing,
} from '../model/config-connector.ts';
import type { DeliveryKind, Inspection, Parcel, Place } from '../model/delivery.ts';
import { formatDuration, parseDuration, timestamp } from '../model/duration.ts';
import { isRefused, Throttled } from '../model/errors.ts';
import { permission, refText, SECRET, type KubeObject, type Resource } from '../model/kube.ts';
import { ownerSelector } from '../model/marks.ts';
import { namespaceSchema, objectNameSchema } from '../model/names.ts';
import type { Site } from '../model/site.ts';
import { render } from '../model/template.ts';
import { certificateSchema, checkCertificate, type CertificateDeclaration } from './certificate-schema.ts';
import {
  named,
  versionDrift,
  versionsAmong,
  versionStateOf,
  writeVersion,
  type Versions,
} from './certificate-versions.ts';
import { entryStanding, isVersionRef, pointsAt, refsOf, repoint, repointedAt } from './map-entries.ts';
import { valid } from './metadata.ts';
import { deleteSeen, letGo, ownSecrets } from './objects.ts';

// A rotation is: create, wait, repoint, wait, delete. Each pass works out from the objects alone which step is next.

type CertificateParcel = Parcel<CertificateDeclaration>;

interface Seen extends Versions {
  /** Every map entry in the namespace. */
  entries: KubeObject[];
}

/** Undefined if the cluster does not serve certificates. */
async function look(site: Site, place: Place): Promise<Seen | undefined> {
  const { namespace } = place;
  const list = (resource: Resource, labelSelector?: string): Promise<KubeObject[] | undefined> =>
    site.kube.list(resource, { namespace, labelSelector }).catch((error: unknown) => {
      if (isRefused(error, 404)) return undefined;
      throw error;
    });
  // Entries first: a worker that has missed a later certificate then also holds an entry too old to be written.
  const { entries = [], certificates } = await site.once(`certificates ${namespace}`, async () => ({
    entries: await list(MAP_ENTRY),
    certificates: await list(CERTIFICATE, ownerSelector(site.deployment)),
  }));
  return (
    certificates && {
      entries,
      ...versionsAmong(site, place, certificates, (await ownSecrets(site, namespace)).values()),
    }
  );
}

function inspectionOf(site: Site, parcel: CertificateParcel, seen: Seen): Inspection<Seen> {
  const [current] = seen.certificates;
  return {
    holds: versionStateOf(current)?.holds,
    drift: versionDrift(site, parcel, seen),
    id: current && refText(current.metadata),
    seen,
  };
}

/** What an object is still awaited for. Throws if it has failed, or has been awaited too long. */
function awaited(
  title: string,
  { waiting, failed }: Standing,
  time?: { spent: number; limit: number },
): string | undefined {
  if (failed) throw new Error(`${title} is failing: ${failed}`);
  if (!waiting || !time || time.spent <= time.limit) return waiting && `waiting for ${title}: ${waiting}`;
  throw new Error(
    `${title} is not ready after ${formatDuration(time.limit)}: ${waiting}. Check Config Connector, or raise timeouts.create.`,
  );
}

function namedEntries({ spec, place, variables }: CertificateParcel, { entries }: Seen): KubeObject[] {
  return [...new Set(spec.mapEntries.map((template) => render(template, variables)))].map((name) => {
    const entry = named(entries, name);
    if (entry) return entry;
    throw new Error(
      `the map entry ${place.namespace}/${name} does not exist. Create it, or take it out of mapEntries.`,
    );
  });
}

/** Deletes these versions, each key only after its certificate has gone. Gives what it still waits for. */
async function deleteVersions(site: Site, { certificates, keys }: Versions): Promise<string | undefined> {
  const lingering: KubeObject[] = [];
  for (const certificate of certificates) {
    if (!certificate.metadata.deletionTimestamp) await deleteSeen(site, CERTIFICATE, certificate);
    if (await site.kube.get(CERTIFICATE, certificate.metadata)) lingering.push(certificate);
  }
  for (const key of keys) if (!named(lingering, key.metadata.name)) await deleteSeen(site, SECRET, key);
  const [first] = lingering;
  if (!first) return undefined;
  const { failed } = reconciliationOf(first);
  return awaited(`the certificate ${first.metadata.name}`, { failed, waiting: 'Config Connector has not deleted it' });
}

function userOf(entries: readonly KubeObject[], certificates: readonly KubeObject[]): KubeObject | undefined {
  return entries.find((entry) => certificates.some((certificate) => pointsAt(entry, certificate)));
}

/** Takes the next step towards the entries serving `current`. Gives what it waits for. */
async function moveEntries(
  site: Site,
  parcel: CertificateParcel,
  seen: Seen,
  current: KubeObject,
): Promise<string | undefined> {
  const { spec, place } = parcel;
  const { name } = current.metadata;
  const [title, { managed }] = [`the certificate ${name}`, certificateOf(current)];
  const writtenAt = versionStateOf(current)?.writtenAt ?? 0;
  const since = (start: number): { spent: number; limit: number } => ({
    spent: site.now() - start,
    limit: parseDuration(spec.timeouts.create),
  });
  const unreconciled = awaited(title, reconciliationOf(current), since(writtenAt));
  if (unreconciled) return unreconciled;

  if (managed && managed.state !== 'ACTIVE') {
    // With no other way to authorize, Google issues only once a load balancer holds it. The earlier one serves meanwhile.
    const byTraffic = !spec.managed?.dnsAuthorizationsRefs && !spec.managed?.issuanceConfigRef;
    for (const entry of byTraffic && managed.state !== 'FAILED' ? namedEntries(parcel, seen) : []) {
      if (!pointsAt(entry, current)) await repoint(site, place, entry, [...refsOf(entry), { name }]);
    }
    return awaited(title, issuanceOf(managed));
  }

  const moved: KubeObject[] = [];
  for (const entry of namedEntries(parcel, seen)) {
    const others = spec.exclusive ? [] : refsOf(entry).filter((ref) => !isVersionRef(place, ref));
    moved.push(await repoint(site, place, entry, [...others, { name }]));
  }
  return moved
    .map((entry) =>
      awaited(
        `the map entry ${entry.metadata.name}`,
        entryStanding(entry),
        since(repointedAt(entry, place) ?? writtenAt),
      ),
    )
    .find(Boolean);
}

async function prune(site: Site, seen: Seen, current: KubeObject): Promise<string | undefined> {
  const earlier = seen.certificates.filter((certificate) => certificate !== current);
  const user = userOf(seen.entries, earlier);
  if (user) {
    throw new Error(
      `the map entry ${user.metadata.name} still points at an earlier certificate. Name it in mapEntries, or point it elsewhere.`,
    );
  }
  return deleteVersions(site, {
    certificates: earlier,
    keys: seen.keys.filter(({ metadata }) => metadata.name !== current.metadata.name),
  });
}

/** Takes a place's certificates out of the entries that we put them in, unless that would leave one with none. */
async function withdraw(site: Site, place: Place, { entries, certificates }: Seen): Promise<void> {
  for (const entry of entries) {
    const title = `the map entry ${entry.metadata.name}`;
    const [ours, others] = [
      repointedAt(entry, place) !== undefined,
      refsOf(entry).filter((ref) => !isVersionRef(place, ref)),
    ];
    const moved = ours && others.length > 0 ? await repoint(site, place, entry, others) : entry;
    if (userOf([moved], certificates)) {
      throw new Error(`${title} still needs it. Point that entry at another certificate, or delete the entry.`);
    }
    const waiting = ours && certificates.length > 0 && awaited(title, entryStanding(moved));
    if (waiting) throw new Throttled(waiting);
  }
}

export const certificates: DeliveryKind<CertificateDeclaration, Seen> = {
  section: 'certificates',
  schema: certificateSchema,
  check: checkCertificate,

  permissions: ({ spec, place: { namespace }, variables }) => [
    permission(CERTIFICATE, ['get', 'list', 'create', 'patch', 'delete'], { namespace }),
    permission(SECRET, spec.managed ? ['list'] : ['get', 'list', 'create', 'patch', 'delete'], { namespace }),
    permission(MAP_ENTRY, ['list'], { namespace }),
    ...spec.mapEntries.map((entry) =>
      permission(MAP_ENTRY, ['patch'], { namespace, resourceNames: [render(entry, variables)] }),
    ),
  ],

  removalPermissions: ({ namespace, keep }) => [
    permission(CERTIFICATE, ['get', 'list', 'patch', 'delete'], { namespace }),
    permission(SECRET, ['get', 'list', 'patch', 'delete'], { namespace }),
    // A place does not say which entries were repointed.
    permission(MAP_ENTRY, keep ? ['list'] : ['list', 'patch'], { namespace }),
  ],

  locate(declaration, spec, variables) {
    const namespace = valid(namespaceSchema, render(spec.namespace, variables));
    const name = valid(
      objectNameSchema,
      spec.name === undefined ? declaration.toLowerCase().replace(/[._]/g, '-') : render(spec.name, variables),
    );
    return { key: `${namespace}/${name}`, namespace, name, keep: spec.onRemove === 'keep' };
  },

  async inspect(site, parcel) {
    const seen = await look(site, parcel.place);
    if (seen) return inspectionOf(site, parcel, seen);
    throw new Error(
      `the CRD of ${CERTIFICATE.kind} is not installed. Install Config Connector, or leave this cluster out of \`clusters\`.`,
    );
  },

  write: async (site, parcel, seen, content) =>
    inspectionOf(site, parcel, { ...seen, ...(await writeVersion(site, parcel, seen, content)) }),

  async settle(site, parcel, seen) {
    const [current] = seen.certificates;
    if (!current) return { waiting: 'it is missing' };
    const { selfManaged, managed } = certificateOf(current);
    const expiresAt = expiryOf(selfManaged?.pemCertificate ?? '') ?? Infinity;
    if (expiresAt <= site.now())
      throw new Error(`the certificate expired at ${timestamp(expiresAt)}. Renew it at its source.`);
    const waiting = (await moveEntries(site, parcel, seen, current)) ?? (await prune(site, seen, current));
    // An issued certificate still serves when its renewal is in trouble, so that is reported last.
    return {
      waiting: waiting ?? (managed && awaited(`the certificate ${current.metadata.name}`, issuanceOf(managed))),
    };
  },

  async remove(site, place) {
    const seen = await look(site, place);
    if (!seen) return;
    if (place.keep) {
      for (const certificate of seen.certificates) await letGo(site, CERTIFICATE, certificate);
      for (const key of seen.keys) await letGo(site, SECRET, key);
      return;
    }
    await withdraw(site, place, seen);
    const waiting = await deleteVersions(site, seen);
    if (waiting) throw new Throttled(waiting);
  },
};
