import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { teamFor } from '../../model/teams.ts';
import { canRevoke, isMinter } from '../../ports/source.ts';
import {
  earliest,
  isBackingOff,
  newSinceAfter,
  progressAfter,
  tryStep,
  waitOutDoubt,
  type Attempt,
} from '../pass/progress.ts';
import type { PassReader, PassScope, PassWriter } from '../pass/roles.ts';
import { NOT_OURS_TO_REVOKE } from '../requests/owed.ts';
import type { Request, SlotRecord } from '../store/records.ts';
import { isHalted, isNewSlot, newSlotRecord, withUntried } from '../store/slot-record.ts';
import { versionIdOf } from '../store/version.ts';
import { selectorsOf } from '../wanted/doubts.ts';
import { type WantedSlot } from '../wanted/slots.ts';
import { actOnSlots } from './act.ts';
import { withoutBorrowing } from './borrowed-rights.ts';
import { decideRevocations } from './decide-revocations.ts';
import { decideSlot, hasEnded, heldBack } from './decide.ts';
import { momentOf, noteLanded, type SlotJob } from './job.ts';
import { listMirrors, observeMirror, observeSource, observeValue } from './observe.ts';
import { wakeTargets } from './publish.ts';
import { renewalTime } from './renewal.ts';
import { revokeEarlier } from './revoke.ts';
import { resigningTime } from './signing-key.ts';
import type { SlotView } from './view.ts';

/** With more slots than this to look at, a listing is cheaper than a call for each. */
const WORTH_A_LISTING = 25;

/** When a slot's value next needs a pass. */
export function nextRenewalAt({ renewAt, paused, failure, waiting }: SlotRecord): number | undefined {
  return paused || failure || waiting ? undefined : renewAt;
}

export function isSlotDue(pass: PassReader, { credential, declared }: WantedSlot): boolean {
  const record = pass.state.slots.get(credential);
  const requests = pass.agenda.of(credential);
  if (!record || requests.some(({ tried }) => !tried)) return true;
  if (isBackingOff(record, declared, pass.now())) return false;
  if (pass.resync || record.declared !== declared || record.failure || record.heldBy || requests.length > 0)
    return true;
  return (earliest([record.pendingAt, nextRenewalAt(record)]) ?? Infinity) <= pass.now();
}

function isIdle(pass: PassScope, view: SlotView): boolean {
  const { now, onceMoved, expired } = decideRevocations(view, momentOf(pass));
  return (
    decideSlot(view, momentOf(pass)).length +
      now.length +
      onceMoved.length +
      expired.length +
      view.record.condemned.length ===
    0
  );
}

/** The view if the listing says all that we need: nothing has changed and nothing is due, or the slot is brand new. */
async function observeByListing(pass: PassReader, source: SlotView, batch: boolean): Promise<SlotView | undefined> {
  const { slot, record, marks } = source;
  const head = (await listMirrors(pass)).get(slot.mirror);
  if (!head) {
    // If the name is taken after all, creating it fails, and the next pass looks properly.
    const unheardOf = !pass.state.slots.get(slot.credential) && marks.length === 0 && canRevoke(slot.source);
    const { name, import: takenOver } = slot.declaration.mirror ?? {};
    return batch && unheardOf && name === undefined && !takenOver ? source : undefined;
  }
  if (record.intent || record.current?.arn !== head.arn || versionIdOf(record.current) !== head.currentVersion)
    return undefined;
  const view = await observeMirror(pass, source, head);
  return isIdle(pass, view) ? view : undefined;
}

/** Looks at a slot and decides. It writes nothing. `batch`: many slots are looked at together. */
export async function examineSlot(
  pass: PassReader,
  slot: WantedSlot,
  batch: boolean,
): Promise<Omit<SlotJob, 'attempt'>> {
  const source = await observeSource(pass, slot);
  const listed = pass.resync || batch ? await observeByListing(pass, source, batch) : undefined;
  const mirrored = listed ?? (await observeMirror(pass, source, await pass.deps.secrets.describe(slot.mirror)));
  const view = await observeValue(pass, mirrored);
  return { view, steps: withoutBorrowing(pass, slot, decideSlot(view, momentOf(pass))) };
}

function saveOutcome(pass: PassWriter, slot: WantedSlot, record: SlotRecord, attempt: Attempt): void {
  const { credential, declaration, declared, source } = slot;
  const now = pass.now();
  const renewal = earliest([
    record.current && isMinter(source) ? renewalTime(declaration, record.current, pass.settings, now) : undefined,
    resigningTime(pass, slot, record),
  ]);
  const unfinished = record.intent && !isHalted(record) ? record.intent.at + pass.settings.settle : undefined;
  const ahead = [unfinished, declaration.endsAt].filter((time) => time !== undefined && time > now);
  const progress = progressAfter(
    pass,
    record,
    { ...attempt, nextAt: earliest([attempt.nextAt, ...ahead]) },
    { credential },
  );
  // Trouble with something else, such as a reader's policy, must not make the renewal or the end late.
  for (const time of [renewal, declaration.endsAt]) {
    if (progress.failure && time !== undefined && time > now)
      progress.failure.retryAt = Math.min(progress.failure.retryAt, time);
  }
  const tagKeys = Object.keys(declaration.mirror?.tags ?? {});
  const kept = attempt.failed || attempt.waiting ? [...new Set([...(record.tagKeys ?? []), ...tagKeys])] : tagKeys;
  const ended = declaration.endsAt !== undefined && now >= declaration.endsAt;
  pass.state.slots.set(credential, {
    ...record,
    ...progress,
    newSince: newSinceAfter(record, record.current !== undefined && !progress.failure && !progress.waiting, now),
    declared,
    selectedBy: selectorsOf(pass.inventory, 'credentials', credential),
    team: teamFor(pass.settings, credential)?.name,
    renewAt: ended ? undefined : renewal,
    tagKeys: kept.length > 0 ? kept : undefined,
  });
}

/** Why a rotation cannot be done, however long it is waited for. */
function whyNoRotation(view: SlotView, { revokeNow }: Request, now: number): string | undefined {
  // Safeguard: a read source is not ours to revoke.
  if (revokeNow && !isMinter(view.slot.source)) return NOT_OURS_TO_REVOKE;
  if (view.record.paused) return 'the slot is paused. Run `tokenwheel resume` first.';
  return hasEnded(view, now) ? 'the credential has ended.' : heldBack(view, now);
}

/** Requests that no publication will answer. */
function answerTheRest(pass: PassWriter, view: SlotView): void {
  const { slot, record } = view;
  for (const request of pass.agenda.of(slot.credential)) {
    if (request.action === 'rollback' && request.generation === record.current?.generation)
      pass.agenda.serve(request, slot.credential);
    if (request.action !== 'rotate') continue;
    // Whoever was told that it would be finished later is no longer there to hear a refusal, so it waits for `resume`.
    if (request.revokeNow && request.tried && record.paused === 'paused' && isMinter(slot.source)) continue;
    const refusal = whyNoRotation(view, request, pass.now());
    if (refusal !== undefined) pass.agenda.refuse(request, slot.credential, refusal);
    else if (!isMinter(slot.source) && !view.changed) pass.agenda.serve(request, slot.credential);
  }
}

/** First half: every slot that is due gets a working value in force, but those that are `barred`, each with its reason. */
export async function renewSlots(
  pass: PassWriter,
  slots: readonly WantedSlot[],
  barred: ReadonlyMap<string, string> = new Map(),
): Promise<SlotJob[]> {
  const due = slots.filter((slot) => isSlotDue(pass, slot));
  const jobs: SlotJob[] = [];
  await pass.each(due, async (slot) => {
    if (!pass.hasTime()) return;
    const attempt: Attempt = {};
    const examine = async (): Promise<void> => {
      const { view, steps } = await examineSlot(pass, slot, due.length > WORTH_A_LISTING);
      const reason = barred.get(slot.credential);
      jobs.push({
        view: noteLanded(pass, view),
        steps: reason === undefined ? steps : [{ do: 'fail', reason }],
        attempt,
      });
    };
    if (await tryStep(pass, attempt, examine)) return;
    if (attempt.failed) pass.agenda.serveLooks(slot.credential);
    const record = pass.state.slots.get(slot.credential) ?? newSlotRecord(slot.mirror, pass.now());
    saveOutcome(pass, slot, pass.agenda.sweeping ? withUntried(record) : record, attempt);
  });
  const announced = new Map(jobs.map((job) => [job, pass.state.slots.get(job.view.slot.credential)?.current?.seenAt]));
  await actOnSlots(pass, jobs);
  for (const job of jobs) {
    const { view } = job;
    // A first value may have been recorded by a pass that did not live to tell of it.
    const isFirst = view.record.current !== undefined && isNewSlot(view.record);
    if (view.published || isFirst || view.record.current?.seenAt !== announced.get(job)) wakeTargets(pass, view);
    pass.state.slots.set(view.slot.credential, view.record);
  }
  return jobs;
}

/** Second half, once this cluster's own deliveries have moved: earlier generations go, and the outcome is recorded. */
export async function finishSlots(pass: PassWriter, jobs: readonly SlotJob[]): Promise<void> {
  // A worker whose own promotion is in doubt knows nothing: its open intent stops every automatic revocation.
  await revokeEarlier(pass, jobs);
  for (const { view, attempt } of jobs) {
    if (!pass.cutShort || !attempt.waiting) pass.agenda.serveLooks(view.slot.credential);
    answerTheRest(pass, view);
    waitOutDoubt(pass, view.record, attempt);
    saveOutcome(pass, view.slot, view.record, attempt);
  }
}

export function isAccess({ credential }: WantedSlot): boolean {
  return credential === ACCESS_CREDENTIAL;
}
