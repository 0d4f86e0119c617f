import type { Verdict } from '../../ports/source.ts';
import * as z from 'zod';
import { digest, digestBeside } from '../../lib/hash.ts';
import { nameInArn } from '../../model/aws/secrets.ts';
import { isRefused, Pending, reasonOf } from '../../model/errors.ts';
import { decodeMirror, sameFields, type Fields } from '../../model/fields.ts';
import { validityOf } from '../../model/formats/certificate.ts';
import { homeTag, MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { jsonAs } from '../../model/schema.ts';
import type { Origin } from '../../model/slot.ts';
import { maySucceed } from '../../model/teams.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { canRevoke, isMinter, letsIn, type Minter, type Reader, type SlotRef } from '../../ports/source.ts';
import type { PassReader, PassScope } from '../pass/roles.ts';
import { whenThereIsRoom } from '../pass/throttling.ts';
import { slotRecordSchema, type SlotRecord } from '../store/records.ts';
import { liveGenerations, newSlotRecord, withRefused, withUntried } from '../store/slot-record.ts';
import { parseVersionId, versionIdOf, type Version } from '../store/version.ts';
import { namesMirror, withDeclaration, type WantedSlot } from '../wanted/slots.ts';
import { holderOf, isMirrorOf, readPublication } from './mirror.ts';
import { isAccepted } from './revoke-generation.ts';
import { resigningTime } from './signing-key.ts';
import { issuerOf, withPublication, withRecord, type ListedMark, type MirrorState, type SlotView } from './view.ts';

const NOT_YET_READABLE = 'waiting for Secrets Manager to show the current version';
const wholeMirrorSchema = z.object({ generation: z.string(), expiresAt: z.iso.datetime().optional() });

export async function listMarks(pass: PassScope, credential: string, { kind, spec }: Origin): Promise<ListedMark[]> {
  const source = sourceOf(pass.deps.kinds, kind);
  if (!canRevoke(source)) return [];
  const ref = { credential, spec: source.schema.parse(spec) };
  return (await source.list(pass.context, ref)).map((mark) => ({ ...mark, source, ref }));
}

/** The cluster's mirrors, in one listing. It lags, so it is trusted only to say that nothing has changed. */
export function listMirrors(pass: PassScope): Promise<ReadonlyMap<string, SecretHead>> {
  return pass.context.once('mirrors', async () => {
    const tags = homeTag(pass.deps.deployment.owner, pass.name);
    const heads = await whenThereIsRoom(pass, () => pass.deps.secrets.list({ tags }));
    return new Map(heads.map((head) => [head.name, head]));
  });
}

function fingerprintOf(pass: PassScope, { declaration, source }: WantedSlot): string {
  const address = isMinter(source) && pass.connection ? pass.context.published : undefined;
  return digestBeside(declaration.source, declaration.ttl, declaration.endsAt, declaration.mirror?.field, address);
}

function ownMarks(pass: PassScope, { credential, declaration, declared }: WantedSlot): Promise<ListedMark[]> {
  return pass.context.once(`marks ${credential} ${declared}`, () => listMarks(pass, credential, declaration.source));
}

function driftOf({ context }: PassScope, slot: WantedSlot): Promise<string | undefined> {
  const support = isMinter(slot.source) ? slot.source.support : undefined;
  return context.once(`drift ${slot.credential} ${slot.declared}`, async () =>
    // A missing right makes the slot fail, and must not let the value in force expire.
    support?.drift(context, slot).catch((error: unknown) => {
      if (isRefused(error, 403)) return reasonOf(error);
      throw error;
    }),
  );
}

/** The source's side of the slot. It is read before the mirror, so that no mark is newer than what we know of it. */
export async function observeSource(pass: PassReader, slot: WantedSlot): Promise<SlotView> {
  const { credential } = slot;
  const stored = pass.state.slots.get(credential);
  await Promise.allSettled([ownMarks(pass, slot), driftOf(pass, slot)]);
  const own = await ownMarks(pass, slot);
  const record = withDeclaration(stored ?? newSlotRecord(slot.mirror, pass.now(), own), slot, pass.now());
  // A place that the slot has left may be out of reach by now, which must not stop it from working in the new one.
  const former = await Promise.allSettled(record.origins.slice(1).map((origin) => listMarks(pass, credential, origin)));
  const marks = [...former.flatMap((result) => (result.status === 'fulfilled' ? result.value : [])), ...own];
  return {
    slot,
    record,
    requests: pass.agenda.of(credential),
    head: undefined,
    mirror: 'missing',
    fingerprint: fingerprintOf(pass, slot),
    marks: [...new Map(marks.map((mark) => [mark.handle.uid ?? mark.handle.id, mark])).values()],
    partlyListed: former.some(({ status }) => status === 'rejected'),
    bundleAt: pass.state.record?.bundle?.at,
    resignAt: resigningTime(pass, slot, record),
    drift: await driftOf(pass, slot),
  };
}

function mayTakeOver(pass: PassScope, slot: WantedSlot, head: SecretHead): boolean {
  const holder = holderOf(head, pass.deps.deployment);
  if (holder && !maySucceed(pass.settings, slot.credential, holder.credential)) return false;
  if (holder) return !namesMirror(pass.deps, pass.inventory, holder, head.name);
  if (head.tags[MARK.owner] !== undefined) return false;
  return slot.declaration.mirror?.import === true || (head.currentVersion === undefined && !head.deleted);
}

/** A new record finds a value in its mirror. Unless a lost table explains that, a stale read may hide its removal. */
function mayBeRemoved({ inventory }: PassScope, { record }: SlotView, head: SecretHead): boolean {
  const isNew = !record.current && !record.intent && record.restoredAt === undefined;
  const publishedAt = parseVersionId(head.currentVersion)?.number ?? -Infinity;
  return record.mayBeDeleted ?? (isNew && publishedAt > (inventory.membership.foundNewAt ?? 0));
}

function mirrorState(pass: PassScope, view: SlotView, head: SecretHead | undefined): MirrorState {
  const { slot, record } = view;
  const { current } = record;
  const renamed = current !== undefined && nameInArn(current.arn) !== slot.mirror;
  const mayLag = current !== undefined && !renamed && pass.now() < current.seenAt + pass.settings.settle;
  // A stale read may show nothing, or a destroyed secret of the same name.
  if (mayLag && head?.arn !== current.arn) return 'lagging';
  // A login's secret is made once, and this pass has just logged in with it.
  if (!head) return slot.credential === ACCESS_CREDENTIAL ? 'lagging' : 'missing';

  const ours = isMirrorOf(head, pass.deps.deployment, slot);
  // Safeguard: a mirror without our owner is left alone.
  if (!ours && !mayTakeOver(pass, slot, head)) return 'foreign';
  if (head.deleted || (ours && slot.credential !== ACCESS_CREDENTIAL && mayBeRemoved(pass, view, head)))
    return 'deleted';
  const version = parseVersionId(head.currentVersion);
  const same = current?.arn === head.arn;
  if (same && head.currentVersion === versionIdOf(current)) return 'inForce';
  if (mayLag && (!ours || !head.currentVersion || (version && version.number < current.number))) return 'lagging';
  if (!ours) return 'unclaimed';
  return !version || (same && version.number < current.number) ? 'overwritten' : 'inForce';
}

/** The former cluster whose last publication this is, if that landed unseen as the name moved. */
function formerBehind(record: SlotRecord, { number, generation }: Version): string | undefined {
  const isOwn = liveGenerations(record, 0).some((value) => value.generation === generation);
  return number === record.contested && !isOwn ? record.current?.former : undefined;
}

/** A publication that the record does not know: the table was lost, or the mirror was handed to this slot. */
async function learn(pass: PassScope, view: SlotView, arn: string, version: Version): Promise<SlotView> {
  const value = await pass.deps.secrets.read(arn, versionIdOf(version));
  if (!value) throw new Pending(NOT_YET_READABLE);
  const text = Buffer.from(value.bytes).toString();
  const whole = jsonAs(wholeMirrorSchema, text);
  const stated = whole?.generation === version.generation ? whole : undefined;
  const { source, declaration } = view.slot;
  // The mirror does not say which field it keeps, and that may have changed along with the table.
  const likeliest = declaration.mirror?.field ?? (isMinter(source) ? source.secretFields[0] : undefined) ?? 'value';
  const field = stated ? undefined : likeliest;
  const mark = view.marks.find(({ generation }) => generation === version.generation);
  const issuer = issuerOf(view, version.generation);
  const verdict = await issuer?.source.verify(pass.context, issuer.ref, decodeMirror(text, field));
  const rejected = verdict?.accepted === false ? verdict.reason : undefined;
  // A mirror that is restored brings back the value that its removal revoked.
  const revoked =
    !issuer && isMinter(source) && !letsIn(await source.verify(pass.context, view.slot, decodeMirror(text, field)));
  const record = revoked ? withRefused(view.record, version.generation) : view.record;
  const granted = verdict?.accepted ? verdict : undefined;
  const seen = {
    ...version,
    field,
    issuedAt: mark?.issuedAt ?? pass.now(),
    expiresAt: stated?.expiresAt ? Date.parse(stated.expiresAt) : (granted?.expiresAt ?? mark?.expiresBy),
    jti: granted?.jti,
    signedBy: granted?.signedBy,
    fingerprint: mark?.fingerprint,
  };
  const learnt = withPublication({ ...view, record, rejected }, arn, seen, pass.now());
  const [former, { current }] = [formerBehind(record, version), learnt.record];
  return current && former !== undefined ? withRecord(learnt, { current: { ...current, former } }) : learnt;
}

function withPauseFrom(record: SlotRecord, head: SecretHead): SlotRecord {
  const paused = slotRecordSchema.shape.paused.safeParse(head.tags[MARK.paused]).data;
  return paused && !record.current && !record.resumed ? { ...record, paused: record.paused ?? paused } : record;
}

/** Adds the mirror's side to the source's. */
export async function observeMirror(
  pass: PassScope,
  source: SlotView,
  head: SecretHead | undefined,
): Promise<SlotView> {
  const mirror = mirrorState(pass, source, head);
  if (!head) return { ...source, mirror };
  // The name is taken, so the creation that an intent announced can never succeed.
  const open = mirror === 'foreign' && !source.record.current ? { ...source.record, intent: undefined } : source.record;
  const record = isMirrorOf(head, pass.deps.deployment, source.slot) ? withPauseFrom(open, head) : open;
  const view = { ...source, head, mirror, record };
  const version = parseVersionId(head.currentVersion);
  const { current, intent } = record;
  if (mirror !== 'inForce' || !version) return view;
  if (current?.arn === head.arn && versionIdOf(current) === head.currentVersion) return view;
  if (intent && versionIdOf(intent) === head.currentVersion) return withPublication(view, head.arn, intent, pass.now());
  return learn(pass, view, head.arn, version);
}

async function currentValue(pass: PassScope, current: NonNullable<SlotRecord['current']>): Promise<Fields> {
  const fields = await readPublication(pass.deps.secrets, current.arn, current);
  if (!fields) throw new Pending(NOT_YET_READABLE);
  return fields;
}

function verdictOn(
  pass: PassScope,
  { source, ref }: { source: Minter; ref: SlotRef },
  current: NonNullable<SlotRecord['current']>,
): Promise<Verdict> {
  return pass.context.once(`verdict ${current.arn} ${versionIdOf(current)} ${digest(ref.spec)}`, async () =>
    source.verify(pass.context, ref, await currentValue(pass, current)),
  );
}

/** Starts the reads of a slot's source that looking at it will need. */
export async function readSlotAhead(pass: PassReader, slot: WantedSlot): Promise<void> {
  const { current, paused } = pass.state.slots.get(slot.credential) ?? {};
  const tryValue = async (): Promise<unknown> => {
    const mark = (await ownMarks(pass, slot)).find(({ generation }) => generation === current?.generation);
    return current && mark && !paused && pass.agenda.sweeping && verdictOn(pass, mark, current);
  };
  await Promise.allSettled([tryValue(), driftOf(pass, slot)]);
}

// Safeguard: a read source is read twice.
async function observeReading(pass: PassScope, unread: SlotView, source: Reader): Promise<SlotView> {
  const { current } = unread.record;
  const reading = await source.read(pass.context, unread.slot);
  const view = { ...unread, sourceType: reading.type };
  if (view.mirror === 'inForce' && current) {
    const { revision, expiresAt } = reading;
    const unchanged = (): SlotView =>
      withRecord(view, { current: { ...current, revision, expiresAt, certificate: validityOf(reading.fields) } });
    if (current.revision === revision && current.expiresAt === expiresAt) return unchanged();
    const { field } = current;
    const kept = field === undefined ? reading.fields : { [field]: reading.fields[field] ?? '' };
    // A mirror that keeps one field states no expiry, so a new one needs no new version.
    const sameExpiry = field !== undefined || reading.expiresAt === current.expiresAt;
    if (sameExpiry && sameFields(kept, await currentValue(pass, current))) return unchanged();
  }
  // One read may be stale, and publishing it would take every consumer back to an earlier value.
  const second = await source.read(pass.context, view.slot);
  if (!sameFields(reading.fields, second.fields)) throw new Pending('waiting for the source to stop changing');
  return { ...view, changed: second };
}

/** The successor of a value that its source has lost may be long in coming, and deliveries must not be `ready` meanwhile. */
async function observeUnlisted(
  pass: PassScope,
  view: SlotView,
  current: NonNullable<SlotRecord['current']>,
): Promise<SlotView> {
  const { record, slot } = view;
  if (current.former !== undefined || record.refused?.includes(current.generation)) return view;
  const accepted = await isAccepted(pass, slot.credential, record, current).catch(() => undefined);
  const refused = accepted === false && (current.expiresAt ?? Infinity) > pass.now();
  return refused ? { ...view, record: withRefused(record, current.generation) } : view;
}

/** A value that was learnt while its mark was out of sight has no lifetime on record, and would never be renewed. */
function withLifetime(view: SlotView): SlotView {
  const { current } = view.record;
  const mark = view.marks.find(({ generation }) => generation === current?.generation);
  if (!current || current.fingerprint !== undefined || !mark?.fingerprint) return view;
  const { issuedAt, fingerprint, expiresBy } = mark;
  return withRecord(view, {
    current: { ...current, issuedAt, fingerprint, expiresAt: current.expiresAt ?? expiresBy },
  });
}

/** Reads a read source. For a minted one, only the sweep tries the value in force, or the first look after one that could not. */
export async function observeValue(pass: PassScope, mirrored: SlotView): Promise<SlotView> {
  const view = withLifetime(mirrored);
  const { source } = view.slot;
  const { current, paused, untried } = view.record;
  if (!isMinter(source)) return paused ? view : observeReading(pass, view, source);
  if (!current || paused === 'revoked') return view;
  const issuer = issuerOf(view, current.generation);
  if (!issuer) return observeUnlisted(pass, view, current);
  const isSweep = view.requests.some(({ action }) => action === 'sweep');
  // Safeguard: only the sweep reads a mirror.
  if (untried !== current.generation && !isSweep) return view;
  const owing = { ...view, record: withUntried(view.record) };
  if (paused || view.mirror !== 'inForce') return owing;
  const trial = verdictOn(pass, issuer, current);
  // Between sweeps, a value that cannot be tried must not hold up its own renewal.
  const verdict = await (isSweep ? trial : trial.catch(() => undefined));
  if (!verdict) return owing;
  // Safeguard: the sweep replaces a value that is rejected.
  return verdict.accepted ? withRecord(view, { untried: undefined }) : { ...owing, rejected: verdict.reason };
}
