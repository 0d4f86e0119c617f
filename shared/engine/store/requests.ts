import pMap from 'p-map';
import { DAY, MINUTE } from '../../model/duration.ts';
import { requestSchema, type Request } from '../../model/records.ts';
import type { Row } from '../../model/table.ts';
import type { Books } from '../../model/world.ts';
import { decodeRow, loadRow, newRow, unchanged } from './rows.ts';
import { markDueAt, wake } from './schedule.ts';

const PARTITION = 'requests';
/** Milliseconds: two of the 50 writes a second that Secrets Manager allows an account. */
const TIME_PER_ROTATION = 40;
const HEAD_START = MINUTE;

/** A request as it was read. It is completed only if it is still that. */
export interface StoredRequest {
  request: Request;
  row: Row;
}

/** Nothing is left of it but the news that part was refused. */
function isSpent(request: Request): boolean {
  return request.refused !== undefined && request.credentials?.length === 0;
}

function rowOf(books: Books, cluster: string, request: Request): Row {
  // A cluster that stays away would pile up syncs, and its return is a resync anyway.
  const discardAt = request.action === 'sync' || isSpent(request) ? request.at + DAY : undefined;
  return newRow(books, { partition: PARTITION, key: `${cluster}#${request.id}` }, request, { discardAt });
}

/**
 * Spreads a large rotation over the time that it must take anyway, in the order given. Otherwise it would fill the
 * queue, and a value that came due meanwhile could expire behind it.
 */
function paced(shares: ReadonlyMap<string, Request>): [string, Request][] {
  let slots = 0;
  return [...shares].map(([cluster, request]) => {
    const wait = slots * TIME_PER_ROTATION - HEAD_START;
    if (request.action === 'rotate') slots += request.credentials?.length ?? 1;
    return [cluster, wait > 0 ? { ...request, notBefore: request.at + wait } : request];
  });
}

/** Records each cluster's share, then wakes those whose turn it is. A share replaces an earlier one with the same id. */
export async function submitRequests(books: Books, shares: ReadonlyMap<string, Request>): Promise<void> {
  const turns = paced(shares);
  const record = async ([cluster, request]: [string, Request]): Promise<void> => {
    await books.table.put(rowOf(books, cluster, request));
    if (request.notBefore !== undefined) await markDueAt(books, cluster, request.notBefore);
  };
  await pMap(turns, record, { concurrency: 16 });
  await wake(
    books,
    turns.flatMap(([cluster, { notBefore }]) => (notBefore === undefined ? [cluster] : [])),
  );
}

/** Oldest first. */
export async function loadRequests(books: Books, cluster: string): Promise<StoredRequest[]> {
  const rows = await books.table.query(PARTITION, { prefix: `${cluster}#` });
  return rows
    .map((row) => ({ row, request: decodeRow(row, requestSchema) }))
    .filter(({ request }) => !isSpent(request))
    .sort((a, b) => a.request.at - b.request.at);
}

export function loadRequest(books: Books, cluster: string, id: string): Promise<Request | undefined> {
  return loadRow(books, { partition: PARTITION, key: `${cluster}#${id}` }, requestSchema);
}

/** Keeps what is left of a request, or deletes it when that is nothing. */
export async function advanceRequest(
  books: Books,
  cluster: string,
  { row }: StoredRequest,
  left: Request | undefined,
): Promise<void> {
  if (!left) await books.table.delete(row, row.revision);
  else if (JSON.stringify(left) !== row.body) await books.table.put(rowOf(books, cluster, left), unchanged(row));
}
