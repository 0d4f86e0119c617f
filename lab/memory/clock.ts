import type { Clock } from '../../shared/model/world.ts';

interface Timer {
  at: number;
  fire: () => void;
  /** A sleeper draws time forward. A timeout only watches it pass. */
  draws: boolean;
}

/** Time that moves only when told to, or when everything in the world is asleep. */
export class VirtualClock implements Clock {
  private time: number;
  private timers: Timer[] = [];
  private ticking = false;

  constructor(start: number = Date.UTC(2030, 0, 1)) {
    this.time = start;
  }

  now(): number {
    return this.time;
  }

  advance(milliseconds: number): void {
    this.time += milliseconds;
    const due = this.timers.filter(({ at }) => at <= this.time).sort((a, b) => a.at - b.at);
    this.timers = this.timers.filter(({ at }) => at > this.time);
    for (const { fire } of due) fire();
  }

  sleep(milliseconds: number): Promise<void> {
    return new Promise((fire) => {
      this.timers.push({ at: this.time + milliseconds, fire, draws: true });
      this.tick();
    });
  }

  timeout(milliseconds: number): AbortSignal {
    const controller = new AbortController();
    this.timers.push({ at: this.time + milliseconds, fire: () => controller.abort(), draws: false });
    return controller.signal;
  }

  /** The twins answer within microtasks, so by the next turn of the event loop all that is left is asleep. */
  private tick(): void {
    if (this.ticking) return;
    this.ticking = true;
    setImmediate(() => {
      this.ticking = false;
      if (!this.timers.some(({ draws }) => draws)) return;
      const next = this.timers.reduce((first, { at }) => Math.min(first, at), Infinity);
      this.advance(Math.max(0, next - this.time));
      this.tick();
    });
  }
}
