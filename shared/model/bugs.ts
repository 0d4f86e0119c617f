import { redact } from '../lib/redact.ts';
import { reasonOf } from './errors.ts';

/** What the language and the libraries throw at a mistake of ours. tokenwheel's own errors have other names. */
const BUG = /^(Type|Range|Reference|Syntax|URI|Assertion|Zod)Error$/;
const FRAME = /^ {4}at \S.*(:\d+:\d+\)?|\((<anonymous>|index \d+)\))$/;

/** Where an unexpected error was thrown, a frame to a line, without its message. Undefined for an expected one. */
export function stackOf(error: unknown): string | undefined {
  if (typeof error !== 'object' || error === null) return undefined;
  const { name, message, stack, cause } = error as Partial<Error>;
  if (!BUG.test(name ?? '')) return stackOf(cause);
  // A message may quote a value, in lines that look like frames.
  const lines = (stack ?? '').replace(message ?? '', '').split('\n');
  return redact(lines.filter((line) => FRAME.test(line)).join('\n'));
}

interface StackLog {
  warn(message: string, fields: { reason: string; stack: string }): void;
}

/** The reason to record or to report. If the error is a bug, its stack goes to the log first. */
export function loggedReason(log: StackLog, error: unknown): string {
  const [reason, stack] = [reasonOf(error), stackOf(error)];
  if (stack !== undefined) log.warn('an unexpected error', { reason, stack });
  return reason;
}
