import type { LabState } from '../../lab/servers/lab.ts';

export interface Figure {
  label: string;
  value: number;
  /** `per second`, `ms`, `calls`, `of the floor`. */
  unit: string;
  target?: { atLeast: number } | { atMost: number };
}

export interface BenchContext {
  /** A smoke run: use small sizes. Targets are shown and not judged. */
  quick: boolean;
  /** The real clusters, with a moto that is new at each call. Pass it to `openDeployment`. */
  lab: () => Promise<LabState>;
}

export interface BenchResult {
  /** What was measured and how, with the sizes used. */
  method: string;
  figures: Figure[];
}

/** The default export of `test/bench/NAME.bench.ts`, which `npm run bench -- NAME` runs. `dist/` is built first. */
export type Bench = (context: BenchContext) => Promise<BenchResult>;

export function meets({ value, target }: Figure): boolean {
  return !target || ('atLeast' in target ? value >= target.atLeast : value <= target.atMost);
}

export async function secondsTaken(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[Math.floor((sorted.length - 1) / 2)] + sorted[Math.floor(sorted.length / 2)]) / 2;
}
