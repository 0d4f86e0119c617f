import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { SECOND } from '../../../shared/model/duration.ts';
import type { Cloud } from './cloud.ts';
import { STACK } from './stack.ts';

const MEGABYTE = 2 ** 20;
/** Lambda gives a whole processor at 1,769 MB, and a share in proportion below that. */
const SLOWDOWN = 1769 / STACK.megabytes;
/** Assumed for Node and the bundle, before any work. */
export const RUNTIME_MEGABYTES = 110;

setFlagsFromString('--expose-gc');
const collect = runInNewContext('gc');

export function cpuSeconds(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1e6;
}

/**
 * What some work needs, run alone. `seconds` is its waiting, plus its processor time at Lambda's share. `megabytes` is the most
 * that it kept alive at the moments sampled, plus its largest read: the twins hand out rows without copying them.
 */
export async function weigh(
  cloud: Cloud,
  work: () => Promise<unknown>,
): Promise<{ seconds: number; megabytes: number }> {
  let sampling = 0;
  const liveBytes = (): number => {
    const start = cpuSeconds();
    collect();
    sampling += cpuSeconds() - start;
    return process.memoryUsage().heapUsed;
  };
  const [start, cpuAtStart, before] = [cloud.clock.now(), cpuSeconds(), liveBytes()];
  let [calls, nextSample, kept, largestRead] = [0, 8, 0, 0];
  cloud.services.onTableCall = (bytes) => {
    largestRead = Math.max(largestRead, bytes);
    if (++calls < nextSample) return;
    nextSample *= 8;
    kept = Math.max(kept, liveBytes() - before);
  };
  await work();
  cloud.services.onTableCall = undefined;
  return {
    seconds: (cloud.clock.now() - start) / SECOND + SLOWDOWN * (cpuSeconds() - cpuAtStart - sampling),
    megabytes: (kept + largestRead) / MEGABYTE,
  };
}
