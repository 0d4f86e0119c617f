import { MemorySecrets } from '../../../lab/memory/secrets.ts';
import { MemoryTable } from '../../../lab/memory/table.ts';
import type { Clock } from '../../../shared/lib/clock.ts';
import { decodeText } from '../../../shared/lib/text.ts';
import { nameInArn } from '../../../shared/model/aws/secrets.ts';
import type { NewSecret, SecretHead, SecretStore } from '../../../shared/ports/services/secrets.ts';
import type { Expected, KeyRange, Row, RowKey } from '../../../shared/ports/services/table.ts';

// The twins scan. With these indexes a call costs the same in any fleet, so what grows is the product's own.

class Index {
  private readonly sets = new Map<string, Set<string>>();

  of(key: string): Set<string> {
    if (!this.sets.has(key)) this.sets.set(key, new Set());
    return this.sets.get(key);
  }
}

const stemOf = (partition: string, key: string): string => `${partition} ${key.split('#', 1)[0]}`;

export class IndexedTable extends MemoryTable {
  private readonly keys = new Index();
  private readonly timed = new MemoryTable();

  override async put(row: Row, expected?: Expected): Promise<boolean> {
    if (!(await super.put(row, expected))) return false;
    this.keys.of(stemOf(row.partition, row.key)).add(row.key);
    return row.dueAt === undefined ? this.timed.delete(row) : this.timed.put(row);
  }

  override async delete(key: RowKey, revision?: string): Promise<boolean> {
    if (!(await super.delete(key, revision))) return false;
    this.keys.of(stemOf(key.partition, key.key)).delete(key.key);
    return this.timed.delete(key);
  }

  override async query(partition: string, range?: KeyRange): Promise<Row[]> {
    if (!range || !('prefix' in range) || !range.prefix.includes('#')) return super.query(partition, range);
    const keys = [...this.keys.of(stemOf(partition, range.prefix))].filter((key) => key.startsWith(range.prefix));
    return keys.sort().flatMap((key) => this.partitions.get(partition).get(key) ?? []);
  }

  override due(now: number) {
    return this.timed.due(now);
  }
}

export interface Publication {
  mirror: string;
  at: number;
  /** When the value that it replaced would expire. */
  replacedExpiry: number | undefined;
}

/** It also notes, apart from the engine's own records, when each mirror changed and when its value expires. */
export class IndexedSecrets extends MemorySecrets {
  readonly expiries = new Map<string, number>();
  readonly publications: Publication[] = [];
  private readonly byTag = new Index();
  private readonly clock: Clock;

  constructor(clock: Clock) {
    super(clock);
    this.clock = clock;
  }

  override async create(secret: NewSecret): Promise<string> {
    const arn = await super.create(secret);
    for (const tag of Object.entries(secret.tags)) this.byTag.of(tag.join()).add(secret.name);
    if (secret.name.includes('/credentials/')) await this.published(secret.name);
    return arn;
  }

  override async promote(arn: string, versionId: string, from: string): Promise<void> {
    await super.promote(arn, versionId, from);
    await this.published(nameInArn(arn));
  }

  override async list(filter: Parameters<SecretStore['list']>[0]): Promise<SecretHead[]> {
    const [fewest] = Object.entries(filter.tags ?? {})
      .map((tag) => this.byTag.of(tag.join()))
      .sort((a, b) => a.size - b.size);
    if (!fewest) return super.list(filter);
    const candidates = new MemorySecrets();
    for (const name of fewest) candidates.secrets.set(name, this.secrets.get(name));
    return candidates.list(filter);
  }

  private async published(mirror: string): Promise<void> {
    const { expiresAt } = JSON.parse(decodeText((await this.read(mirror)).bytes));
    this.publications.push({ mirror, at: this.clock.now(), replacedExpiry: this.expiries.get(mirror) });
    this.expiries.set(mirror, Date.parse(expiresAt));
  }
}
