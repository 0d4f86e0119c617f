import { digest } from '../../lib/hash.ts';
import type { Status } from '../../model/status.ts';
import type { Trouble } from './troubles.ts';

/** One outage shows as a timeout here and a refused connection there. Every such reason ends in this advice. */
const NO_ANSWER = /the route to it/;
/** Quotations, addresses, `namespace/name`, and ids or times: any word with a digit, but for an HTTP status. */
const PARTICULARS = /"[^"]*"|[^\s/]*\/\S*|(?<![\w.:-])(?![45]\d\d\b)[\w.:-]*\d[\w.:-]*/g;

/** Gives a key that is the same for troubles whose reasons differ only in what they name. */
export function causesIn({ clusters, slots, deliveries }: Status): (trouble: Trouble) => string {
  const names = new Set([...clusters, ...deliveries].map(({ name }) => name));
  for (const { credential } of slots) names.add(credential);
  return ({ level, reason }) => {
    if (NO_ANSWER.test(reason)) return `${level} no answer`;
    const general = reason
      .replace(PARTICULARS, '_')
      .replace(/\w(?:[\w.-]*\w)?/g, (word) => (names.has(word) ? '_' : word));
    return digest([level, general]);
  };
}
