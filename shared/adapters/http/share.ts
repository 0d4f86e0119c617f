import { BYTES_PER_MARK, countMarks, MAX_JSON_MARKS } from '../../lib/json-bulk.ts';
import { SECOND } from '../../model/duration.ts';
import { Throttled } from '../../model/errors.ts';
import { afterNextCollection, collectGarbage, HEAP_LIMIT, heapUsed } from './heap.ts';

// One budget for all that this process reads. When it is full, the connection that has read most waits for room, and
// other large ones that need more give way, so no two wait for each other. One that has had its turn is made to give way.

const MIB = 2 ** 20;
/** Of the heap. The rest is for a reply's text, which is there before it can be weighed. */
const BUDGET = 0.5;
/** So that a pass which has filled the budget can still write. */
const BUDGET_FOR_SHORT_REPLIES = 0.65;
const SHORT_REPLY = 64 * 1024;
/** A connection that has read no more than this neither waits nor gives way. */
const SMALL_SHARE = 2 * MIB;
/** Of the heap. One that has read less is never stopped for a larger one's sake. */
const FAIR_SHARE = BUDGET / 8;
const TURN = 10 * SECOND;
/** A turn, and the time for its pass to end. */
export const PATIENCE = TURN + 5 * SECOND;

/** A reply was dropped unparsed, for want of memory. */
export class NoRoom extends Throttled {
  /** What it takes to read it again: its text, and what that is parsed into. */
  readonly needs: number;

  constructor(what: string, needs: number) {
    super(`${what} was one of too many large replies at once. It will be asked for again.`);
    this.needs = needs;
  }
}

/** Held weakly: a connection is never closed, and what it has read goes when it does. */
const large = new Set<WeakRef<Share>>();

function forgetCollected(): void {
  for (const reference of large) if (!reference.deref()) large.delete(reference);
}

function largeShares(): Share[] {
  return [...large].flatMap((reference) => reference.deref() ?? []);
}

function fits(bytes: number, budget: number): boolean {
  return heapUsed() + bytes <= HEAP_LIMIT * budget;
}

/** One connection's part of the budget. */
export class Share {
  /** How to end each read that is under way. */
  readonly reads = new Set<() => void>();
  private taken = 0;
  private largeSince = Infinity;
  private gaveWay = false;

  /** Once it has given way it makes no more calls, so that its pass ends and lets go of what it holds. */
  throwIfGaveWay(): void {
    if (!this.gaveWay) return;
    throw new Throttled(
      'this cluster gave way to another, since there were too many large replies at once. It will be served again.',
    );
  }

  /** Throws `NoRoom` unless this text can be parsed now. It never waits: texts would pile up meanwhile. */
  admit(text: string, what: string): void {
    const cost = text.length + countMarks(text, MAX_JSON_MARKS) * BYTES_PER_MARK;
    if (this.taken + cost > SMALL_SHARE) {
      const budget = cost <= SHORT_REPLY ? BUDGET_FOR_SHORT_REPLIES : BUDGET;
      if (!fits(cost, budget)) collectGarbage();
      if (!fits(cost, budget)) throw this.refusal(what, text.length + cost);
      if (this.taken <= SMALL_SHARE) this.becomeLarge();
    }
    this.taken += cost;
  }

  /** Ends once the reply would fit, or throws by `deadline`. */
  async waitForRoom(refusal: NoRoom, deadline: number, signal: AbortSignal | undefined): Promise<void> {
    do {
      this.settleWhoGoesOn();
      this.throwIfGaveWay();
      if (signal?.aborted || performance.now() > deadline) throw refusal;
      await afterNextCollection();
    } while (!fits(refusal.needs, BUDGET) && this.hasRivals());
  }

  private settleWhoGoesOn(): void {
    if (this.gaveWay) return;
    // Of two that are as large, the earlier is first.
    const ranking = largeShares()
      .filter(({ gaveWay }) => !gaveWay)
      .sort((a, b) => b.taken - a.taken);
    const worthStopping = Math.min(this.taken, HEAP_LIMIT * FAIR_SHARE);
    const overdue = ranking.find(
      (other) => other !== this && other.taken > worthStopping && performance.now() > other.largeSince + TURN,
    );
    if (overdue) overdue.giveWay();
    else if (ranking.indexOf(this) > 0) this.giveWay();
  }

  private hasRivals(): boolean {
    return largeShares().some((other) => other !== this);
  }

  private refusal(what: string, needs: number): Error {
    if (this.hasRivals()) return new NoRoom(what, needs);
    return new Error(
      `${what} takes this process over the limit of ${Math.round((HEAP_LIMIT * BUDGET) / MIB)} MiB of memory. Name fewer namespaces, or remove objects that are not needed.`,
    );
  }

  private becomeLarge(): void {
    forgetCollected();
    large.add(new WeakRef(this));
    this.largeSince = performance.now();
  }

  /** A write that is under way is left to finish. */
  private giveWay(): void {
    this.gaveWay = true;
    for (const end of this.reads) end();
  }
}
