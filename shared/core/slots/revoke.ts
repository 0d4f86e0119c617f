import pMap, { pMapSkip } from 'p-map';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { isLentTo } from '../../model/teams.ts';
import { stateIn } from '../pass/other-states.ts';
import { earliest, postpone, tryStep, WAIT_LIMIT } from '../pass/progress.ts';
import type { PassActor, PassReader, PassWriter } from '../pass/roles.ts';
import { loadReceipts } from '../store/receipts.ts';
import type { Receipt, Revocation, SlotKey } from '../store/records.ts';
import { mayBeInForce, withoutGeneration, withRevocations } from '../store/slot-record.ts';
import { parseVersionId } from '../store/version.ts';
import { targetsOf } from '../wanted/deliveries.ts';
import { decideRevocations, isMirrorStable, type Revocations } from './decide-revocations.ts';
import { hasEnded } from './decide.ts';
import { commitJobs, momentOf, type SlotJob } from './job.ts';
import { AWAITING_REFUSAL, revokeGeneration } from './revoke-generation.ts';
import { withRecord, type ListedMark, type SlotView } from './view.ts';

const MAX_HOLDERS_SHOWN = 5;

/** How long a team's delivery of someone else's credential may hold up a revocation: the time that a rollout is allowed. */
export const TEAM_GRACE = WAIT_LIMIT;

/** A receipt that is not on record says nothing: it is a late worker's, or its pass has yet to record the delivery. */
async function isOnRecord(pass: PassReader, slot: SlotKey, { cluster, delivery }: Receipt): Promise<boolean> {
  const state = await stateIn(pass, cluster);
  const { from, formerly = [] } = state.deliveries.get(delivery) ?? {};
  return [from, ...formerly].some((key) => key?.cluster === slot.cluster && key.credential === slot.credential);
}

interface Holder {
  /** As `status` shows it. */
  label: string;
  /** For a team's delivery of someone else's credential: since when its cluster has not been to blame. */
  ableSince?: number | undefined;
}

/** The deliveries that are not known to hold the slot's current publication. */
async function holdersOfEarlier(pass: PassReader, { slot, record: { current } }: SlotView): Promise<Holder[]> {
  const configured = targetsOf(pass.inventory, slot);
  const spreads = pass.inventory.config.deliveries.some(({ spec, picks }) => spec.from === slot.credential && picks);
  if (spreads && !pass.inventory.complete) return [{ label: 'clusters that have not been listed yet' }];
  const here = [...pass.wanted.deliveries.values()]
    .filter(({ from }) => from?.credential === slot.credential && from.cluster === slot.cluster)
    .map(({ name }) => ({ name, cluster: pass.name }));
  const receipts = await loadReceipts(pass.deps, slot);
  const label = ({ name, cluster }: Pick<Receipt, 'name' | 'cluster'>): string => `${name} in ${cluster}`;
  const isEarlier = ({ holds }: Receipt): boolean => holds?.arn !== current?.arn || holds?.number !== current?.number;
  const counted = await pMap(
    receipts,
    async (receipt) => (!isEarlier(receipt) || (await isOnRecord(pass, slot, receipt)) ? receipt : pMapSkip),
    { concurrency: 16 },
  );
  const behind = counted.filter(isEarlier);
  const received = new Set(counted.map(label));
  const silent = [...configured, ...here].filter((target) => !received.has(label(target)));
  const holderOf = async (target: Pick<Receipt, 'name' | 'cluster'>): Promise<Holder> => {
    if (!isLentTo(pass.settings, target.name, slot.credential)) return { label: label(target) };
    const { failure, backAt = 0 } = (await stateIn(pass, target.cluster)).record ?? {};
    return { label: label(target), ableSince: failure ? undefined : backAt };
  };
  // Safeguard: a delivery that is not heard from has not moved.
  return pMap([...behind, ...silent], holderOf, { concurrency: 16 });
}

export interface Clearance {
  /** The revocations that no delivery holds up. */
  cleared: Revocation[];
  /** The deliveries that hold up the others. */
  holders: string[];
  /** When the next is cleared by time alone. */
  nextAt?: number | undefined;
}

export async function clearanceOf(pass: PassReader, view: SlotView, { onceMoved }: Revocations): Promise<Clearance> {
  const holders = onceMoved.length > 0 ? await holdersOfEarlier(pass, view) : [];
  const ableSince = holders.reduce((latest, holder) => Math.max(latest, holder.ableSince ?? Infinity), 0);
  // Safeguard: revocation waits for receipts.
  const clearsAt = (ripeAt: number): number => (holders.length === 0 ? 0 : Math.max(ripeAt, ableSince) + TEAM_GRACE);
  const held = onceMoved.filter(({ ripeAt }) => clearsAt(ripeAt) > pass.now());
  return {
    cleared: onceMoved.filter((one) => !held.includes(one)).map(({ revocation }) => revocation),
    holders: held.length > 0 ? [...new Set(holders.map(({ label }) => label))] : [],
    nextAt: ableSince === Infinity ? undefined : earliest(held.map(({ ripeAt }) => clearsAt(ripeAt))),
  };
}

/** Whether an order to revoke one generation has been taken into the record, or has nothing left to revoke. */
function serveOrders(pass: PassWriter, view: SlotView): void {
  const { record, slot } = view;
  for (const request of view.requests.filter(({ action }) => action === 'revokeGeneration')) {
    const isCurrent = request.generation === record.current?.generation;
    const isJudged = !view.partlyListed || record.condemned.some(({ generation }) => generation === request.generation);
    if (record.paused === 'revoked' || (!isCurrent && isJudged && isMirrorStable(view)))
      pass.agenda.serve(request, slot.credential);
    else if (record.paused) {
      const reason =
        'the slot is paused, so it cannot be replaced first. Run `tokenwheel resume`, or `tokenwheel revoke`.';
      pass.agenda.refuse(request, slot.credential, reason);
    }
  }
}

function withMarked(view: SlotView, revocations: Revocations, { cleared, holders }: Clearance): SlotView {
  const added = [...revocations.now, ...cleared];
  const record = withRevocations(view.record, added);
  const purged = !view.partlyListed && (record.paused === 'revoked' || isMirrorStable(view));
  return withRecord(view, {
    ...record,
    purge: purged ? undefined : record.purge,
    heldBy: holders.length > 0 ? holders.slice(0, MAX_HOLDERS_SHOWN) : undefined,
  });
}

/** A slot that is given an earlier mirror again finds an earlier value in force there, until it publishes. */
function isInNextMirror({ head, record: { current, paused } }: SlotView, { generation }: Revocation): boolean {
  return !paused && head?.arn !== current?.arn && parseVersionId(head?.currentVersion)?.generation === generation;
}

async function revokeOne(pass: PassActor, job: SlotJob, marked: Revocation): Promise<void> {
  const { view } = job;
  const record = await revokeGeneration(pass, { ...view, credential: view.slot.credential }, view.record, marked);
  job.view = { ...view, record };
  const left = record.condemned.find(({ generation }) => generation === marked.generation);
  if (left && left.stranded === undefined) job.attempt.waiting = { reason: AWAITING_REFUSAL };
}

async function deleteExpired(pass: PassActor, job: SlotJob, mark: ListedMark): Promise<void> {
  const { view } = job;
  const { generation } = mark;
  await mark.source.revoke(pass.context, mark.ref, mark);
  job.view = { ...view, record: withoutGeneration(view.record, generation) };
  pass.note({
    actor: SCHEDULE_ACTOR,
    action: 'swept',
    credential: view.slot.credential,
    generation,
    reason: 'it had expired',
  });
}

/** The marks were listed before; now the revocations go on record, and only then are they deleted. */
export async function revokeEarlier(pass: PassWriter, jobs: readonly SlotJob[]): Promise<void> {
  const expired = new Map<SlotJob, ListedMark[]>();
  await pass.each(jobs, async (job) => {
    const revocations = decideRevocations(job.view, momentOf(pass));
    job.attempt.nextAt = revocations.nextAt;
    await tryStep(pass, job.attempt, async () => {
      const clearance = await clearanceOf(pass, job.view, revocations);
      job.attempt.nextAt = earliest([revocations.nextAt, clearance.nextAt]);
      job.view = withMarked(job.view, revocations, clearance);
      serveOrders(pass, job.view);
    });
    if (revocations.expired.length + job.view.record.condemned.length > 0) expired.set(job, revocations.expired);
  });
  // Safeguard: a revocation is recorded before its mark is deleted.
  await commitJobs(pass, [...expired.keys()]);
  await pass.each(expired, async ([job, marks]) => {
    if (!pass.hasTime()) return postpone(pass, job.attempt);
    const { record } = job.view;
    // A value that `revoke` or a removal marked waits for its successor, unless none is coming.
    const isLast = record.paused === 'revoked' || hasEnded(job.view, pass.now());
    for (const marked of record.condemned) {
      if (isLast || marked.deleted || !(mayBeInForce(record, marked) || isInNextMirror(job.view, marked)))
        await tryStep(pass, job.attempt, () => revokeOne(pass, job, marked));
    }
    for (const mark of marks) await tryStep(pass, job.attempt, () => deleteExpired(pass, job, mark));
  });
}
