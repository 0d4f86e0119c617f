import { STALLED_AFTER } from '../../shared/features/monitor/snapshot.ts';
import type { Clock } from '../../shared/lib/clock.ts';
import { MINUTE, timestamp } from '../../shared/model/duration.ts';
import { AWS_CLUSTER } from '../../shared/model/names.ts';

const TICK_OVERDUE = MINUTE;

/** Whether this process still makes passes. A cluster's own trouble does not count: no restart would mend it. */
export class Health {
  private readonly clock: Clock;
  private tickedAt: number;
  private waitingSince: number | undefined;
  private ownPassBroke = false;

  constructor(clock: Clock) {
    this.clock = clock;
    this.tickedAt = clock.now();
  }

  ticked(due: number): void {
    this.tickedAt = this.clock.now();
    if (due > 0) this.waitingSince ??= this.tickedAt;
  }

  passEnded(key: string, brokeOff: boolean): void {
    // That pass reaches no cluster, so when it breaks off too the fault is here.
    if (key === AWS_CLUSTER) this.ownPassBroke = brokeOff;
    if (!brokeOff || !this.ownPassBroke) this.waitingSince = undefined;
  }

  trouble(): string | undefined {
    const now = this.clock.now();
    if (now - this.tickedAt > TICK_OVERDUE)
      return `the table has not been read since ${timestamp(this.tickedAt)}. This process's log says why.`;
    if (this.waitingSince !== undefined && now - this.waitingSince > STALLED_AFTER)
      return `work has been due since ${timestamp(this.waitingSince)}, and no pass has finished. See this process's log.`;
    return undefined;
  }
}
