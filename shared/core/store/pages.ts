import * as z from 'zod';
import { Throttled } from '../../model/errors.ts';
import { parseAs } from '../../model/schema.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { MAX_ROW_BYTES, type Row, type RowKey } from '../../ports/services/table.ts';
import { getParts, pack, partKeys, putParts, unpack } from './parts.ts';
import { decodeRow, newRow } from './rows.ts';

// A ledger's page is one row, a list. If it outgrows that, the row becomes a head that names the page's parts, which
// lie under its key: `CLUSTER#LEDGER#PAGE#ID#INDEX`.

/** A cluster chooses what is found in it, and `status` reads every cluster's pages at once. */
const MAX_PAGE_BYTES = 4 * 2 ** 20;
const MAX_READS = 10;
const PAGE_KEY = /^[^#]*#[^#]*#[^#]*/;
const headSchema = z.object({ id: z.string(), parts: z.number() });

/** What the table has under one page's key. */
export interface StoredPage {
  key: RowKey;
  /** Missing if a first write got no further than its parts. */
  head?: Row | undefined;
  /** Any that the head does not name are left from a write that broke off. */
  parts: Row[];
}

export function pagesIn(rows: readonly Row[]): StoredPage[] {
  const pages = new Map<string, StoredPage>();
  for (const row of rows) {
    const key = PAGE_KEY.exec(row.key)?.[0] ?? row.key;
    const page = pages.get(key) ?? { key: { partition: row.partition, key }, parts: [] };
    if (key === row.key) page.head = row;
    else page.parts.push(row);
    pages.set(key, page);
  }
  return [...pages.values()];
}

function isHeadOfParts({ body }: Row): boolean {
  return body.startsWith('{');
}

export function partKeysOf(head: Row | undefined): RowKey[] {
  if (!head || !isHeadOfParts(head)) return [];
  const { id, parts } = decodeRow(head, headSchema);
  return partKeys(head, id, parts);
}

function namedParts({ head, parts }: StoredPage): (Row | undefined)[] {
  return partKeysOf(head).map(({ key }) => parts.find((part) => part.key === key));
}

/** Parts that are missing under a head that has not moved were lost with a table, so the page is empty. */
export function recordsOf<T>(page: StoredPage, schema: z.ZodType<T[]>): T[] {
  if (!page.head) return [];
  const parts = namedParts(page);
  if (parts.length === 0) return decodeRow(page.head, schema);
  return parseAs(schema, unpack(parts) ?? [], `the table's record ${page.key.partition}/${page.key.key}`);
}

/**
 * A head that is swapped during a read loses its parts, so the page is read until it is whole. Its parts are truly
 * missing only if the head is still there after they were looked for.
 */
async function wholePage(first: StoredPage, read: () => Promise<StoredPage>): Promise<StoredPage> {
  let page = first;
  for (let reads = 1; namedParts(page).includes(undefined); reads++) {
    if (reads === MAX_READS) throw new Throttled(`${page.key.key} kept changing while it was being read. Try again.`);
    const before = page.head?.revision;
    page = await read();
    if (page.head?.revision === before) break;
  }
  return page;
}

/** Uses Query alone, which is all that some roles may. */
export async function queryPages(deps: StoreDeps, partition: string, prefix?: string): Promise<Row[]> {
  const found = await deps.table.query(partition, prefix === undefined ? undefined : { prefix });
  if (!found.some(isHeadOfParts)) return found;
  const rows: Row[] = [];
  for (const first of pagesIn(found)) {
    const { key } = first;
    const { head, parts } = await wholePage(first, async () => {
      const pages = pagesIn(await deps.table.query(partition, { prefix: key.key }));
      return pages.find((page) => page.key.key === key.key) ?? { key, parts: [] };
    });
    rows.push(...(head ? [head] : []), ...parts);
  }
  return rows;
}

/** Uses GetItem alone, which is all that other roles may. */
export async function getPage(deps: StoreDeps, key: RowKey): Promise<StoredPage> {
  const read = async (): Promise<StoredPage> => {
    const head = await deps.table.get(key);
    return { key, head, parts: (await getParts(deps, partKeysOf(head))).filter((part) => part !== undefined) };
  };
  return wholePage(await read(), read);
}

/** The row that puts these records in force. Its parts, if it needs any, have been written. */
export async function stagePage(deps: StoreDeps, key: RowKey, records: readonly unknown[]): Promise<Row> {
  const whole = newRow(deps, key, records);
  const bytes = Buffer.byteLength(whole.body);
  if (bytes <= MAX_ROW_BYTES) return whole;
  if (bytes > MAX_PAGE_BYTES) {
    throw new Error(
      `the records in ${key.key} are over the limit of ${MAX_PAGE_BYTES / 2 ** 20} MiB. Declare or adopt less in this cluster.`,
    );
  }
  const parts = pack(whole.body);
  const head = newRow(deps, key, { id: whole.revision, parts: parts.length });
  await putParts(deps, partKeysOf(head), parts);
  return head;
}

/** What cannot be deleted now is seen by the next pass, so this never fails. */
export async function discardParts(deps: StoreDeps, keys: readonly RowKey[]): Promise<void> {
  await Promise.allSettled(keys.map((key) => deps.table.delete(key)));
}
