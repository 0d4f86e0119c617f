import type { PassResult } from '../../shared/core/reconcile/close.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { paint } from './style.ts';

const BAR_WIDTH = 24;
/** More of one action than this in one pass is told as a count. */
const MOST_TOLD = 5;

function subjectsOf(events: PassResult['events']): string {
  const deliveries = events.filter(({ delivery }) => delivery !== undefined).length;
  const counts = [
    events.length > deliveries && count(events.length - deliveries, 'credential'),
    deliveries > 0 && count(deliveries, 'delivery', 'deliveries'),
  ];
  return counts.filter(Boolean).join(' and ');
}

/** What is going on, on stderr: a line for each thing done, and on a terminal a bar beneath them. */
export class Progress {
  private passes = 0;
  private showing = false;
  private readonly complete: (line: string) => string;

  /** `complete` fills in what the commands in a line leave out. */
  constructor(complete: (line: string) => string) {
    this.complete = complete;
  }

  say(line: string): void {
    this.clear();
    process.stderr.write(`${printable(this.complete(line))}\n`);
  }

  warn(line: string): void {
    this.clear();
    process.stderr.write(`${paint('yellow', 'warning:', process.stderr)} ${printable(this.complete(line))}\n`);
  }

  pass({ cluster, events }: PassResult, waiting: number): void {
    for (const action of new Set(events.map((event) => event.action))) {
      const alike = events.filter((event) => event.action === action);
      if (alike.length > MOST_TOLD) this.say(`${cluster}: ${action} ${subjectsOf(alike)}`);
      for (const { credential, delivery, reason } of alike.length > MOST_TOLD ? [] : alike) {
        this.say(`${cluster}: ${[action, delivery ?? credential].join(' ').trim()}: ${reason}`);
      }
    }
    this.bar(++this.passes, this.passes + waiting);
  }

  private bar(done: number, total: number): void {
    if (!process.stderr.isTTY) return;
    const filled = Math.round((BAR_WIDTH * done) / total);
    this.clear();
    process.stderr.write(`[${'#'.repeat(filled).padEnd(BAR_WIDTH, '.')}] ${done}/${total} passes`);
    this.showing = true;
  }

  clear(): void {
    if (!this.showing) return;
    process.stderr.cursorTo(0);
    process.stderr.clearLine(0);
    this.showing = false;
  }
}
