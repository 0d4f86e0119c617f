import { timestamp } from '../../model/duration.ts';
import { termsOf } from '../history/terms.ts';
import type { Attempt } from '../pass/progress.ts';
import type { PassActor, PassScope, PassWriter } from '../pass/roles.ts';
import type { SlotStep } from './decide.ts';
import type { Moment, SlotView } from './view.ts';

/** One slot's part in a pass. */
export interface SlotJob {
  /** The latest view: what was observed, and then what each step gave. */
  view: SlotView;
  readonly steps: readonly SlotStep[];
  readonly attempt: Attempt;
}

/** Puts a publication that has landed into history, once. */
export function noteLanded(pass: PassActor, { landed, ...view }: SlotView): SlotView {
  if (!landed) return view;
  const { actor, action, reason, generation, jti, expiresAt } = landed;
  const { credential, declaration, mirror } = view.slot;
  const { readers, replicas } = declaration.mirror ?? {};
  pass.note({
    actor,
    action,
    reason,
    generation,
    jti,
    credential,
    expiresAt: expiresAt === undefined ? undefined : timestamp(expiresAt),
    // A worker that died may have minted it under an earlier configuration.
    grants:
      landed.fingerprint === view.fingerprint
        ? termsOf({ [declaration.source.kind]: declaration.source.spec })
        : undefined,
    goesTo: termsOf({ mirror, readers, replicas: replicas?.map(({ region }) => region) }),
  });
  return view;
}

export function momentOf(pass: PassScope): Moment {
  return { now: pass.now(), settings: pass.settings, deployment: pass.deps.deployment };
}

/** Writes these slots' records. Nothing that they announce may start before this has returned. */
export async function commitJobs(pass: PassWriter, jobs: readonly SlotJob[]): Promise<void> {
  for (const { view } of jobs) pass.state.slots.set(view.slot.credential, view.record);
  await pass.state.slots.commit(jobs.map(({ view }) => view.slot.credential));
}
