import { groupBy } from '../../lib/group.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row } from '../../ports/services/table.ts';
import { type IsHeld, Ledger, ledgerType, pageKey, pageOf, STATE_PARTITION } from './ledger.ts';
import { getPage, pagesIn, queryPages, recordsOf } from './pages.ts';
import {
  clusterRecordSchema,
  deliveryRecordSchema,
  foundRecordSchema,
  slotRecordSchema,
  type ClusterRecord,
  type DeliveryRecord,
  type FoundRecord,
  type SlotRecord,
} from './records.ts';

const SLOTS = ledgerType('slots', slotRecordSchema);
const DELIVERIES = ledgerType('deliveries', deliveryRecordSchema);
const FOUND = ledgerType('found', foundRecordSchema);
const CLUSTER = ledgerType('cluster', clusterRecordSchema);

/** Where a member's records are. */
export interface Home {
  key: string;
  /** Set while its name leads to another cluster. */
  retiredAt?: number | undefined;
}

/** All that the table knows of one cluster. Only the holder of its lease writes it. */
export class ClusterState {
  /** By credential. */
  readonly slots: Ledger<SlotRecord>;
  /** By section and place. */
  readonly deliveries: Ledger<DeliveryRecord>;
  readonly found: Ledger<FoundRecord>;
  readonly retiredAt: number | undefined;
  private readonly own: Ledger<ClusterRecord>;

  constructor(deps: StoreDeps, { key: cluster, retiredAt }: Home, rows: readonly Row[], isHeld?: IsHeld) {
    this.retiredAt = retiredAt;
    this.slots = new Ledger(deps, cluster, SLOTS, rows, isHeld);
    this.deliveries = new Ledger(deps, cluster, DELIVERIES, rows, isHeld);
    this.found = new Ledger(deps, cluster, FOUND, rows, isHeld);
    this.own = new Ledger(deps, cluster, CLUSTER, rows, isHeld);
  }

  /** Undefined until the cluster has had a pass. */
  get record(): ClusterRecord | undefined {
    return this.own.get('');
  }

  update(change: Partial<ClusterRecord>): void {
    this.own.set('', { ...this.record, ...change });
  }

  /** Commits, and thereby stops any worker that read these records earlier from recording, and so from starting, anything. */
  fence(): Promise<void> {
    for (const ledger of [this.slots, this.deliveries, this.found, this.own]) ledger.touchAll();
    return this.commit();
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
  readonly retiredAt: number | undefined;
}

export async function readState(deps: StoreDeps, home: Home, isHeld?: IsHeld): Promise<ClusterState> {
  return new ClusterState(deps, home, await queryPages(deps, STATE_PARTITION, `${home.key}#`), isHeld);
}

/** For reading only: the cluster's own record and its slots, and of its deliveries at least these. */
export async function readStateWith(deps: StoreDeps, home: Home, deliveries: readonly string[]): Promise<ClusterState> {
  const [ledgers, pages] = await Promise.all([
    Promise.all([CLUSTER, SLOTS].map(({ name }) => queryPages(deps, STATE_PARTITION, `${home.key}#${name}#`))),
    Promise.all(
      [...new Set(deliveries.map(pageOf))].map((page) => getPage(deps, pageKey(home.key, DELIVERIES.name, page))),
    ),
  ]);
  const rows = [...ledgers.flat(), ...pages.flatMap(({ head, parts }) => (head ? [head, ...parts] : []))];
  return new ClusterState(deps, home, rows);
}

/** By member's key. */
export async function readAllRows(deps: StoreDeps): Promise<Map<string, Row[]>> {
  return groupBy(await queryPages(deps, STATE_PARTITION), ({ key }) => key.slice(0, key.indexOf('#')));
}

/** The slots of one page, or of all. */
export async function readSlots(deps: StoreDeps, { key }: Home, page?: number): Promise<Map<string, SlotRecord>> {
  const pages =
    page === undefined
      ? pagesIn(await queryPages(deps, STATE_PARTITION, `${key}#${SLOTS.name}#`))
      : [await getPage(deps, pageKey(key, SLOTS.name, page))];
  return new Map(pages.flatMap((stored) => recordsOf(stored, SLOTS.page)));
}

export async function readSlot(deps: StoreDeps, home: Home, credential: string): Promise<SlotRecord | undefined> {
  return (await readSlots(deps, home, pageOf(credential))).get(credential);
}

export async function deleteState(deps: StoreDeps, { key: cluster }: Home): Promise<void> {
  const rows = await deps.table.query(STATE_PARTITION, { prefix: `${cluster}#` });
  // Another worker may have given it slots or deliveries since the caller found that it had none.
  if (rows.some(({ key, body }) => /#(slots|deliveries)#\d+$/.test(key) && body !== '[]')) return;
  for (const { head, parts } of pagesIn(rows)) {
    // A head that someone has swapped meanwhile may name these parts.
    if (head && !(await deps.table.delete(head, head.revision))) continue;
    for (const part of parts) await deps.table.delete(part);
  }
}
