import pMap from 'p-map';
import { sameStamp, stampOf } from '../../core/deliveries/decide.ts';
import { contentOf } from '../../core/deliveries/examine.ts';
import { CONCURRENCY } from '../../core/pass/pass.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { decideRevocations } from '../../core/slots/decide-revocations.ts';
import type { PublishStep, SlotStep } from '../../core/slots/decide.ts';
import { momentOf } from '../../core/slots/job.ts';
import { examineSlot } from '../../core/slots/reconcile-slots.ts';
import { livesUntilExpiry } from '../../core/slots/revoke-generation.ts';
import { clearanceOf } from '../../core/slots/revoke.ts';
import type { SlotView } from '../../core/slots/view.ts';
import type { WantedSlot } from '../../core/wanted/slots.ts';
import { slotId } from '../../model/names.ts';
import type { Content } from '../../ports/delivery.ts';
import { deliveryKindOf } from '../../ports/integration.ts';
import { isIrrevocable, isMinter } from '../../ports/source.ts';
import { mirrorChange, nextValue, placeholderValue } from './next-value.ts';
import type { Step } from './result.ts';
import { stepAfter, type Trial } from './trial.ts';

const ON_THE_MIRROR: readonly SlotStep['do'][] = ['restore', 'configure', 'share'];

/** By slot id: the values that are only planned. */
export type PlannedValues = Map<string, Content>;

interface SlotPlan {
  slot: WantedSlot;
  steps: Step[];
  /** Omitted: nothing more would be done for it. */
  rest?: { view: SlotView; todo: SlotStep[] };
}

async function revocations(pass: PassReader, view: SlotView, publishing: boolean): Promise<Step[]> {
  const decided = decideRevocations(view, momentOf(pass));
  const { cleared, holders } = await clearanceOf(pass, view, decided);
  // A new publication starts `settle` again, so it puts off whatever would have been revoked.
  const revoked = publishing ? [] : [...view.record.condemned, ...decided.now, ...cleared];
  return [
    ...revoked.map(({ generation, reason, expiresAt }) =>
      isIrrevocable(view.slot.source)
        ? { action: 'wait', generation, reason: livesUntilExpiry({ expiresAt }) }
        : { action: 'revoke', generation, reason },
    ),
    ...(holders.length > 0
      ? [{ action: 'wait', reason: `a revocation waits for ${holders.slice(0, 5).join(', ')}` }]
      : []),
  ];
}

async function examineAndRepair(trial: Trial, slot: WantedSlot): Promise<SlotPlan> {
  trial.guard?.requireKnownSource(trial.pass, slot);
  const { view, steps: decided } = await examineSlot(trial.pass, slot, false);
  const support = isMinter(slot.source) ? slot.source.support : undefined;

  const repair = decided.find((step) => step.do === 'repair');
  const rest = { view, todo: decided.filter((step) => step !== repair) };
  if (!repair || !support) return { slot, steps: [], rest };
  const { objects, stopped } = await trial.attempt((context) => support.repair(context, slot));
  if (!stopped) return { slot, steps: [{ action: 'repair', reason: repair.reason, objects }], rest };
  // As in a pass, only a value in force that needs renewing is renewed all the same.
  const goesOn = view.record.current && !decided.some((step) => step.do === 'publish' && step.optional);
  return { slot, steps: [{ ...stepAfter(stopped.error), objects }], ...(goesOn && { rest }) };
}

async function tryPublishing(trial: Trial, view: SlotView, step: PublishStep, planned: PlannedValues): Promise<Step> {
  const { pass } = trial;
  const { slot, fingerprint } = view;
  const { source } = slot;
  const generation = pass.deps.newId();
  const order = { generation, fingerprint, ttl: slot.declaration.ttl };
  // A grant for less than the `ttl` only shortens the value's life.
  const needed = isMinter(source) ? source.permissions(slot.spec, pass.deps.deployment, 1) : [];
  trial.expectToNeed(needed);
  const { objects, stopped } = await trial.attempt(async (context) => {
    if (isMinter(source) && !step.rollback) await source.rehearse?.(context, slot, order);
  });
  if (stopped) throw stopped.error;
  await trial.requireRights(needed);
  const value = await nextValue(pass, view, step, generation);
  // The real generation will be another.
  const marks = objects.map((object) => ({ ...object, name: object.name.replace(generation, '<generation>') }));
  const mirror = await mirrorChange(pass, view, value);
  planned.set(slotId(slot.cluster, slot.credential), value);
  const reason = isIrrevocable(source) ? `${step.reason}; no value of it can be revoked` : step.reason;
  return { action: 'publish', reason, objects: [...marks, mirror] };
}

function lossesOf({ pass: { deps, inventory } }: Trial, { slot, sourceType }: SlotView): string[] {
  return inventory.config.deliveries.flatMap(({ section, name, spec }) => {
    const isCopy = sourceType !== undefined && spec.from === slot.credential;
    const loss = isCopy ? deliveryKindOf(deps.kinds, section).lossFrom?.(spec, sourceType) : undefined;
    return loss === undefined ? [] : `${section}.${name}: ${loss}`;
  });
}

async function finish(trial: Trial, { slot, steps, rest }: SlotPlan, planned: PlannedValues): Promise<void> {
  const { pass } = trial;
  const id = slotId(slot.cluster, slot.credential);
  // Its deliveries can be tried all the same.
  if (!rest && steps[0]?.action === 'skip' && isMinter(slot.source) && !pass.state.slots.get(slot.credential)?.current)
    planned.set(id, placeholderValue(pass, slot, slot.source));
  if (!rest) return;
  const { view, todo } = rest;
  trial.warnings.push(...lossesOf(trial, view).map((reason) => ({ reason })));
  // A pass that died after publishing has left the value off the record, which is where deliveries look for it.
  const unrecorded = !sameStamp(stampOf(view.record), stampOf(pass.state.slots.get(slot.credential)));
  const published = unrecorded ? await contentOf(pass, view.record) : undefined;
  if (published) planned.set(id, published);
  for (const step of todo) {
    const objects = ON_THE_MIRROR.includes(step.do)
      ? [{ action: 'update', kind: 'Mirror', name: slot.mirror }]
      : undefined;
    steps.push(
      step.do === 'publish'
        ? await tryPublishing(trial, view, step, planned)
        : { action: step.do, reason: step.reason, objects },
    );
  }
  steps.push(
    ...(await revocations(
      trial.pass,
      view,
      todo.some((step) => step.do === 'publish'),
    )),
  );
}

/** All repairs come first, as in a pass: one slot may mint for an account that another creates. */
export async function planSlots(trial: Trial, planned: PlannedValues): Promise<void> {
  const plans = await pMap(
    trial.pass.wanted.slots.values(),
    (slot) => examineAndRepair(trial, slot).catch((error: unknown): SlotPlan => ({ slot, steps: [stepAfter(error)] })),
    { concurrency: CONCURRENCY },
  );
  await pMap(
    plans,
    (plan) => finish(trial, plan, planned).catch((error: unknown) => plan.steps.push(stepAfter(error))),
    {
      concurrency: CONCURRENCY,
    },
  );
  for (const { slot, steps } of plans)
    trial.steps.push(...steps.map((step) => ({ credential: slot.credential, ...step })));
}
