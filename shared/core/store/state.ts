import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row } from '../../ports/services/table.ts';
import { Ledger, ledgerType, pageKey, pageOf, STATE_PARTITION } from './ledger.ts';
import { getPage, pagesIn, queryPages, recordsOf } from './pages.ts';
import {
  clusterRecordSchema,
  deliveryRecordSchema,
  foundRecordSchema,
  slotRecordSchema,
  type ClusterRecord,
  type DeliveryRecord,
  type FoundRecord,
  type SlotKey,
  type SlotRecord,
} from './records.ts';

const SLOTS = ledgerType('slots', slotRecordSchema);
const DELIVERIES = ledgerType('deliveries', deliveryRecordSchema);
const FOUND = ledgerType('found', foundRecordSchema);
const CLUSTER = ledgerType('cluster', clusterRecordSchema);

/** All that the table knows of one cluster. Only the holder of its lease writes it. */
export class ClusterState {
  /** By credential. */
  readonly slots: Ledger<SlotRecord>;
  /** By section and place. */
  readonly deliveries: Ledger<DeliveryRecord>;
  readonly found: Ledger<FoundRecord>;
  private readonly own: Ledger<ClusterRecord>;

  constructor(deps: StoreDeps, cluster: string, rows: readonly Row[], leaseEnd?: number) {
    this.slots = new Ledger(deps, cluster, SLOTS, rows, leaseEnd);
    this.deliveries = new Ledger(deps, cluster, DELIVERIES, rows, leaseEnd);
    this.found = new Ledger(deps, cluster, FOUND, rows, leaseEnd);
    this.own = new Ledger(deps, cluster, CLUSTER, rows, leaseEnd);
  }

  /** Undefined until the cluster has had a pass. */
  get record(): ClusterRecord | undefined {
    return this.own.get('');
  }

  update(change: Partial<ClusterRecord>): void {
    this.own.set('', { ...this.record, ...change });
  }

  async commit(): Promise<void> {
    await Promise.all([this.slots.commit(), this.deliveries.commit(), this.found.commit()]);
    await this.own.commit();
  }
}

type ReadonlyLedger<T> = Pick<Ledger<T>, 'size' | 'get' | 'entries' | 'values'>;

export interface ReadonlyState {
  readonly slots: ReadonlyLedger<SlotRecord>;
  readonly deliveries: ReadonlyLedger<DeliveryRecord>;
  readonly found: ReadonlyLedger<FoundRecord>;
  readonly record: ClusterRecord | undefined;
}

export async function loadState(deps: StoreDeps, cluster: string, leaseEnd?: number): Promise<ClusterState> {
  return new ClusterState(deps, cluster, await queryPages(deps, STATE_PARTITION, `${cluster}#`), leaseEnd);
}

/** For reading only: the cluster's own record and its slots, and of its deliveries at least these. */
export async function loadStateWith(
  deps: StoreDeps,
  cluster: string,
  deliveries: readonly string[],
): Promise<ClusterState> {
  const [ledgers, pages] = await Promise.all([
    Promise.all([CLUSTER, SLOTS].map(({ name }) => queryPages(deps, STATE_PARTITION, `${cluster}#${name}#`))),
    Promise.all(
      [...new Set(deliveries.map(pageOf))].map((page) => getPage(deps, pageKey(cluster, DELIVERIES.name, page))),
    ),
  ]);
  const rows = [...ledgers.flat(), ...pages.flatMap(({ head, parts }) => (head ? [head, ...parts] : []))];
  return new ClusterState(deps, cluster, rows);
}

/** Every cluster that has any record, whether or not it is still in the fleet. */
export async function loadAllStates(deps: StoreDeps): Promise<Map<string, ClusterState>> {
  const byCluster = new Map<string, Row[]>();
  for (const row of await queryPages(deps, STATE_PARTITION)) {
    const cluster = row.key.slice(0, row.key.indexOf('#'));
    const rows = byCluster.get(cluster) ?? [];
    rows.push(row);
    byCluster.set(cluster, rows);
  }
  return new Map([...byCluster].map(([cluster, rows]) => [cluster, new ClusterState(deps, cluster, rows)]));
}

export async function loadSlot(deps: StoreDeps, { cluster, credential }: SlotKey): Promise<SlotRecord | undefined> {
  const page = await getPage(deps, pageKey(cluster, SLOTS.name, pageOf(credential)));
  return recordsOf(page, SLOTS.page).find(([key]) => key === credential)?.[1];
}

export async function deleteState(deps: StoreDeps, cluster: string): Promise<void> {
  const rows = await deps.table.query(STATE_PARTITION, { prefix: `${cluster}#` });
  // Another worker may have given it slots or deliveries since the caller found that it had none.
  if (rows.some(({ key, body }) => /#(slots|deliveries)#\d+$/.test(key) && body !== '[]')) return;
  for (const { head, parts } of pagesIn(rows)) {
    // A head that someone has swapped meanwhile may name these parts.
    if (head && !(await deps.table.delete(head, head.revision))) continue;
    for (const part of parts) await deps.table.delete(part);
  }
}
