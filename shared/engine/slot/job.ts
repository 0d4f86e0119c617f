import type { Pass } from '../pass.ts';
import type { Attempt } from '../progress.ts';
import type { Moment, SlotStep } from './decide.ts';
import type { SlotView } from './view.ts';

/** One slot's part in a pass. */
export interface SlotJob {
  view: SlotView;
  steps: SlotStep[];
  attempt: Attempt;
}

export function momentOf(pass: Pass): Moment {
  return { now: pass.now(), settings: pass.settings, deployment: pass.world.deployment };
}

/** Writes these slots' records. Nothing that they announce may start before this has returned. */
export async function commitJobs(pass: Pass, jobs: readonly SlotJob[]): Promise<void> {
  for (const { view } of jobs) pass.state.slots.set(view.slot.credential, view.record);
  await pass.state.slots.commit(jobs.map(({ view }) => view.slot.credential));
}
