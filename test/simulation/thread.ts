import { once } from 'node:events';
import { Worker } from 'node:worker_threads';
import { afterAll, beforeAll } from '@jest/globals';
import { bundleSimulation } from './bundle.ts';
import type { History } from './history.ts';
import type { Outcome } from './play.ts';

/** Plays a test file's histories, one at a time, in a thread. Bundled, and with a heap of their own, they are faster. */
export function playInThread(): (history: History) => Promise<Outcome> {
  let worker: Worker;
  beforeAll(async () => {
    const resourceLimits = { maxYoungGenerationSizeMb: 192 };
    worker = new Worker(await bundleSimulation(), { workerData: { serve: true }, execArgv: [], resourceLimits });
  });
  afterAll(() => worker.terminate());
  return async (history) => {
    worker.postMessage(history);
    return (await once(worker, 'message'))[0];
  };
}
