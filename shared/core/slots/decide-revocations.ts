import { formatDuration } from '../../model/duration.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { isMinter } from '../../ports/source.ts';
import { earliest } from '../pass/progress.ts';
import type { Revocation } from '../store/records.ts';
import { liveGenerations, markForRevocation } from '../store/slot-record.ts';
import { hasEnded } from './decide.ts';
import type { ListedMark, Moment, SlotView } from './view.ts';

export interface Revocations {
  /** To go now, whatever the deliveries hold. */
  now: Revocation[];
  /** To go now if every delivery has a receipt for the current publication. */
  onceMoved: { revocation: Revocation; ripeAt: number }[];
  /** Marks of values that have expired: deleting them revokes nothing. */
  expired: ListedMark[];
  /** When the next one will be ripe. */
  nextAt?: number | undefined;
}

type Why = Pick<Revocation, 'actor' | 'reason' | 'at'>;

/** Whether the mirror is known to stay as the record has it: no stalled worker can still promote. */
export function isMirrorStable({ record, mirror }: SlotView): boolean {
  // Safeguard: an open intent stops revocation.
  return !record.intent && (record.current ? mirror === 'inForce' : mirror !== 'deleted' && mirror !== 'lagging');
}

/** What someone has explicitly ordered. It skips `settle`, `overlap` and receipts, and is confirmed. */
function ordered(view: SlotView, now: number): Revocation[] {
  const { record, marks, requests } = view;
  const listed = marks.map(({ generation }) => generation);
  const all = (generations: string[], why: Why): Revocation[] =>
    [...new Set(generations)].map((generation) => markForRevocation(record, generation, why, why.at ?? now, true));

  if (record.paused === 'revoked' || hasEnded(view, now)) {
    const reason = record.paused === 'revoked' ? 'the slot is revoked' : 'the credential has ended';
    // Also those that the list leaves out, since it may be short.
    const known = (isMinter(view.slot.source) ? liveGenerations(record, now) : []).map(({ generation }) => generation);
    return all([...listed, ...known], record.purge ?? { actor: SCHEDULE_ACTOR, reason });
  }
  if (!isMirrorStable(view)) return [];
  const replaced = record.replaced.filter(({ revision }) => revision === undefined);
  const earlier = [...listed, ...replaced.map(({ generation }) => generation)].filter(
    (generation) => generation !== record.current?.generation,
  );
  if (record.purge) return all(earlier, record.purge);
  return requests
    .filter(({ action, generation }) => action === 'revokeGeneration' && earlier.includes(generation ?? ''))
    .flatMap((request) => all([request.generation ?? ''], request));
}

/** When a mark may be revoked without being asked, and whether consumers may hold it. Undefined: not as things stand. */
function ripeness(
  view: SlotView,
  mark: ListedMark,
  { settings }: Moment,
): { at: number; published: boolean } | undefined {
  const { record, slot } = view;
  // Safeguard: revocation waits for settle.
  const earliestSafe = Math.max(mark.issuedAt, record.current?.seenAt ?? 0) + settings.settle;
  const replaced = record.replaced.find(({ generation }) => generation === mark.generation);
  // Safeguard: marks older than the record count as published.
  if (!replaced && mark.issuedAt >= record.inherited.before) return { at: earliestSafe, published: false };
  // `clusters add` mints with no fingerprint, and nobody but tokenwheel holds what it minted.
  if (!replaced && slot.credential === ACCESS_CREDENTIAL && !mark.fingerprint)
    return { at: earliestSafe, published: false };
  // Only tokenwheel holds its own access, and no frozen worker can still promote one that is older than the current.
  const overtaken = slot.credential === ACCESS_CREDENTIAL && mark.issuedAt < (record.current?.issuedAt ?? 0);
  const taken = overtaken ? record.current?.seenAt : undefined;
  const replacedAt = replaced?.replacedAt ?? record.inherited.replacedAt ?? taken;
  // A value that never expires has to be revoked some time.
  const overlap = slot.declaration.overlap ?? (mark.expiresBy === undefined ? 0 : undefined);
  if (replacedAt === undefined || overlap === undefined || !record.current) return undefined;
  // Safeguard: revocation waits for overlap.
  return { at: Math.max(earliestSafe, replacedAt + overlap), published: true };
}

function hasExpired({ record }: SlotView, mark: ListedMark, { now, settings }: Moment): boolean {
  const granted = record.replaced.find(({ generation }) => generation === mark.generation)?.expiresAt;
  // `settle` covers a source whose clock is behind ours.
  return (granted ?? mark.expiresBy ?? Infinity) + settings.settle <= now;
}

const RESTORED = { actor: SCHEDULE_ACTOR, reason: 'it had been revoked, and a restore brought it back' };

function isRestored({ record: { revoked = [], replaced } }: SlotView, { generation }: ListedMark): boolean {
  const isIt = (entry: { generation: string }): boolean => entry.generation === generation;
  return revoked.some(isIt) && !replaced.some(isIt);
}

/** Which generations go. Pure. The one in force is never among them unless the slot itself is revoked. */
export function decideRevocations(view: SlotView, moment: Moment): Revocations {
  const { record, marks, requests, slot } = view;
  const marked = new Set(record.condemned.map(({ generation }) => generation));
  const confirming = new Set(record.condemned.filter(({ confirm }) => confirm).map(({ generation }) => generation));
  const result: Revocations = {
    now: ordered(view, moment.now).filter(({ generation }) => !confirming.has(generation)),
    onceMoved: [],
    expired: [],
  };
  const spoken = new Set([...marked, ...result.now.map(({ generation }) => generation)]);
  // Safeguard: an open intent stops revocation.
  const inUse = [record.current, record.intent, record.minting].map((entry) => entry?.generation);
  const sweeping = requests.some(({ action }) => action === 'sweep');

  for (const mark of marks.filter(({ generation }) => !spoken.has(generation) && !inUse.includes(generation))) {
    if (hasExpired(view, mark, moment)) {
      if (sweeping) result.expired.push(mark);
      continue;
    }
    // Safeguard: what a restore brings back is revoked again.
    if (isRestored(view, mark)) {
      result.now.push(markForRevocation(record, mark.generation, RESTORED, moment.now, true));
      continue;
    }
    const ripe = isMirrorStable(view) ? ripeness(view, mark, moment) : undefined;
    if (!ripe || (ripe.published && record.paused)) continue;
    if (moment.now < ripe.at) {
      result.nextAt = earliest([result.nextAt, ripe.at]);
      continue;
    }
    const reason = ripe.published
      ? `it was replaced, and the overlap (${formatDuration(slot.declaration.overlap ?? 0)}) has passed`
      : 'it was never published';
    const revocation = markForRevocation(record, mark.generation, { actor: SCHEDULE_ACTOR, reason }, moment.now);
    if (ripe.published) result.onceMoved.push({ revocation, ripeAt: ripe.at });
    else result.now.push(revocation);
  }
  return result;
}
