interface Event {
  at: number;
  /** False says that it woke nothing, so there is nothing to wait for. */
  fire: () => unknown;
}

/** The one clock, and the one order in which everything happens. */
export class Scheduler {
  private time = Date.UTC(2030, 0, 1);
  /** Latest first. Few are ever waiting, so a sorted list beats a heap. */
  private readonly events: Event[] = [];
  private failure: { error: unknown } | undefined;

  now(): number {
    return this.time;
  }

  at(time: number, fire: Event['fire']): void {
    const at = Math.max(time, this.time);
    const later = this.events.findLastIndex((event) => event.at > at);
    this.events.splice(later + 1, 0, { at, fire });
  }

  after(delay: number, fire: Event['fire']): void {
    this.at(this.time + delay, fire);
  }

  /** Ends the run with this error, which the code under test gets no chance to catch. */
  halt(error: unknown): void {
    this.failure ??= { error };
  }

  /** Fires each event in turn, and lets all that it woke run until that waits for another event. */
  async runFor(duration: number): Promise<void> {
    const end = this.time + duration;
    await this.quiet();
    for (let next = this.events.at(-1); next && next.at <= end; next = this.events.at(-1)) {
      this.events.pop();
      this.time = next.at;
      if (next.fire() !== false) await this.quiet();
      if (this.failure) throw this.failure.error;
    }
    this.time = end;
  }

  /** A tick that is queued from a microtask runs once all microtasks have. */
  private quiet(): Promise<void> {
    return new Promise((resolve) => process.nextTick(resolve));
  }
}
