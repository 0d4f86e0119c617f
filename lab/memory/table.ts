import {
  MAX_ROW_BYTES,
  type Expected,
  type KeyRange,
  type Row,
  type RowKey,
  type Table,
} from '../../shared/model/table.ts';

/** The twin of the DynamoDB adapter. */
export class MemoryTable implements Table {
  readonly partitions = new Map<string, Map<string, Row>>();

  async get({ partition, key }: RowKey): Promise<Row | undefined> {
    return this.partitions.get(partition)?.get(key);
  }

  async query(partition: string, range?: KeyRange): Promise<Row[]> {
    const within = (key: string): boolean =>
      !range || ('prefix' in range ? key.startsWith(range.prefix) : key >= range.from);
    return [...(this.partitions.get(partition)?.values() ?? [])]
      .filter(({ key }) => within(key))
      .sort((a, b) => (a.key < b.key ? -1 : 1));
  }

  async put(row: Row, expected?: Expected): Promise<boolean> {
    if (Buffer.byteLength(row.body) > MAX_ROW_BYTES) throw new Error('Item size has exceeded the maximum allowed size');
    const rows = this.partitions.get(row.partition) ?? new Map<string, Row>();
    const stored = rows.get(row.key)?.revision;
    const holds =
      !expected || stored === row.revision || stored === (expected === 'absent' ? undefined : expected.revision);
    if (holds) this.partitions.set(row.partition, rows.set(row.key, { ...row }));
    return holds;
  }

  async delete({ partition, key }: RowKey, revision?: string): Promise<boolean> {
    const rows = this.partitions.get(partition);
    const stored = rows?.get(key);
    if (stored && revision !== undefined && stored.revision !== revision) return false;
    rows?.delete(key);
    return true;
  }

  async due(now: number): Promise<(RowKey & { dueAt: number })[]> {
    return [...this.partitions.values()]
      .flatMap((rows) => [...rows.values()])
      .flatMap(({ partition, key, dueAt }) => (dueAt !== undefined && dueAt <= now ? [{ partition, key, dueAt }] : []))
      .sort((a, b) => a.dueAt - b.dueAt);
  }
}
