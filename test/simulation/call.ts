import type { Document } from './history.ts';

/** One run of a function or a command. */
export interface Worker {
  name: string;
  startedAt: number;
  /** How far its clock is ahead. */
  skew: number;
  state: 'running' | 'crashed' | 'ended';
  endedAt?: number;
  /** It was killed, or a fault has made one of its calls fail. */
  hindered?: boolean;
  /** When a fault last kept one of its writes from the table. */
  unsavedAt?: number;
  /** When one of its writes of slots' records last reached the table. */
  savedSlotsAt?: number;
  /** All the time that it has spent frozen, and when it last thaws. */
  frozenFor: number;
  thawsAt: number;
  /** Its first write to a cluster or to Secrets Manager. */
  wrote?: string;
  /** What it was started for, where the checker must know. */
  applies?: Document | undefined;
  sweeps?: { confirm: boolean } | undefined;
}

/** No fault has kept it from recording what it saw. */
export function isUntroubled({ hindered, state, frozenFor }: Worker): boolean {
  return !hindered && state !== 'crashed' && frozenFor === 0;
}

/** One call from the product to the world. */
export interface Call {
  worker: Worker;
  /** Such as `secrets.promote`. */
  name: string;
  args: readonly unknown[];
  writes: boolean;
  /** The name that the twin goes or went by, and the twin. */
  cluster?: string | undefined;
  host?: string | undefined;
  /** The bearer token that it carries. */
  token?: string | undefined;
  /** When its worker froze with this call already on its way. */
  frozenAt?: number;
}
