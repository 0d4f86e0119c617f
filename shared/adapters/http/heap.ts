import { setTimeout as sleep } from 'node:timers/promises';
import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

// The process's heap, as V8 measures it. No tally of ours could know which replies their readers still hold.

const BETWEEN_LOOKS = 500;

let collector: (() => void) | undefined;
let nextLook: Promise<void> | undefined;

/** V8's own figure includes the young generation, where nothing can stay, so the flag counts if there is one. */
function limitOfHeap(): number {
  const flags = [process.env.NODE_OPTIONS, ...process.execArgv].join(' ');
  const [, mebibytes] = [...flags.matchAll(/--max[-_]old[-_]space[-_]size=([1-9]\d*)/g)].at(-1) ?? [];
  return Math.min(Number(mebibytes ?? Infinity) * 2 ** 20, getHeapStatistics().heap_size_limit);
}

export const HEAP_LIMIT: number = limitOfHeap();

/** Garbage counts too, until it is collected. */
export function heapUsed(): number {
  return getHeapStatistics().used_heap_size;
}

export function collectGarbage(): void {
  if (!collector) {
    // The flag gives `gc` only to contexts that are made after it.
    setFlagsFromString('--expose-gc');
    collector = runInNewContext('gc') as () => void;
  }
  collector();
}

/** Waits a moment, and collects once for all who are waiting. */
export function afterNextCollection(): Promise<void> {
  return (nextLook ??= sleep(BETWEEN_LOOKS).then(() => {
    nextLook = undefined;
    collectGarbage();
  }));
}
