import { heartbeat } from '../../lib/heartbeat.ts';
import { together } from '../../lib/together.ts';
import { SECOND, timestamp } from '../../model/duration.ts';
import { PassLost, reasonOf } from '../../model/errors.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Schedule } from './records.ts';
import { claim, prolong, type Lease } from './schedule.ts';

export const BEAT = 2 * SECOND;
/** How long a worker counts as alive after each beat. */
export const ALIVE_FOR = 7 * SECOND;

/** A lease, and its worker's signs of life. Most passes end before the first. */
export class LiveLease {
  /** As it was taken. */
  readonly lease: Lease;
  private latest: Lease;
  private lost = false;
  private readonly deps: StoreDeps;
  private readonly renew: (nothing: undefined) => Promise<boolean>;
  private readonly stopBeating: () => Promise<void>;

  private constructor(deps: StoreDeps, cluster: string, lease: Lease) {
    this.deps = deps;
    this.lease = this.latest = lease;
    this.renew = together(async () => {
      const now = deps.clock.now();
      const next = now < lease.lease.until ? await prolong(deps, cluster, this.latest, now + ALIVE_FOR) : undefined;
      this.latest = next ?? this.latest;
      this.lost ||= next === undefined;
      return !this.lost;
    });
    this.stopBeating = heartbeat(deps.clock, BEAT, () => this.renew(undefined));
  }

  /** Undefined if the cluster is not due, or another worker has it. */
  static async take(deps: StoreDeps, cluster: string, until: number, last?: Schedule): Promise<LiveLease | undefined> {
    const aliveUntil = Math.min(deps.clock.now() + ALIVE_FOR, until);
    const lease = await claim(deps, cluster, until, { last, aliveUntil });
    return lease && new LiveLease(deps, cluster, lease);
  }

  /** By the clock, since a frozen worker's timers stand still. One that has been silent must ask the table. */
  async isHeld(): Promise<boolean> {
    while (!this.lost && this.deps.clock.now() >= (this.latest.lease.aliveUntil ?? 0))
      await this.renew(undefined).catch((error: unknown) => {
        throw new PassLost(`the lease could not be renewed: ${reasonOf(error)}`, { cause: error });
      });
    return !this.lost;
  }

  /** Gives the lease to release. */
  async end(): Promise<Lease> {
    await this.stopBeating();
    return this.latest;
  }
}

/** For someone who waits for clusters: gives what tells them, once, of each whose worker has long been silent. */
export function stallTeller(tell?: (text: string) => void): (schedules: [string, Schedule][], now: number) => void {
  const told = new Set<string>();
  return (schedules, now) => {
    for (const [cluster, { lease }] of schedules) {
      if (!lease || told.has(lease.id) || now < (lease.aliveUntil ?? Infinity) + ALIVE_FOR || now >= lease.until)
        continue;
      told.add(lease.id);
      tell?.(`the worker that had ${cluster} has stopped. Another takes over at ${timestamp(lease.until)}.`);
    }
  };
}
