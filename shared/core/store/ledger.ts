import pMap from 'p-map';
import * as z from 'zod';
import { fraction, isSameJson } from '../../lib/hash.ts';
import { PassLost, reasonOf } from '../../model/errors.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, RowKey } from '../../ports/services/table.ts';
import { discardParts, pagesIn, partKeysOf, recordsOf, stagePage } from './pages.ts';
import { unchanged } from './rows.ts';

export const STATE_PARTITION = 'state';
/** Part of the stored format: a record's page follows from its key. */
const PAGES = 32;

export interface LedgerType<T> {
  name: string;
  page: z.ZodType<[string, T][]>;
}

export function ledgerType<T>(name: string, record: z.ZodType<T>): LedgerType<T> {
  return { name, page: z.array(z.tuple([z.string(), record])) };
}

export function pageOf(key: string): number {
  return Math.floor(fraction(key) * PAGES);
}

export function pageKey(cluster: string, ledger: string, page: number): RowKey {
  return { partition: STATE_PARTITION, key: `${cluster}#${ledger}#${page}` };
}

/** Whether the writer still has the lease. */
export type IsHeld = () => Promise<boolean>;

interface Page<T> {
  records: Map<string, T>;
  revision?: string | undefined;
  /** The parts that its next write makes useless. */
  parts: RowKey[];
  dirty: boolean;
  /** Writes of one page go in turn. Once one has failed, so do all that follow. */
  writing: Promise<void>;
}

/**
 * One cluster's records of one kind, in pages so that a wave of them shares a write. A page is written only if nobody
 * has written it since it was read. So a worker that wakes after its lease cannot record anything, and since every
 * step that matters is recorded first, it cannot start one.
 */
export class Ledger<T> {
  private readonly deps: StoreDeps;
  private readonly cluster: string;
  private readonly type: LedgerType<T>;
  private readonly isHeld: IsHeld | undefined;
  private readonly pages = new Map<number, Page<T>>();
  private readonly records = new Map<string, T>();

  constructor(deps: StoreDeps, cluster: string, type: LedgerType<T>, rows: readonly Row[], isHeld?: IsHeld) {
    this.isHeld = isHeld;
    this.deps = deps;
    this.cluster = cluster;
    this.type = type;
    const prefix = `${cluster}#${type.name}#`;
    for (const stored of pagesIn(rows.filter(({ key }) => key.startsWith(prefix)))) {
      const records = new Map(recordsOf(stored, type.page));
      this.pages.set(Number(stored.key.key.slice(prefix.length)), {
        records,
        revision: stored.head?.revision,
        parts: stored.parts.map(({ partition, key }) => ({ partition, key })),
        // Stray parts may be a slow worker's. They can go once the page has been written, since its swap must then fail.
        dirty: stored.parts.length !== partKeysOf(stored.head).length,
        writing: Promise.resolve(),
      });
      for (const [key, record] of records) this.records.set(key, record);
    }
  }

  get size(): number {
    return this.records.size;
  }

  get(key: string): T | undefined {
    return this.records.get(key);
  }

  entries(): [string, T][] {
    return [...this.records];
  }

  values(): T[] {
    return [...this.records.values()];
  }

  set(key: string, record: T): void {
    const before = this.records.get(key);
    if (isSameJson(before, record)) return;
    this.records.set(key, record);
    this.touch(key).records.set(key, record);
  }

  delete(key: string): void {
    if (this.records.delete(key)) this.touch(key).records.delete(key);
  }

  /** Has the next commit write every page, after which no worker that read one earlier can. */
  touchAll(): void {
    for (const page of this.pages.values()) page.dirty = true;
  }

  /** Writes what has changed: the pages of these keys, or all. Throws `PassLost` if it cannot. */
  async commit(keys?: readonly string[]): Promise<void> {
    const numbers = keys ? new Set(keys.map(pageOf)) : [...this.pages.keys()];
    await pMap(
      numbers,
      async (number) => {
        const page = this.pages.get(number);
        if (page) await (page.writing = page.writing.then(() => this.write(number, page)));
      },
      { concurrency: PAGES },
    );
  }

  private touch(key: string): Page<T> {
    const number = pageOf(key);
    const page = this.pages.get(number) ?? {
      records: new Map<string, T>(),
      parts: [],
      dirty: true,
      writing: Promise.resolve(),
    };
    page.dirty = true;
    this.pages.set(number, page);
    return page;
  }

  private async write(number: number, page: Page<T>): Promise<void> {
    if (!page.dirty) return;
    page.dirty = false;
    // No comparison tells a page that has never been written from one that has been deleted since.
    if (page.revision === undefined && (await this.isHeld?.()) === false)
      throw new PassLost(`the lease on ${this.cluster} has run out`);
    const lost = (error: unknown): never => {
      throw new PassLost(`the table could not be written: ${reasonOf(error)}`, { cause: error });
    };
    const key = pageKey(this.cluster, this.type.name, number);
    const row = await stagePage(this.deps, key, [...page.records]).catch(lost);
    const expected = unchanged(page.revision === undefined ? undefined : { revision: page.revision });
    // Safeguard: records are written by compare-and-swap.
    const written = await this.deps.table.put(row, expected).catch(lost);
    const parts = partKeysOf(row);
    await discardParts(this.deps, written ? page.parts : parts);
    if (!written) throw new PassLost(`another worker has taken over ${this.cluster}`);
    page.revision = row.revision;
    page.parts = parts;
  }
}
