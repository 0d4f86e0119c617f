import type { Worker } from '../call.ts';

/** Whose passes each worker is running, as its writes to the schedule show. A command may run several. */
export class Leases {
  private readonly seen = new Set<string>();
  private readonly byWorker = new WeakMap<Worker, Map<string, string>>();

  /** The first to write a lease's id has taken it. Others only carry it over, as when they wake its cluster. */
  written(worker: Worker, cluster: string, id: string | undefined): void {
    const held = this.byWorker.get(worker) ?? new Map<string, string>();
    this.byWorker.set(worker, held);
    if (id === undefined) held.delete(cluster);
    else if (!this.seen.has(id)) held.set(cluster, id);
    if (id !== undefined) this.seen.add(id);
  }

  /** Whether it is running the pass of a cluster that this name has left. */
  holdsFormerOf(worker: Worker, name: string): boolean {
    return [...(this.byWorker.get(worker)?.keys() ?? [])].some((cluster) => cluster.startsWith(`${name}@`));
  }
}
