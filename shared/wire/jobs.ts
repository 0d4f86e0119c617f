import { checkJob } from '../commands/check.ts';
import type { Job } from '../commands/jobs.ts';
import { planJob } from '../commands/plan-job.ts';
import { pingJob } from '../commands/remote.ts';
import { traceJob } from '../commands/trace.ts';

/** What the `reconcile` function does on request. A new job is one line here. */
export const jobs: readonly Job[] = [pingJob, planJob, checkJob, traceJob];
