import { MINUTE, SECOND } from '../../model/duration.ts';

const FIRST_BACKOFF = 30 * SECOND;
export const LONGEST_BACKOFF = 10 * MINUTE;

/** How long to stay away from something that has failed this many times in a row. */
export function backoff(failures: number): number {
  return Math.min(FIRST_BACKOFF * 2 ** (failures - 1), LONGEST_BACKOFF);
}
