import * as z from 'zod';
import { BYTES_PER_MARK, TooLarge } from '../../lib/json-bulk.ts';
import { kubeObjectSchema, type KubeObject, type Resource } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import type { ListOptions } from '../../ports/services/kube.ts';
import { absence } from './absence.ts';
import { replyOf } from './errors.ts';
import { call, type Answer, type Line } from './line.ts';
import { pathOf } from './paths.ts';

const MIB = 2 ** 20;
const PAGE_SIZE = 500;
const BULK_PAGE_SIZE = 2500;
/** For objects so large that a whole page is past a reply's limits. */
const SMALL_PAGE_SIZE = 20;
const MAX_LISTED = 50_000;
const MAX_LIST_BYTES = 64 * MIB;
/** An API server fills every page but the last, though it does not promise to. */
const MAX_SHORT_PAGES = 200;
const MAX_CONTINUE_LENGTH = 8192;
/** For one cluster's lists once they are parsed. */
const MAX_MEMORY = 160 * MIB;

const pageSchema = z.object({
  metadata: z.object({ continue: z.string().max(MAX_CONTINUE_LENGTH).optional() }),
  // Counted before any is looked at.
  items: z.custom<unknown[]>(Array.isArray, 'expected a list').nullable(),
});
const itemsSchema = z.array(kubeObjectSchema);

/** One list as it is read, and what it has used of each limit. */
class Listing {
  private readonly line: Line;
  private readonly resource: Resource;
  private readonly path: string;
  private readonly query: URLSearchParams;
  private readonly id: string;
  private readonly tokens = new Set<string>();
  private readonly used = { objects: 0, bytes: 0, memory: 0, shortPages: 0 };
  private pageSize: number;
  private readonly title: string;

  constructor(line: Line, resource: Resource, { namespace, labelSelector, fieldSelector, bulk }: ListOptions) {
    this.line = line;
    this.resource = resource;
    this.path = pathOf(resource, { namespace });
    this.query = new URLSearchParams({
      ...(labelSelector && { labelSelector }),
      ...(fieldSelector && { fieldSelector }),
    });
    this.id = `${this.path}?${bulk ? 'bulk' : this.query.toString()}`;
    this.pageSize = bulk ? BULK_PAGE_SIZE : PAGE_SIZE;
    this.title = `the list of ${resource.plural}`;
  }

  /** Adds the next page to `pages`. False after the last. */
  async readPage(pages: KubeObject[][]): Promise<boolean> {
    const answer = await this.fetch();
    if (answer.status === 404) throw await absence(this.line, answer, this.resource);
    const { metadata, items } = parseAs(pageSchema, replyOf(answer, `${this.resource.kind}List`), this.title);
    const objects = items ?? [];
    const memory = answer.bytes + answer.marks * BYTES_PER_MARK;
    this.charge(objects.length, answer.bytes, memory);
    pages.push(parseAs(itemsSchema, objects, this.title));
    if (metadata.continue) this.moveOn(metadata.continue, objects.length);
    else this.line.listed.set(this.id, this.used.memory);
    return Boolean(metadata.continue);
  }

  private async fetch(): Promise<Answer> {
    const path = `${this.path}?limit=${this.pageSize}${this.query.size > 0 ? '&' : ''}${this.query.toString()}`;
    try {
      return await call(this.line, { method: 'GET', path, page: true });
    } catch (error) {
      if (!(error instanceof TooLarge) || this.pageSize === SMALL_PAGE_SIZE) throw error;
      this.pageSize = this.pageSize > PAGE_SIZE ? PAGE_SIZE : SMALL_PAGE_SIZE;
      return this.fetch();
    }
  }

  private charge(objects: number, bytes: number, memory: number): void {
    const { used } = this;
    used.objects += objects;
    used.bytes += bytes;
    used.memory += memory;
    const fix = 'Name fewer namespaces, or remove objects that are not needed.';
    if (used.objects > MAX_LISTED || used.bytes > MAX_LIST_BYTES)
      throw new Error(
        `${this.title} is over the limit of ${MAX_LISTED} objects or ${MAX_LIST_BYTES / MIB} MiB. ${fix}`,
      );
    let total = used.memory;
    for (const [id, taken] of this.line.listed) if (id !== this.id) total += taken;
    if (total > MAX_MEMORY)
      throw new Error(`${this.title} takes this cluster over the limit of ${MAX_MEMORY / MIB} MiB of memory. ${fix}`);
  }

  private moveOn(token: string, objects: number): void {
    if (this.tokens.has(token) || (objects < this.pageSize && ++this.used.shortPages > MAX_SHORT_PAGES)) {
      throw new Error(
        `${this.title} does not end: it repeats a page, or has over ${MAX_SHORT_PAGES} that are not full. Check what answers at that address.`,
      );
    }
    this.tokens.add(token);
    this.query.set('continue', token);
  }
}

export async function list(line: Line, resource: Resource, options: ListOptions): Promise<KubeObject[]> {
  const listing = new Listing(line, resource, options);
  const pages: KubeObject[][] = [];
  for (let more = true; more;) more = await listing.readPage(pages);
  return pages.flat();
}
