import * as z from 'zod';
import { DAY } from '../../model/duration.ts';
import { jobNameOf, jobPartition } from '../../model/messages/job.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, RowKey } from '../../ports/services/table.ts';
import { getParts, pack, partKeys, putParts, unpack } from '../store/parts.ts';
import { decodeRow, newRow, unchanged } from '../store/rows.ts';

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

function rowKey(key: string): RowKey {
  return { partition: jobPartition(jobNameOf(key) ?? ''), key };
}

export async function loadJob(deps: StoreDeps, key: string): Promise<StoredJob | undefined> {
  const row = await deps.table.get(rowKey(key));
  return row && { ...decodeRow(row, jobSchema), row };
}

/** Undefined if the job is no longer as it was `before`. Nobody but its worker writes one that is running. */
export async function saveJob(
  deps: StoreDeps,
  key: string,
  job: JobRecord,
  before?: StoredJob | 'anyway',
): Promise<StoredJob | undefined> {
  const now = deps.clock.now();
  const times = { discardAt: now + DAY, dueAt: job.state === 'waiting' ? now : undefined };
  const row = newRow(deps, rowKey(key), jobSchema.parse(job), times);
  return (await deps.table.put(row, before === 'anyway' ? undefined : unchanged(before?.row)))
    ? { ...job, row }
    : undefined;
}

/** Gives the number of rows. */
export async function savePayload(deps: StoreDeps, key: string, payload: Payload, value: object): Promise<number> {
  const parts = pack(JSON.stringify(value));
  await putParts(deps, partKeys(rowKey(key), payload, parts.length), parts, { discardAt: deps.clock.now() + DAY });
  return parts.length;
}

export async function loadPayload(deps: StoreDeps, job: StoredJob, payload: Payload): Promise<unknown> {
  const rows = await getParts(deps, partKeys(job.row, payload, job[payload]));
  if (rows.includes(undefined)) throw new Error(`part of the record of ${job.row.key} is missing`);
  return unpack(rows);
}

/** False if the job has moved on since it was read. */
export async function deleteJob(deps: StoreDeps, { row, args, outcome }: StoredJob): Promise<boolean> {
  if (!(await deps.table.delete(row, row.revision))) return false;
  const parts = [...partKeys(row, 'args', args), ...partKeys(row, 'outcome', outcome)];
  await Promise.all(parts.map((key) => deps.table.delete(key)));
  return true;
}
