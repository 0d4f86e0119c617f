import { gunzipSync, gzipSync } from 'node:zlib';
import { z } from 'zod';
import { DAY } from '../../model/duration.ts';
import { jobNameOf, jobPartition } from '../../model/job.ts';
import { jsonOf } from '../../model/schema.ts';
import type { Row, RowKey } from '../../model/table.ts';
import type { Books } from '../../model/world.ts';
import { decodeRow, newRow, unchanged } from './rows.ts';

const PART_LENGTH = 300_000;

const jobSchema = z.object({
  actor: z.string(),
  state: z.enum(['waiting', 'running', 'ended']),
  /** When it must have left this state. After that, nobody waits for it. */
  until: z.number(),
  /** How many rows its arguments and its outcome take: either can outgrow one. */
  args: z.number(),
  outcome: z.number(),
});
export type JobRecord = z.infer<typeof jobSchema>;
export type StoredJob = JobRecord & { row: Row };
type Payload = 'args' | 'outcome';

function rowKey(key: string, suffix: string = ''): RowKey {
  return { partition: jobPartition(jobNameOf(key) ?? ''), key: key + suffix };
}

function partKeys(key: string, payload: Payload, length: number): RowKey[] {
  return Array.from({ length }, (_, index) => rowKey(key, `#${payload}#${index}`));
}

export async function loadJob(books: Books, key: string): Promise<StoredJob | undefined> {
  const row = await books.table.get(rowKey(key));
  return row && { ...decodeRow(row, jobSchema), row };
}

/** Undefined if the job is no longer as it was `before`. */
export async function saveJob(
  books: Books,
  key: string,
  job: JobRecord,
  before?: StoredJob,
): Promise<StoredJob | undefined> {
  const now = books.clock.now();
  const times = { discardAt: now + DAY, dueAt: job.state === 'waiting' ? now : undefined };
  const row = newRow(books, rowKey(key), jobSchema.parse(job), times);
  return (await books.table.put(row, unchanged(before?.row))) ? { ...job, row } : undefined;
}

/** Gives the number of rows. */
export async function savePayload(books: Books, key: string, payload: Payload, value: object): Promise<number> {
  const packed = gzipSync(JSON.stringify(value)).toString('base64');
  const keys = partKeys(key, payload, Math.ceil(packed.length / PART_LENGTH));
  for (const [index, part] of keys.entries()) {
    const text = packed.slice(index * PART_LENGTH, (index + 1) * PART_LENGTH);
    await books.table.put(newRow(books, part, text, { discardAt: books.clock.now() + DAY }));
  }
  return keys.length;
}

export async function loadPayload(books: Books, job: StoredJob, payload: Payload): Promise<unknown> {
  const rows = await Promise.all(partKeys(job.row.key, payload, job[payload]).map((key) => books.table.get(key)));
  const parts = rows.map((row) => {
    if (!row) throw new Error(`part of the record of ${job.row.key} is missing`);
    return decodeRow(row, z.string());
  });
  return jsonOf(gunzipSync(Buffer.from(parts.join(''), 'base64')).toString());
}

/** False if the job has moved on since it was read. */
export async function deleteJob(books: Books, { row, args, outcome }: StoredJob): Promise<boolean> {
  if (!(await books.table.delete(row, row.revision))) return false;
  const parts = [...partKeys(row.key, 'args', args), ...partKeys(row.key, 'outcome', outcome)];
  await Promise.all(parts.map((key) => books.table.delete(key)));
  return true;
}
