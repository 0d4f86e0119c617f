import { loggedReason } from '../../model/bugs.ts';
import { NoWayIn } from '../../model/errors.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Job } from '../remote/jobs.ts';
import { CLEAR_TRIALS, deleteTrial, loadTrials, updateTrial } from './store.ts';
import { clearAway } from './throwaway.ts';

/**
 * Clears away what trials have made. A dead worker's cannot be told from a live one's, so all go: a live one then starts
 * again. Its record stays until its worker must have ended, since that may yet make more.
 */
async function clearTrials(deps: EngineDeps): Promise<void> {
  for (const trial of await loadTrials(deps)) {
    const ended = deps.clock.now() > trial.until;
    try {
      await updateTrial(deps, trial.id, { swept: true });
      await clearAway(deps, trial).catch((error: unknown) => {
        // Its cluster has left the fleet. The account has no rights, and its tokens last ten minutes.
        if (!(error instanceof NoWayIn)) throw error;
      });
      if (ended) await deleteTrial(deps, trial.id);
    } catch (error) {
      const fields = { cluster: trial.place?.cluster, reason: loggedReason(deps.log, error) };
      deps.log.warn('what a selftest left could not be deleted', fields);
    }
  }
}

export const clearTrialsJob: Job<null, null> = {
  ...CLEAR_TRIALS,
  run: ({ deps }) => clearTrials(deps).then(() => null),
};
