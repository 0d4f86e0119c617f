import pMap from 'p-map';
import { contentOf, examineDelivery, inspectorFor, parcelOf, wavesOf } from '../../core/deliveries/examine.ts';
import { CONCURRENCY } from '../../core/pass/pass.ts';
import { grantOf } from '../../core/pass/rights.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import type { DeliveryRecord, SlotKey } from '../../core/store/records.ts';
import type { WantedDelivery } from '../../core/wanted/deliveries.ts';
import { slotId } from '../../model/names.ts';
import { mergeAlike } from './merge.ts';
import type { ObjectChange, Step } from './result.ts';
import type { PlannedValues } from './slots.ts';
import { stepAfter, type Trial } from './trial.ts';

/** Whether this cluster is the slot's own, or has been given its value under the configuration in force. */
function receivesAlready(pass: PassReader, { cluster, credential }: SlotKey): boolean {
  const isIt = ({ from, holds }: DeliveryRecord): boolean =>
    holds !== undefined && from?.cluster === cluster && from.credential === credential;
  return cluster === pass.name || pass.state.deliveries.values().some(isIt);
}

/** Noting on an object that a rollout has ended is not worth a step. */
function isBookkeeping({ action, keys }: ObjectChange): boolean {
  return action === 'update' && !keys;
}

async function planDelivery(
  trial: Trial,
  wanted: WantedDelivery,
  planned: PlannedValues,
  inspect: ReturnType<typeof inspectorFor>,
): Promise<Step[]> {
  const { pass } = trial;
  const { kind, from } = wanted;
  const stored = parcelOf(wanted, pass.state.deliveries.get(wanted.key));
  // With no key, the seal that goes with a masked value would let its reader test guesses.
  const parcel = { ...stored, sealKey: stored.sealKey ?? pass.deps.newId() };
  const job = await examineDelivery(pass, wanted, inspect);
  // What has no value yet may still be in someone else's way.
  const inspection = job?.inspection ?? (await inspect(wanted));
  const next = from && planned.get(slotId(from.cluster, from.credential));
  if (!job && !next) return [];
  if (job?.step.do === 'yield') return [];
  if (job?.step.do === 'wait' || job?.step.do === 'fail') return [{ action: job.step.do, reason: job.step.reason }];

  const due = job?.step.do === 'write' ? job.step.reason : undefined;
  const reason = due ?? (next && `there will be a new value in ${from.cluster}`);
  const content = next ?? (job && due !== undefined ? await contentOf(pass, job.source) : undefined);
  if (reason !== undefined) trial.expectToNeed(kind.permissions(parcel));
  const { objects, stopped } = await trial.attempt(
    async (context) => {
      const { seen, memo } =
        reason === undefined ? inspection : await kind.write(context, parcel, inspection.seen, content);
      const { waiting, mistaken, warning } = await kind.moveConsumers(context, { ...parcel, memo }, seen);
      if (mistaken) throw new Error(waiting);
      if (warning !== undefined) trial.warnings.push({ reason: `${wanted.name}: ${warning}` });
      // A grant is compared as a whole.
      if (reason !== undefined && !(await grantOf(pass))) await trial.requireRights(kind.permissions(parcel));
    },
    // A file can give a credential any source, so its name says nothing of whose value this is.
    { mask: from !== undefined && (trial.guard !== undefined || !receivesAlready(pass, from)) },
  );
  if (stopped) return [{ ...stepAfter(stopped.error), objects }];
  if (reason !== undefined) return [{ action: 'deliver', reason, objects }];
  const moves = objects.filter((object) => !isBookkeeping(object));
  return moves.length > 0
    ? [{ action: 'deliver', reason: 'its consumers have yet to move to it', objects: moves }]
    : [];
}

export async function planDeliveries(trial: Trial, planned: PlannedValues): Promise<void> {
  for (const wave of wavesOf(trial.pass)) {
    if (!(await trial.isReady())) return;
    const inspect = inspectorFor(trial.pass, wave);
    const steps = await pMap(
      wave,
      async (wanted) => {
        const own = await planDelivery(trial, wanted, planned, inspect).catch((error: unknown) => [stepAfter(error)]);
        return own.map((step) => ({ delivery: wanted.name, credential: wanted.from?.credential, ...step }));
      },
      { concurrency: CONCURRENCY },
    );
    trial.steps.push(...(wave[0]?.fanned ? mergeAlike(steps.flat()) : steps.flat()));
  }
  const doubts = new Set([...trial.pass.wanted.deliveries.values()].flatMap(({ head }) => head?.doubt ?? []));
  trial.warnings.push(...[...doubts].map((reason) => ({ reason })));
}
