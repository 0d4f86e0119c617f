import { closest, distance } from 'fastest-levenshtein';
import { redact } from '../lib/redact.ts';

/** The user's input is wrong and nothing was changed. The message names the cause and the fix. */
export class InputError extends Error {
  override readonly name: string = 'InputError';
}

/** No answer came, so nothing is known: this is never a rejection, and never "gone". */
export class Unreachable extends Error {
  override readonly name: string = 'Unreachable';
}

/** The service asked us to slow down. The work is tried again shortly and does not count as failed. */
export class Throttled extends Error {
  override readonly name: string = 'Throttled';
}

/** Something else is at work. It is looked at again soon, and counts as failing once `limit` has passed. */
export class Pending extends Error {
  override readonly name: string = 'Pending';
  /** Milliseconds. Omitted: the usual limit. */
  readonly limit: number | undefined;

  constructor(message: string, limit?: number) {
    super(message);
    this.limit = limit;
  }
}

/** The way to a cluster or a source no longer exists, so waiting will not bring it within reach. */
export class NoWayIn extends InputError {}

/** A server answered with an error status. */
export class Refused extends Error {
  override readonly name: string = 'Refused';
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** RBAC, or tokenwheel's own admission policy, does not let the login do this. */
export class LacksRight extends Refused {
  readonly byPolicy: boolean;

  constructor(message: string, byPolicy: boolean = false) {
    super(403, message);
    this.byPolicy = byPolicy;
  }
}

/** An authenticating proxy does not know the login. Unlike a 401, it is no proof that a token is dead. */
export class NotLoggedIn extends Error {
  override readonly name: string = 'NotLoggedIn';
}

/** A plan left this out: trying it would change something, or send a secret where the current configuration does not. */
export class NotTried extends Error {
  override readonly name: string = 'NotTried';
}

/** The pass can no longer record what it does, so it must not do anything more. */
export class PassLost extends Error {
  override readonly name: string = 'PassLost';
}

const MAX_REASON_LENGTH = 600;

export function isRefused(error: unknown, ...statuses: number[]): error is Refused {
  return error instanceof Refused && statuses.includes(error.status);
}

export function isRejectedLogin(error: unknown): boolean {
  return isRefused(error, 401) || error instanceof NotLoggedIn;
}

/** Another writer was first. That is no fault: the work is still due, and the next pass sees what the other did. */
export function isLostRace(error: unknown): boolean {
  return error instanceof PassLost && !error.cause;
}

export function messageOf(error: unknown): string {
  // Not `instanceof`: errors from Node's own modules belong to another realm under a VM.
  return typeof error === 'object' && error !== null && 'message' in error ? String(error.message) : String(error);
}

/** One bounded line, safe to store, log and print. */
export function reasonOf(error: unknown): string {
  return printable(redact(messageOf(error))).slice(0, MAX_REASON_LENGTH);
}

/** Text from elsewhere must not move a terminal's cursor, reorder a line or forge a log entry. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]+/gu, ' ');
}

/** The end of a message about an unknown name: the nearest known one, or else the choices. */
export function suggest(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'There are none yet.';
  // Of two that are as near, swapped letters are likelier than extra ones.
  const lengthOff = (other: string): number => Math.abs(other.length - name.length);
  const nearest = closest(
    name,
    known.toSorted((a, b) => lengthOff(a) - lengthOff(b)),
  );
  if (name !== '' && distance(name.toLowerCase(), nearest.toLowerCase()) <= Math.max(2, name.length / 3)) {
    return `Did you mean "${nearest}"?`;
  }
  return `Use one of: ${known.slice(0, 20).join(', ')}${known.length > 20 ? ', ...' : ''}.`;
}

/** The result, or undefined if the user's input does not allow one. */
export function unlessInvalid<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

/** For a read whose result, if it is not usable, is what the caller is about to mend or to do without. */
export function unlessUnusable(error: unknown): undefined {
  if (!(error instanceof InputError)) throw error;
}
