import pMap from 'p-map';
import type * as z from 'zod';
import { jitter, withRetries } from '../../lib/retry.ts';
import { Throttled } from '../../model/errors.ts';
import { jsonOf, parseAs } from '../../model/schema.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Expected, Row, RowKey } from '../../ports/services/table.ts';

/** Raised whenever an older release could misread a record or drop part of it. */
export const FORMAT = 3;

/** Of every row but the inventory's head, so that a deploy can roll back until that one has been written. */
const ROW_FORMAT = 2;
const MAX_CONTENDED_ATTEMPTS = 40;

type RowTimes = Pick<Row, 'dueAt' | 'discardAt'>;

export function decodeRow<T>(row: Row, schema: z.ZodType<T>): T {
  const what = `the table's record ${row.partition}/${row.key}`;
  if (row.format > FORMAT) {
    throw new Error(`${what} has format ${row.format}, and this tokenwheel reads up to ${FORMAT}. Upgrade tokenwheel.`);
  }
  return parseAs(schema, jsonOf(row.body), what);
}

export function newRow(deps: StoreDeps, { partition, key }: RowKey, value: unknown, times: RowTimes = {}): Row {
  return { partition, key, revision: deps.newId(), format: ROW_FORMAT, body: JSON.stringify(value), ...times };
}

/** The condition that a row is still as it was read. */
export function unchanged(row: Pick<Row, 'revision'> | undefined): Expected {
  return row ? { revision: row.revision } : 'absent';
}

export async function loadRow<T>(deps: StoreDeps, key: RowKey, schema: z.ZodType<T>): Promise<T | undefined> {
  const row = await deps.table.get(key);
  return row && decodeRow(row, schema);
}

class Contended extends Throttled {}

/** Repeats a read-and-conditional-write until it answers true, stepping aside for other writers. */
export async function untilWritten(deps: StoreDeps, what: string, attempt: () => Promise<boolean>): Promise<void> {
  const write = async (): Promise<void> => {
    if (!(await attempt())) throw new Contended(`too many others are writing ${what}. Try again.`);
  };
  await withRetries(deps.clock, write, (error, tries) => {
    if (!(error instanceof Contended) || tries === MAX_CONTENDED_ATTEMPTS) return undefined;
    return tries === 1 ? 0 : jitter(deps.newId(), (tries - 1) * 25);
  });
}

/** What a row held at one revision. */
export interface Seen<T> {
  revision: string;
  value: T;
}

/**
 * Changes a row by compare-and-swap. `change` gives undefined to leave it be; the result is what was written.
 * With `seen`, the write is tried without a read. If the row has moved on since, that costs one call more.
 */
export async function swapRow<T>(
  deps: StoreDeps,
  key: RowKey,
  schema: z.ZodType<T>,
  change: (value: T | undefined) => T | undefined,
  { times, seen }: { times?: (value: T) => RowTimes; seen?: Seen<T> | 'absent' | undefined } = {},
): Promise<Seen<T> | undefined> {
  let written: Seen<T> | undefined;
  const write = async (value: T, over: Pick<Row, 'revision'> | undefined): Promise<boolean> => {
    const row = newRow(deps, key, value, times?.(value));
    if (await deps.table.put(row, unchanged(over))) written = { revision: row.revision, value };
    return written !== undefined;
  };
  const last = seen === 'absent' ? undefined : seen;
  const guess = seen && change(last?.value);
  // Only a fresh read can show that there is nothing to write.
  if (guess !== undefined && (await write(guess, last))) return written;
  await untilWritten(deps, `${key.partition}/${key.key}`, async () => {
    const row = await deps.table.get(key);
    const next = change(row && decodeRow(row, schema));
    return next === undefined || write(next, row);
  });
  return written;
}

/** `swapRow`, for a caller that has no use for revisions. */
export async function modifyRow<T>(
  deps: StoreDeps,
  key: RowKey,
  schema: z.ZodType<T>,
  change: (value: T | undefined) => T | undefined,
  times: (value: T) => RowTimes = () => ({}),
): Promise<T | undefined> {
  return (await swapRow(deps, key, schema, change, { times }))?.value;
}

/** With more clusters than this to read, one query for the whole fleet is cheaper. */
export const WORTH_READING_ALL = 25;

export async function loadEach<T>(
  names: Iterable<string>,
  load: (name: string) => Promise<T>,
): Promise<Map<string, T>> {
  return new Map(await pMap(names, async (name) => [name, await load(name)] as const, { concurrency: 32 }));
}
