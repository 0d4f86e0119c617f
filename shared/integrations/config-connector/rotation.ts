import type { Place } from '../../model/delivery.ts';
import { DAY, formatDuration, parseDuration } from '../../model/duration.ts';
import { Pending } from '../../model/errors.ts';
import { SECRET, type KubeObject } from '../../model/kube.ts';
import { render } from '../../model/template.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Readiness } from '../../ports/delivery.ts';
import { lingering, survivorOf } from '../kubernetes/objects/own-objects.ts';
import { unmark, entryStanding, isVersionRef, pointsAt, refsOf, repoint, repointedAt } from './map-entries.ts';
import { CERTIFICATE, certificateOf, issuanceOf, reconciliationOf, type Managed, type Standing } from './resources.ts';
import type { CertificateParcel } from './schema.ts';
import { named, versionStateOf, type Versions } from './versions.ts';

// A rotation is: create, wait, repoint, wait, delete. Each pass works out from the objects alone which step is next.

export interface Seen extends Versions {
  /** Every map entry in the namespace. */
  entries: KubeObject[];
}

/** What an object is still awaited for. Throws if it has failed, or has been awaited too long. */
export function awaited(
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

/** Google can take hours to issue a certificate. */
export function issuance({ spec }: CertificateParcel, { metadata }: KubeObject, managed: Managed): Readiness {
  return {
    waiting: awaited(`the certificate ${metadata.name}`, issuanceOf(managed)),
    limit: Math.max(DAY, parseDuration(spec.timeouts.create)),
  };
}

/** A limit is for the whole wait, and each step has `timeouts.create` from its own start. */
function limitFrom({ spec }: CertificateParcel, current: KubeObject, start: number): number {
  const writtenAt = versionStateOf(current)?.writtenAt ?? start;
  return Math.max(0, start - writtenAt) + parseDuration(spec.timeouts.create);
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

/** Deletes these versions, each key only after its certificate has gone. Gives what it still waits for, and since when. */
export async function deleteVersions(
  context: ClusterContext,
  { certificates, keys }: Omit<Versions, 'stripped'>,
): Promise<{ waiting: string | undefined; since: number } | undefined> {
  const held: KubeObject[] = [];
  for (const [resource, objects] of [
    [CERTIFICATE, certificates],
    [SECRET, keys],
  ] as const) {
    for (const object of objects) {
      const survivor = named(held, object.metadata.name) ? undefined : await survivorOf(context, resource, object);
      if (survivor) held.push(survivor);
    }
  }
  const [first] = held;
  if (!first) return undefined;
  const { name, deletionTimestamp } = first.metadata;
  const since = Date.parse(deletionTimestamp ?? '') || 0;
  if (!certificates.some(({ metadata }) => metadata.uid === first.metadata.uid)) {
    return { waiting: lingering(first).message, since };
  }
  const standing = { failed: reconciliationOf(first).failed, waiting: 'Config Connector has not deleted it' };
  return { waiting: awaited(`the certificate ${name}`, standing), since };
}

function userOf(entries: readonly KubeObject[], certificates: readonly KubeObject[]): KubeObject | undefined {
  return entries.find((entry) => certificates.some((certificate) => pointsAt(entry, certificate)));
}

/** Takes the next step towards the entries serving `current`. Gives what it waits for. */
export async function moveEntries(
  context: ClusterContext,
  parcel: CertificateParcel,
  seen: Seen,
  current: KubeObject,
): Promise<Readiness | undefined> {
  const { spec, place } = parcel;
  const { name } = current.metadata;
  const [title, { managed }] = [`the certificate ${name}`, certificateOf(current)];
  const writtenAt = versionStateOf(current)?.writtenAt ?? 0;
  const since = (start: number): { spent: number; limit: number } => ({
    spent: context.now() - start,
    limit: parseDuration(spec.timeouts.create),
  });
  const unreconciled = awaited(title, reconciliationOf(current), since(writtenAt));
  if (unreconciled) return { waiting: unreconciled, limit: limitFrom(parcel, current, writtenAt) };

  if (managed && managed.state !== 'ACTIVE') {
    // With no other way to authorize, Google issues only once a load balancer holds it. The earlier one serves meanwhile.
    const byTraffic = !spec.managed?.dnsAuthorizationsRefs && !spec.managed?.issuanceConfigRef;
    for (const entry of byTraffic && managed.state !== 'FAILED' ? namedEntries(parcel, seen) : []) {
      if (!pointsAt(entry, current)) await repoint(context, place, entry, [...refsOf(entry), { name }]);
    }
    return issuance(parcel, current, managed);
  }

  const moved: KubeObject[] = [];
  for (const entry of namedEntries(parcel, seen)) {
    const others = spec.exclusive ? [] : refsOf(entry).filter((ref) => !isVersionRef(place, ref));
    moved.push(await repoint(context, place, entry, [...others, { name }]));
  }
  return moved
    .map((entry) => {
      const start = repointedAt(entry, place) ?? writtenAt;
      const waiting = awaited(`the map entry ${entry.metadata.name}`, entryStanding(entry), since(start));
      return { waiting, limit: limitFrom(parcel, current, start) };
    })
    .find(({ waiting }) => waiting);
}

export async function prune(
  context: ClusterContext,
  parcel: CertificateParcel,
  seen: Seen,
  current: KubeObject,
): Promise<Readiness | undefined> {
  const earlier = seen.certificates.filter((certificate) => certificate !== current);
  const user = userOf(seen.entries, earlier);
  if (user) {
    throw new Error(
      `the map entry ${user.metadata.name} still points at an earlier certificate. Name it in mapEntries, or point it elsewhere.`,
    );
  }
  const held = await deleteVersions(context, {
    certificates: earlier,
    keys: seen.keys.filter(({ metadata }) => metadata.name !== current.metadata.name),
  });
  if (!held) return undefined;
  const limit = parseDuration(parcel.spec.timeouts.create);
  if (held.since > 0 && context.now() - held.since > limit) {
    throw new Error(`after ${formatDuration(limit)} (timeouts.create), it is still ${held.waiting ?? ''}`);
  }
  return { waiting: held.waiting, limit: limitFrom(parcel, current, held.since) };
}

/** Takes a place's certificates out of the entries that we put them in, unless that would leave one with none. */
export async function withdraw(context: ClusterContext, place: Place, { entries, certificates }: Seen): Promise<void> {
  for (const entry of entries) {
    const title = `the map entry ${entry.metadata.name}`;
    const [ours, others] = [
      repointedAt(entry, place) !== undefined,
      refsOf(entry).filter((ref) => !isVersionRef(place, ref)),
    ];
    const moved = ours && others.length > 0 ? await repoint(context, place, entry, others) : entry;
    if (userOf([moved], certificates)) {
      throw new Error(`${title} still needs it. Point that entry at another certificate, or delete the entry.`);
    }
    const waiting = ours && certificates.length > 0 && awaited(title, entryStanding(moved));
    if (waiting) throw new Pending(waiting);
    if (ours) await unmark(context, place, moved);
  }
}
