import { Violation } from './checker/facts.ts';
import { Throttled, Unreachable } from '../../shared/model/errors.ts';
import type { Call, Worker } from './call.ts';
import {
  type Ailment,
  type Climate,
  type Effect,
  MAX_LATENESS,
  MINUTE,
  SECOND,
  type Trap,
  type Weather,
} from './history.ts';
import type { Random } from './random.ts';
import type { Scheduler } from './scheduler.ts';

/** Makes a call take effect in the world. */
export type Landing = <T>(call: Call, perform: () => Promise<T>) => Promise<T>;

/** In ten minutes. Only passes that wake each other without end make so many. */
const MOST_CALLS = 25_000;
const AILMENTS = ['down', 'slow', 'readOnly', 'issuingDuds'] as const;

/** Stands between the product and the world: it decides when each call lands, if it does, and what its caller hears. */
export class Faults {
  calls = 0;
  sprung = 0;
  /** When the last frozen worker thaws, or the last late call lands. */
  busyUntil = 0;
  private period = { number: 0, start: 0 };
  private traps: Trap[] = [];
  private readonly spells = new Map<string, number>();
  private readonly scheduler: Scheduler;
  private readonly random: Random;
  private readonly land: Landing;
  private readonly note: ((text: string) => void) | undefined;

  private readonly climate: Climate;

  constructor(scheduler: Scheduler, random: Random, climate: Climate, land: Landing, note?: (text: string) => void) {
    this.scheduler = scheduler;
    this.random = random;
    this.climate = climate;
    this.land = land;
    this.note = note;
  }

  arm(trap: Trap): void {
    this.traps.push({ ...trap });
  }

  begin(kind: Weather | Ailment, lasts: number, cluster: string = ''): void {
    this.spells.set(kind + cluster, this.scheduler.now() + lasts);
  }

  has(kind: Weather | Ailment, cluster: string = ''): boolean {
    return this.spells.size > 0 && (this.spells.get(kind + cluster) ?? 0) > this.scheduler.now();
  }

  stop(): void {
    this.traps = [];
    this.spells.clear();
  }

  /** Runs something in a worker: later if it is frozen, and never if it has crashed. */
  inside(worker: Worker, run: () => unknown): unknown {
    if (worker.state === 'crashed') return false;
    if (worker.thawsAt <= this.scheduler.now()) return run();
    this.scheduler.at(worker.thawsAt, () => this.inside(worker, run));
    return false;
  }

  /** A frozen worker's timers stand still, as a sleeping laptop's do, so no deadline saves it from itself. */
  timer(worker: Worker, delay: number, fire: () => void): void {
    const { frozenFor } = worker;
    this.scheduler.after(delay, () => {
      if (worker.state !== 'running') return false;
      if (worker.frozenFor === frozenFor) return fire();
      this.timer(worker, worker.frozenFor - frozenFor, fire);
      return false;
    });
  }

  send<T>(call: Call, perform: () => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { worker, host: cluster } = call;
    return new Promise((resolve, reject) => {
      if (worker.state === 'crashed') return;
      if (signal?.aborted) return reject(new Unreachable('time ran out'));
      const slow = cluster !== undefined && this.has('slow', cluster);
      const latency = slow ? this.random.between(2 * SECOND, 9 * SECOND) : this.random.between(1, 40);
      const deliver = (effect?: Effect, lasts = 0): void => {
        const outcome = this.land(call, perform);
        const reply = (): unknown => this.inside(worker, () => outcome.then(resolve, reject));
        if (effect === 'crashAfter') this.kill(worker);
        if (effect === 'stallAfter') this.freeze(worker, lasts);
        if (effect === 'lostReply') reject(new Unreachable('no reply came'));
        outcome.then(reply, reply);
      };
      const arrive = (): unknown => {
        if (cluster !== undefined && AILMENTS.some((kind) => this.has(kind, cluster))) worker.hindered = true;
        if (cluster !== undefined && this.has('down', cluster)) return reject(new Unreachable(`${cluster} is down`));
        const { effect, lasts = 0 } = this.faultFor(call) ?? {};
        if (effect) this.sprung++;
        if (effect && !effect.startsWith('stall')) worker.hindered = true;
        if (call.name === 'table.put' && (effect === 'throttle' || effect === 'lostRequest'))
          worker.unsavedAt = this.scheduler.now();
        if (effect) this.note?.(`${worker.name}: ${effect} at ${call.name}`);
        switch (effect) {
          case 'crashBefore':
            return this.kill(worker);
          case 'throttle':
            return reject(new Throttled('slow down'));
          case 'lostRequest':
            return reject(new Unreachable('no reply came'));
          case 'lateLanding':
            this.busyUntil = Math.max(this.busyUntil, this.scheduler.now() + MAX_LATENESS);
            this.scheduler.after(this.random.between(0, MAX_LATENESS), deliver);
            return reject(new Unreachable('no reply came'));
          case 'stallBefore':
            call.frozenAt = this.scheduler.now();
            this.freeze(worker, lasts);
            return this.inside(worker, deliver);
          default:
            return deliver(effect, lasts);
        }
      };
      this.scheduler.after(latency, () => this.inside(worker, arrive));
    });
  }

  private kill(worker: Worker): void {
    worker.state = 'crashed';
    worker.endedAt = this.scheduler.now();
  }

  private freeze(worker: Worker, lasts: number): void {
    worker.frozenFor += lasts;
    worker.thawsAt = this.scheduler.now() + lasts;
    this.busyUntil = Math.max(this.busyUntil, worker.thawsAt);
  }

  private faultFor({ name, writes, args, worker }: Call): Pick<Trap, 'effect' | 'lasts'> | undefined {
    const period = Math.floor(this.scheduler.now() / (10 * MINUTE));
    if (period !== this.period.number) this.period = { number: period, start: this.calls };
    if (++this.calls === this.period.start + MOST_CALLS)
      this.scheduler.halt(new Violation('3: it never came to rest', `${name} by ${worker.name}`));
    const fits = ({ on, holding, by = '' }: Trap): boolean =>
      worker.name.startsWith(by) &&
      (on === 'write' ? writes : name.startsWith(on)) &&
      (!holding || JSON.stringify(args).includes(holding));
    const trap = this.traps.find((armed) => fits(armed) && armed.skip-- === 0);
    if (trap) {
      this.traps = this.traps.filter((armed) => armed !== trap);
      return trap;
    }
    if (this.has('throttling') && this.random.chance(this.climate.throttled)) return { effect: 'throttle' };
    if (!this.has('flakyNetwork') || !this.random.chance(this.climate.flaky)) return undefined;
    return { effect: this.random.pick(['lostRequest', 'lostReply', 'lateLanding'] as const) };
  }
}
