import { writeSync } from 'node:fs';
import { parentPort, workerData } from 'node:worker_threads';
import { generate } from './generate.ts';
import type { History } from './history.ts';
import { play, type Outcome } from './play.ts';
import { shrink } from './shrink.ts';

// The entry point of the bundle: a thread plays its share of the seeds, or what it is sent. `main` may also import it.

export { generate, play, shrink };

export interface Share {
  first: number;
  stride: number;
  /** It stops at this seed or this time, whichever comes first. */
  end: number;
  deadline: number;
}

export interface Failure extends NonNullable<Outcome['violation']> {
  history: History;
}

export interface Tally {
  histories: number;
  passes: number;
  calls: number;
  faults: number;
  beyond: number;
  failures: Failure[];
  /** By excuse: how many histories needed it. */
  excuses: Record<string, number>;
}

async function playShare({ first, stride, end, deadline }: Share): Promise<Tally> {
  const tally: Tally = { histories: 0, passes: 0, calls: 0, faults: 0, beyond: 0, failures: [], excuses: {} };
  for (let seed = first; seed < end && Date.now() < deadline; seed += stride) {
    const history = generate(seed);
    const { violation, totals, excuses } = await play(history);
    tally.histories++;
    for (const key of ['passes', 'calls', 'faults', 'beyond'] as const) tally[key] += totals[key];
    for (const excuse of Object.keys(excuses)) tally.excuses[excuse] = (tally.excuses[excuse] ?? 0) + 1;
    if (!violation) continue;
    tally.failures.push({ ...violation, history });
    // At once, so that a long run need not be waited out.
    writeSync(2, `Seed ${seed} broke promise ${violation.rule}\n`);
  }
  return tally;
}

if (parentPort && workerData?.share) {
  // Faults throw by the million, and `--seed` shows the stack of one that matters.
  Error.stackTraceLimit = 0;
  parentPort.postMessage(await playShare(workerData.share));
}

if (workerData?.serve) parentPort?.on('message', async (history) => parentPort?.postMessage(await play(history)));
