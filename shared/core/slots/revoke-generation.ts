import { digest } from '../../lib/hash.ts';
import { timestamp } from '../../model/duration.ts';
import { NoWayIn, reasonOf } from '../../model/errors.ts';
import type { Fields } from '../../model/fields.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { sourceOf } from '../../ports/integration.ts';
import { canRevoke, isMinter, letsIn, SOURCE_CACHE, type Minter, type SlotRef } from '../../ports/source.ts';
import { ABANDON_AFTER } from '../pass/reachability.ts';
import type { PassActor, PassScope } from '../pass/roles.ts';
import type { Revocation, SlotRecord } from '../store/records.ts';
import { withDeleted, withoutGeneration, withRefused, withRevocations, type Known } from '../store/slot-record.ts';
import { readPublication } from './mirror.ts';
import { noteConfirmed } from './refusal.ts';
import type { ListedMark } from './view.ts';
export const AWAITING_REFUSAL = 'waiting for the source to refuse what was revoked';

/** A slot, with the marks that its sources list. */
export interface Listing {
  credential: string;
  marks: readonly ListedMark[];
  /** Some origin could not be listed. */
  partlyListed: boolean;
}

interface Place {
  source: Minter;
  ref: SlotRef;
}

function idOf({ source, ref }: Place): string {
  return digest([source.kind, ref.spec]);
}

/** Where a generation may have been minted: where its mark was deleted, or else every origin. */
function placesOf(
  pass: PassScope,
  credential: string,
  { origins }: SlotRecord,
  { deleted }: Partial<Revocation>,
): Place[] {
  const all = origins.flatMap(({ kind, spec }) => {
    const source = sourceOf(pass.deps.kinds, kind);
    return isMinter(source) ? [{ source, ref: { credential, spec: source.schema.parse(spec) } }] : [];
  });
  const its = all.filter((place) => idOf(place) === deleted?.origin);
  return its.length > 0 ? its : all;
}

/** A generation's marks, asked for by name. */
export async function findMarks(
  pass: PassScope,
  credential: string,
  record: SlotRecord,
  known: Known,
): Promise<ListedMark[]> {
  for (const { source, ref } of placesOf(pass, credential, record, known)) {
    if (!canRevoke(source)) continue;
    const mark = await source.find?.(pass.context, ref, known);
    if (mark) return [{ ...mark, source, ref }];
  }
  return [];
}

async function valueOf(
  pass: PassScope,
  record: SlotRecord,
  { generation, number, field }: Known,
): Promise<Fields | undefined> {
  if (number === undefined) return undefined;
  for (const mirror of [record.mirror, ...(record.retired ?? []).map(({ name }) => name)]) {
    const fields = await readPublication(pass.deps.secrets, mirror, { generation, number, field });
    if (fields) return fields;
  }
  return undefined;
}

/** Tries the value itself. Undefined if no mirror holds it any more. */
export async function isAccepted(
  pass: PassScope,
  credential: string,
  record: SlotRecord,
  known: Known,
): Promise<boolean | undefined> {
  const fields = await valueOf(pass, record, known);
  if (!fields) return undefined;
  for (const { source, ref } of placesOf(pass, credential, record, known))
    if (letsIn(await source.verify(pass.context, ref, fields))) return true;
  return false;
}

/** Says in history that these values are no longer followed, though they may work. */
export function giveUp(
  pass: PassActor,
  credential: string,
  values: readonly Known[],
  event: { action: 'abandoned' | 'kept'; actor: string; reason: string },
): void {
  // Safeguard: history says which values were given up.
  for (const { generation, jti } of values) pass.note({ ...event, credential, generation, jti });
}

async function deleteMarks(
  pass: PassActor,
  listing: Listing,
  record: SlotRecord,
  marked: Revocation,
): Promise<ListedMark[]> {
  const { credential } = listing;
  const { generation, jti, actor, reason, deleted } = marked;
  const listed = listing.marks.filter((mark) => mark.generation === generation);
  // A list may be short, so absence from it proves nothing.
  const marks = listed.length > 0 ? listed : await findMarks(pass, credential, record, marked);
  for (const mark of marks) await mark.source.revoke(pass.context, mark.ref, mark);
  if (marks.length > 0 && !deleted) pass.note({ action: 'revoked', credential, generation, jti, actor, reason });
  if (marks.length === 0 && !deleted && listing.partlyListed)
    throw new Error(`generation ${generation} cannot be revoked: its former source cannot be listed`);
  return marks;
}

export function livesUntilExpiry({ expiresAt }: { expiresAt?: number | undefined }): string {
  return `its source cannot revoke it, so it works until it expires${expiresAt === undefined ? '' : ` at ${timestamp(expiresAt)}`}`;
}

async function revokeAndConfirm(
  pass: PassActor,
  listing: Listing,
  before: SlotRecord,
  marked: Revocation,
): Promise<SlotRecord> {
  const { generation } = marked;
  const [mark] = await deleteMarks(pass, listing, before, marked);
  const record = withDeleted(before, marked, pass.now());
  if (!marked.confirm) return withoutGeneration(record, generation);
  const deleted = marked.deleted ?? (mark && { at: pass.now(), origin: idOf(mark) });
  const next = { ...marked, deleted, stranded: undefined };
  // With no value to try, it takes the source's word that the mark is gone, and time for its cache to let go.
  const mayWork = mark !== undefined || (deleted !== undefined && pass.now() < deleted.at + SOURCE_CACHE);
  const lasting = !mark && placesOf(pass, listing.credential, record, next).some(({ source }) => !canRevoke(source));
  // It has been tried, and there is nothing left to do but let it expire.
  if (lasting && marked.stranded === livesUntilExpiry(marked)) return record;
  const { credential } = listing;
  const tried = await isAccepted(pass, credential, record, next).catch((error: unknown) => {
    // No answer changes nothing for such a value, and must not hide that it cannot be revoked.
    if (lasting && !pass.signal.aborted) return undefined;
    throw error;
  });
  if (!(tried ?? (mayWork || lasting))) {
    noteConfirmed(pass, credential, marked, tried !== undefined);
    return withRefused(record, generation);
  }
  if (!lasting) return withRevocations(record, [next]);
  const stranded = livesUntilExpiry(marked);
  const { jti, actor, reason } = marked;
  pass.note({ action: 'irrevocable', credential, generation, jti, actor, reason: `${reason}, but ${stranded}` });
  return withRevocations(record, [{ ...next, stranded }]);
}

/** Gives the record, in which the generation stays marked for revocation for as long as it may still work. */
export async function revokeGeneration(
  pass: PassActor,
  listing: Listing,
  record: SlotRecord,
  marked: Revocation,
): Promise<SlotRecord> {
  const { generation, expiresAt = Infinity, at = pass.now() } = marked;
  const expired = expiresAt <= pass.now();
  if (expired && !listing.marks.some((mark) => mark.generation === generation))
    return withoutGeneration(record, generation);
  try {
    return await revokeAndConfirm(pass, listing, record, expired ? { ...marked, confirm: undefined } : marked);
  } catch (error) {
    if (!(error instanceof NoWayIn)) throw error;
    const stranded = reasonOf(error);
    if (pass.now() - at <= ABANDON_AFTER) return withRevocations(record, [{ ...marked, at, stranded }]);
    const reason = `there has been no way to its source for seven days: ${stranded}`;
    giveUp(pass, listing.credential, [marked], { action: 'abandoned', actor: SCHEDULE_ACTOR, reason });
    return withoutGeneration(record, generation);
  }
}
