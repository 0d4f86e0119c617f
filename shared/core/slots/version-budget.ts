import { VERSIONS_A_DAY } from '../../model/aws/secrets.ts';
import { DAY } from '../../model/duration.ts';
import type { SlotDeclaration } from '../../model/slot.ts';
import { isMinter } from '../../ports/source.ts';
import { revokes } from '../store/requests.ts';
import { renewalTime } from './renewal.ts';
import type { Moment, SlotView } from './view.ts';

// A mirror takes only so many versions in a day. Renewals have their share, and some are kept for people. The rest are
// spare: half can be spent at once, and they come back evenly over a day, so that no day sees more than all of them.

/** For `rotate` and `rollback` from a person, once the spare ones are spent. */
const FOR_ORDERS = 5;
/** For revocations, which never wait, and for versions that were staged and never put on record. */
const FOR_EMERGENCIES = 5;
/** Even where renewals alone fill the day, a dead value has to be replaced. */
const LEAST_SPARE = 10;

function renewalOf(
  { slot, record: { current } }: SlotView,
  { settings, now }: Moment,
  but?: Partial<SlotDeclaration>,
): number {
  if (!current || !isMinter(slot.source)) return Infinity;
  return renewalTime({ ...slot.declaration, ...but }, current, settings, now) ?? Infinity;
}

/** How long a spare version takes to come back. Undefined if a publication now is free: a renewal, or a new mirror's first. */
function costOf(view: SlotView, moment: Moment): number | undefined {
  const [{ current }, { head }] = [view.record, view];
  if (!current || !head || moment.now >= renewalOf(view, moment)) return undefined;
  // A window only ever makes renewals rarer.
  const renewals = Math.ceil(DAY / Math.max(renewalOf(view, moment, { window: undefined }) - current.issuedAt, 1));
  const spare = Math.max(VERSIONS_A_DAY - FOR_ORDERS - FOR_EMERGENCIES - renewals, LEAST_SPARE);
  return Math.ceil(DAY / (spare / 2));
}

/** The record's `spentUntil` after a publication. A day after the last, no version counts any more. */
export function spentAfterPublishing(view: SlotView, moment: Moment): number | undefined {
  const [{ spentUntil }, { now }, cost] = [view.record, moment, costOf(view, moment)];
  return cost === undefined ? spentUntil : Math.min(Math.max(spentUntil ?? now, now) + cost, now + 2 * DAY - cost);
}

/** When the mirror will next take a publication. Undefined: now. */
export function nextRoomAt(view: SlotView, moment: Moment): number | undefined {
  const { spentUntil, minting } = view.record;
  if (spentUntil === undefined || minting || view.requests.some(revokes)) return undefined;
  const cost = costOf(view, moment);
  if (cost === undefined) return undefined;
  const ordered = view.requests.some(({ action, urgent, force }) => action === 'rollback' || (urgent ?? force));
  const roomAt = spentUntil + cost * (ordered ? 1 - FOR_ORDERS : 1) - DAY;
  return moment.now >= roomAt ? undefined : Math.min(roomAt, renewalOf(view, moment));
}
