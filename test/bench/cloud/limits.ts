import type { Clock } from '../../../shared/lib/clock.ts';
import { MINUTE, SECOND } from '../../../shared/model/duration.ts';

/** Units a second for one DynamoDB partition: a write unit is 1 KB, and a read unit 4 KB. */
export const PARTITION = { write: 1000, read: 3000 };
/** An SQS trigger's batches at once. That it is back at the start after an idle minute is assumed. */
export const RAMP = { start: 5, perMinute: 300, idle: MINUTE };

/** Token buckets that each hold one second's worth. A large call may overdraw one. */
export class Buckets {
  private readonly levels = new Map<string, { tokens: number; at: number }>();
  private readonly clock: Clock;

  constructor(clock: Clock) {
    this.clock = clock;
  }

  /** Takes from all of them, or from none. */
  admit(...charges: [name: string, rate: number, units: number][]): boolean {
    const now = this.clock.now();
    const held = charges.map(([name, rate]) => {
      const { tokens = rate, at = now } = this.levels.get(name) ?? {};
      return Math.min(rate, tokens + ((now - at) / SECOND) * rate);
    });
    if (held.some((tokens) => tokens < 1)) return false;
    charges.forEach(([name, , units], index) => this.levels.set(name, { tokens: held[index] - units, at: now }));
    return true;
  }
}

/** How many batches Lambda runs at once: more only while messages wait. */
export class Ramp {
  allowed = RAMP.start;
  private idleFor = 0;

  pass(milliseconds: number, messages: number): void {
    this.idleFor = messages === 0 ? this.idleFor + milliseconds : 0;
    if (this.idleFor >= RAMP.idle) this.allowed = RAMP.start;
    else if (messages > this.allowed) this.allowed += (RAMP.perMinute * milliseconds) / MINUTE;
  }
}
