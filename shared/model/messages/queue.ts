import * as z from 'zod';
import { applicantOf } from './inbox.ts';
import { jobNameOf } from './job.ts';

/** More clusters than this, woken together, may have to wait for a worker. */
const LARGE_BATCH = 20;

/** A wake-up. What there is to do is in the table, so one that is lost or repeated does no harm. */
export type Message =
  /** `crowded`: it was sent with many others, which a silent cluster must not hold up. */
  | { cluster: string; crowded?: boolean | undefined }
  | { job: string }
  /** The name of a cluster that offers to join. Empty: all that do. */
  | { join: string };

/** `key` is that of a row that can be due: a cluster's, a job's or an inbox's. */
export function messageFor(key: string, crowded?: boolean): Message {
  const join = applicantOf(key);
  if (join !== undefined) return { join };
  return jobNameOf(key) === undefined ? { cluster: key, ...(crowded && { crowded }) } : { job: key };
}

export const messageSchema: z.ZodType<Message> = z.union([
  z.object({ job: z.string() }),
  z.object({ join: z.string() }),
  z.object({ cluster: z.string().min(1), crowded: z.boolean().optional() }),
]);

/** A message, and the FIFO group that it goes in. */
export interface Envelope {
  group: string;
  message: Message;
}

export function envelopesFor(keys: readonly string[]): Envelope[] {
  return keys.map((group) => ({ group, message: messageFor(group, keys.length > LARGE_BATCH) }));
}
