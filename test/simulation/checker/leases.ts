import type { Worker } from '../call.ts';

/** Whose passes each worker is running, as its writes to the schedule show. A command may run several. */
export class Leases {
  private readonly seen = new Set<string>();
  /** By cluster: when the worker took its lease. */
  private readonly byWorker = new WeakMap<Worker, Map<string, number>>();

  /**
   * The first to write a lease's id has taken it. Others only carry it over, as when they wake its cluster.
   * If this write gives a lease up, the result is when that was taken.
   */
  written(worker: Worker, cluster: string, id: string | undefined, now: number): number | undefined {
    const held = this.byWorker.get(worker) ?? new Map<string, number>();
    this.byWorker.set(worker, held);
    const takenAt = held.get(cluster);
    if (id === undefined) return held.delete(cluster) ? takenAt : undefined;
    if (!this.seen.has(id)) held.set(cluster, now);
    this.seen.add(id);
    return undefined;
  }

  /** Whether it is running a former cluster's pass. Beside the name's own, only one from before the name came back counts. */
  holdsFormerOf(worker: Worker, name: string, movedAt: number): boolean {
    const held = this.byWorker.get(worker) ?? new Map<string, number>();
    return [...held].some(
      ([cluster, takenAt]) => cluster.startsWith(`${name}@`) && (!held.has(name) || takenAt <= movedAt),
    );
  }
}
