import * as z from 'zod';
import { decodeRow, loadRow, modifyRow, newRow } from '../../core/store/rows.ts';
import type { JobType } from '../../model/messages/job.ts';
import { selftestPrefix } from '../../model/messages/secret-event.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

// A trial is recorded before it makes anything, and all that it makes is named after its id.

const TRIALS = 'selftests';
const LAST_SCHEDULED_SWEEP = { partition: 'sweep', key: 'scheduled' };

/** Here, so that the sweep function can ask for it without holding the code that does it. */
export const CLEAR_TRIALS: JobType<null, null> = { name: 'selftest-clear', args: z.null(), result: z.null() };

const trialSchema = z.object({
  id: z.string().regex(/^[\da-f]{16}$/),
  /** By then its worker has ended, one way or another. */
  until: z.number(),
  /** Whether its mirror may exist, and where its objects may. */
  mirror: z.boolean().optional(),
  place: z.object({ cluster: z.string(), namespace: z.string() }).optional(),
  /** The `changed` function has had an event about its mirror. */
  heard: z.boolean().optional(),
  /** A sweep has begun to clear it away. */
  swept: z.boolean().optional(),
});
export type Trial = z.infer<typeof trialSchema>;

export async function createTrial(deps: StoreDeps, trial: Trial): Promise<void> {
  await deps.table.put(newRow(deps, { partition: TRIALS, key: trial.id }, trial));
}

/** Does nothing to one that is gone. */
export async function updateTrial(deps: StoreDeps, id: string, change: Partial<Trial>): Promise<void> {
  await modifyRow(deps, { partition: TRIALS, key: id }, trialSchema, (trial) => trial && { ...trial, ...change });
}

export function loadTrial(deps: StoreDeps, id: string): Promise<Trial | undefined> {
  return loadRow(deps, { partition: TRIALS, key: id }, trialSchema);
}

export async function loadTrials(deps: StoreDeps): Promise<Trial[]> {
  return (await deps.table.query(TRIALS)).map((row) => decodeRow(row, trialSchema));
}

export async function deleteTrial(deps: StoreDeps, id: string): Promise<void> {
  await deps.table.delete({ partition: TRIALS, key: id });
}

/** If a secret with these names and ARNs is a trial's mirror, tells the trial, and gives true. */
export async function hearOfTrial(deps: StoreDeps, secretIds: readonly string[]): Promise<boolean> {
  const pattern = new RegExp(`(?:^|:secret:)${selftestPrefix(deps.deployment.name)}([\\da-f]{16})`);
  const id = secretIds.map((secretId) => pattern.exec(secretId)?.[1]).find(Boolean);
  if (id !== undefined) await updateTrial(deps, id, { heard: true });
  return id !== undefined;
}

/** Apart from the sweep's own record, which `tokenwheel sweep` writes too. */
export async function recordScheduledSweep(deps: StoreDeps): Promise<void> {
  await deps.table.put(newRow(deps, LAST_SCHEDULED_SWEEP, { at: deps.clock.now() }));
}

export async function lastScheduledSweep(deps: StoreDeps): Promise<number | undefined> {
  return (await loadRow(deps, LAST_SCHEDULED_SWEEP, z.object({ at: z.number() })))?.at;
}
