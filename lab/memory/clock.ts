import type { Clock } from '../../shared/lib/clock.ts';

const TIMED_OUT = new DOMException('The operation was aborted due to timeout', 'TimeoutError');

interface Timer {
  at: number;
  fire: () => void;
  /** A sleeper draws time forward. A timeout only watches it pass. */
  draws: boolean;
}

/** Time that moves only when told to, or when everything in the world is asleep. */
export class VirtualClock implements Clock {
  private time: number;
  /** Latest first, so that those due soon are cheap to add and to take. */
  private readonly timers: Timer[] = [];
  private sleepers = 0;
  private ticking = false;

  constructor(start: number = Date.UTC(2030, 0, 1)) {
    this.time = start;
  }

  now(): number {
    return this.time;
  }

  advance(milliseconds: number): void {
    this.time += milliseconds;
    for (const { fire, draws } of this.timers.splice(this.firstDueBy(this.time)).reverse()) {
      if (draws) this.sleepers--;
      fire();
    }
  }

  sleep(milliseconds: number): Promise<void> {
    return new Promise((fire) => {
      this.add({ at: this.time + milliseconds, fire, draws: true });
      this.sleepers++;
      this.tick();
    });
  }

  timeout(milliseconds: number): AbortSignal {
    const controller = new AbortController();
    this.add({ at: this.time + milliseconds, fire: () => controller.abort(TIMED_OUT), draws: false });
    return controller.signal;
  }

  private add(timer: Timer): void {
    this.timers.splice(this.firstDueBy(timer.at), 0, timer);
  }

  private firstDueBy(time: number): number {
    let [low, high] = [0, this.timers.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.timers[middle]?.at ?? time) > time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  /** The twins answer within microtasks, so by the next turn of the event loop all that is left is asleep. */
  private tick(): void {
    if (this.ticking) return;
    this.ticking = true;
    setImmediate(() => {
      this.ticking = false;
      if (this.sleepers === 0) return;
      const next = this.timers.at(-1)?.at ?? this.time;
      this.advance(Math.max(0, next - this.time));
      this.tick();
    });
  }
}
