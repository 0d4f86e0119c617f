import * as z from 'zod';
import { InputError } from './errors.ts';
import { parsedBy } from './schema.ts';

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS: Readonly<Record<string, number>> = {
  ns: 1e-6,
  us: 1e-3,
  µs: 1e-3,
  μs: 1e-3,
  ms: 1,
  s: SECOND,
  m: MINUTE,
  h: HOUR,
  d: DAY,
};
const TERM = /(\d+(?:\.\d*)?|\.\d+)(ns|us|µs|μs|ms|s|m|h|d)/gy;
/** Go's own limit. */
const LONGEST = 2_562_047 * HOUR;

/** Milliseconds from Go's duration syntax, plus `d` for 24 hours. */
export function parseDuration(text: string): number {
  if (text === '0') return 0;
  if (/^\d+(\.\d*)?$/.test(text)) throw new InputError(`"${text}" has no unit. Write ${text}s, ${text}m or ${text}h.`);
  const terms = [...text.matchAll(TERM)];
  if (text === '' || terms.map(([term]) => term).join('') !== text) {
    throw new InputError(`"${text}" is not a duration. Write one such as 90m, 1h30m or 7d.`);
  }
  const total = terms.reduce((sum, [, amount, unit]) => sum + Number(amount) * (UNITS[unit ?? ''] ?? 0), 0);
  if (total > LONGEST) throw new InputError(`"${text}" is too long. The longest duration is 292 years.`);
  return Math.round(total);
}

/** The shortest text that `parseDuration` reads back as the same time. */
export function formatDuration(milliseconds: number): string {
  let rest = Math.round(milliseconds);
  let text = '';
  for (const unit of ['d', 'h', 'm', 's', 'ms']) {
    const size = UNITS[unit] ?? 1;
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || '0s';
}

/** RFC 3339 in UTC. */
export function timestamp(time: number): string {
  return new Date(time).toISOString().replace('.000Z', 'Z');
}

export const durationSchema: z.ZodString = z.string().max(64).check(parsedBy(parseDuration));
