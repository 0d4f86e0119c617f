import type * as z from 'zod';

/** Work that a worker does for a caller who cannot. Arguments and result pass through the table: never a secret value. */
export interface JobType<Args, Result> {
  name: string;
  args: z.ZodType<Args>;
  result: z.ZodType<Result>;
}

const JOB_KEY = /^@job:(?<name>[\w-]+):\w+$/;

/** A job's row is due like a cluster's, and this key stands for it in the queue. No cluster's name starts with `@`. */
export function jobKey(name: string, id: string): string {
  return `@job:${name}:${id}`;
}

/** Undefined if the key is a cluster's. */
export function jobNameOf(key: string): string | undefined {
  return JOB_KEY.exec(key)?.groups?.name;
}

/** Each kind has its own, so that a role can be allowed one kind of job and no other. */
export function jobPartition(name: string): string {
  return `jobs#${name}`;
}
