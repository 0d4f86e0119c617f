import pMap from 'p-map';
import { DAY, MINUTE } from '../../model/duration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, RowKey } from '../../ports/services/table.ts';
import { isOpen } from './migrations/format-1.ts';
import { requestSchema, type Request } from './records.ts';
import { decodeRow, loadEach, loadRow, newRow, unchanged, WORTH_READING_ALL } from './rows.ts';
import { expectToWake, markDue, markDueAt, wake } from './schedule.ts';

const PARTITION = 'requests';
/** Finished requests, apart from those that every pass reads. Their keys start with the id, to be read together. */
const OUTCOMES_PARTITION = 'outcomes';
const OUTCOME_KEPT = 7 * DAY;
/** These leave no outcome: what they did shows in the records. */
const UNANSWERED: readonly Request['action'][] = ['sync', 'sweep', 'remove'];
/** Milliseconds: two of the 50 writes a second that Secrets Manager allows an account. */
const TIME_PER_ROTATION = 40;
const HEAD_START = MINUTE;

/** A request as it was read. It is completed only if it is still that. */
export interface StoredRequest {
  request: Request;
  row: Row;
}

/** Whether a request is done only once values have been seen refused. */
export function revokes({ action, revokeNow }: Pick<Request, 'action' | 'revokeNow'>): boolean {
  return action === 'revoke' || action === 'revokeGeneration' || (action === 'rotate' && revokeNow === true);
}

function isFinished({ credentials, owed }: Request): boolean {
  return credentials?.length === 0 && owed === undefined;
}

function rowOf(deps: StoreDeps, cluster: string, request: Request): Row {
  // A cluster that stays away would pile up syncs, and its return is a resync anyway.
  const discardAt = request.action === 'sync' ? request.at + DAY : undefined;
  return newRow(deps, { partition: PARTITION, key: `${cluster}#${request.id}` }, request, { discardAt });
}

/** How long the last of so many rotations has to wait for its turn. */
export function timeToRotate(slots: number): number {
  return Math.max(slots * TIME_PER_ROTATION - HEAD_START, 0);
}

/**
 * Spreads a large rotation over the time that it must take anyway, in the order given. Otherwise it would fill the
 * queue, and a value that came due meanwhile could expire behind it.
 */
function paced(shares: ReadonlyMap<string, Request>): [string, Request][] {
  let slots = 0;
  return [...shares].map(([cluster, request]) => {
    const wait = timeToRotate(slots);
    if (request.action === 'rotate') slots += request.credentials?.length ?? 1;
    return [cluster, wait > 0 ? { ...request, notBefore: request.at + wait } : request];
  });
}

/** Records each cluster's share, then wakes those whose turn it is. A share replaces an earlier one with the same id. */
export async function submitRequests(deps: StoreDeps, shares: ReadonlyMap<string, Request>): Promise<void> {
  const turns = paced(shares);
  const record = async ([cluster, request]: [string, Request]): Promise<void> => {
    // Due first, so that the next tick serves a revocation even if its caller dies before waking the cluster.
    if (request.notBefore === undefined && revokes(request)) await markDue(deps, [cluster]);
    await deps.table.put(rowOf(deps, cluster, request));
    if (request.notBefore !== undefined) await markDueAt(deps, cluster, request.notBefore);
  };
  const due = turns.flatMap(([cluster, { notBefore }]) => (notBefore === undefined ? [cluster] : []));
  await Promise.all([pMap(turns, record, { concurrency: 32 }), expectToWake(deps, due)]);
  await wake(deps, due, { urgent: [...shares.values()].some(revokes) });
}

/** Oldest first. */
export async function loadRequests(deps: StoreDeps, cluster: string): Promise<StoredRequest[]> {
  const rows = await deps.table.query(PARTITION, { prefix: `${cluster}#` });
  return rows
    .map((row) => ({ row, request: decodeRow(row, requestSchema) }))
    .filter(({ request }) => isOpen(request))
    .sort((a, b) => a.request.at - b.request.at);
}

/** Every cluster's open requests, in one read. */
export async function loadAllRequests(deps: StoreDeps): Promise<Map<string, Request[]>> {
  const byCluster = new Map<string, Request[]>();
  for (const row of await deps.table.query(PARTITION)) {
    const [cluster, request] = [row.key.slice(0, row.key.indexOf('#')), decodeRow(row, requestSchema)];
    if (isOpen(request)) byCluster.set(cluster, [...(byCluster.get(cluster) ?? []), request]);
  }
  return byCluster;
}

function outcomeKey(id: string, cluster: string): RowKey {
  return { partition: OUTCOMES_PARTITION, key: `${id}#${cluster}` };
}

/** These clusters' shares of a request, open or finished. One that is not open is looked for after that, since they move. */
export async function loadShares(
  deps: StoreDeps,
  id: string,
  clusters: readonly string[],
): Promise<Map<string, Request | undefined>> {
  const openKey = (cluster: string): string => `${cluster}#${id}`;
  if (clusters.length <= WORTH_READING_ALL) {
    return loadEach(clusters, async (cluster) => {
      const finished = (): Promise<Request | undefined> => loadRow(deps, outcomeKey(id, cluster), requestSchema);
      const [open, outcome] = await Promise.all([
        loadRow(deps, { partition: PARTITION, key: openKey(cluster) }, requestSchema),
        finished(),
      ]);
      return open ?? outcome ?? finished();
    });
  }
  const byKey = (rows: Row[]): Map<string, Row> => new Map(rows.map((row) => [row.key, row]));
  const open = byKey(await deps.table.query(PARTITION));
  const finished = byKey(await deps.table.query(OUTCOMES_PARTITION, { prefix: `${id}#` }));
  return new Map(
    clusters.map((cluster) => {
      const row = open.get(openKey(cluster)) ?? finished.get(outcomeKey(id, cluster).key);
      return [cluster, row && decodeRow(row, requestSchema)];
    }),
  );
}

/** Records how far a request has come. One that is finished moves to the outcomes. */
export async function advanceRequest(
  deps: StoreDeps,
  cluster: string,
  { row }: StoredRequest,
  next: Request,
): Promise<void> {
  if (!isFinished(next)) {
    if (JSON.stringify(next) !== row.body) await deps.table.put(rowOf(deps, cluster, next), unchanged(row));
    return;
  }
  if (!UNANSWERED.includes(next.action)) {
    const times = { discardAt: deps.clock.now() + OUTCOME_KEPT };
    await deps.table.put(newRow(deps, outcomeKey(next.id, cluster), next, times));
  }
  await deps.table.delete(row, row.revision);
}
