import { count } from '../../lib/text.ts';
import { timestamp } from '../../model/duration.ts';
import type { State } from '../../model/status.ts';
import { conditionOf, type Concern, type Level } from './concerns.ts';
import { objectsAtRisk, talliesOf } from './counts.ts';
import type { Snapshot } from './snapshot.ts';

export interface Verdict {
  level: Level;
  headline: string;
  details: string[];
}

/** The first thing to read. */
export function verdictOf({ status, stalledSince, at, newTable }: Snapshot, concerns: readonly Concern[]): Verdict {
  const tallies = talliesOf(status);
  const inState = (state: State): string =>
    tallies.flatMap(({ one, many, counts }) => (counts[state] ? count(counts[state], one, many) : [])).join(', ');
  const expired = status.slots.filter((slot) => slot.state === 'failing' && conditionOf(slot, at).label === 'expired');
  const ending = status.deliveries.filter(({ atRisk }) => atRisk);
  const ended = objectsAtRisk(ending.filter(({ expiresAt = '' }) => Date.parse(expiresAt) <= at));
  const holding = (amount: number, what: string): string | false =>
    amount > 0 && `${count(amount, 'delivery holds', 'deliveries hold')} a value that ${what}.`;
  const warnings = concerns.filter(({ level, delivery }) => level === 'warn' && !delivery?.atRisk).length;
  const findings: [Level, string | false][] = [
    ['bad', stalledSince !== undefined && 'Passes have stopped: nothing is being renewed.'],
    ['bad', inState('failing') && `Failing: ${inState('failing')}.`],
    ['bad', status.aws !== undefined && stalledSince === undefined && 'The work outside clusters is failing.'],
    ['bad', expired.length > 0 && `${count(expired.length, 'slot has', 'slots have')} expired.`],
    ['bad', status.heldRemovals > 0 && `${count(status.heldRemovals, 'removal is', 'removals are')} held.`],
    ['warn', holding(ended, 'has expired')],
    ['warn', holding(objectsAtRisk(ending) - ended, 'expires soon')],
    ['warn', warnings > 0 && `${count(warnings, 'warning')}.`],
  ];
  const [first, ...others] = findings.flatMap(([level, text]) => (text ? [{ level, text }] : []));
  const stalled =
    stalledSince !== undefined &&
    `Work has been due since ${timestamp(stalledSince)}. Check the stack's schedule, or that \`tokenwheel serve\` is running. \`tokenwheel run\` does the work now.`;
  const offline = inState('offline') && `Offline, as allowed: ${inState('offline')}.`;
  return {
    level: first?.level ?? (tallies.length > 0 ? 'good' : 'quiet'),
    headline: first?.text ?? (tallies.length > 0 ? 'Nothing needs attention.' : 'There is nothing to show.'),
    details: [newTable, stalled, ...others.map(({ text }) => text), offline].flatMap((text) => text || []),
  };
}
