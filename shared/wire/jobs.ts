import { accessJob } from '../features/access/access.ts';
import { checkJob } from '../features/check/check.ts';
import { identityJob } from '../features/check/trust.ts';
import { traceJob } from '../features/leaks/trace.ts';
import { planJob } from '../features/plan/job.ts';
import type { Job } from '../features/remote/jobs.ts';
import { pingJob } from '../features/remote/remote.ts';
import { clearTrialsJob } from '../features/selftest/leftovers.ts';
import { trialJob } from '../features/selftest/trial.ts';
import { greetingJob } from '../features/selftest/worker.ts';

/** What the `reconcile` function does on request. A new job is one line here. */
export const jobs: readonly Job[] = [
  pingJob,
  planJob,
  checkJob,
  traceJob,
  identityJob,
  accessJob,
  greetingJob,
  trialJob,
  clearTrialsJob,
];
