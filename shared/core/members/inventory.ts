import { withRetries } from '../../lib/retry.ts';
import { together } from '../../lib/together.ts';
import { AWS_HOST, type Cluster } from '../../model/cluster.ts';
import { AWS_CLUSTER, nameBehind } from '../../model/names.ts';
import type { Matcher } from '../../model/selector.ts';
import type { Config } from '../../ports/config.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Table } from '../../ports/services/table.ts';
import { documentHeads, DocumentMoved, readDocument, type DocumentType } from '../store/documents.ts';
import { appliedSchema, membershipSchema, type Applied, type Membership } from '../store/records.ts';

export const CONFIGURATION: DocumentType<Applied> = { name: 'configuration', schema: appliedSchema };
export const MEMBERSHIP: DocumentType<Membership> = { name: 'inventory', schema: membershipSchema };
export const EMPTY_MEMBERSHIP: Membership = { discovered: {} };

/** The configuration and the clusters at one moment. It never changes, so what follows from it is worked out once. */
export class Inventory {
  readonly config: Config;
  /** Undefined while no configuration has been applied. */
  readonly applied: Applied | undefined;
  readonly membership: Membership;
  readonly clusters = new Map<string, Cluster>();
  /** Discovered clusters that lost their name to another, with the host that found each. */
  readonly shadowed: { host: string; cluster: Cluster }[] = [];
  private readonly known = new Map<unknown, unknown>();

  constructor(config: Config, applied: Applied | undefined, membership: Membership) {
    this.config = config;
    this.applied = applied;
    this.membership = membership;
    for (const cluster of membership.registered ?? []) this.clusters.set(cluster.name, cluster);
    for (const cluster of config.clusters) this.clusters.set(cluster.name, this.inForce(cluster));
    this.addDiscovered();
    for (const [name, cluster] of membership.closing ? this.clusters : [])
      this.clusters.set(name, { ...cluster, leaving: true });
  }

  /** Whether nothing is wanted under this name any more but our own access. */
  isLeaving(name: string): boolean {
    return this.membership.closing === true || this.clusters.get(name)?.leaving === true;
  }

  /** Whether this cluster was told to leave its mirrors and deliveries be. */
  keeps(name: string | undefined): boolean {
    return name !== undefined && [name, nameBehind(name)].some((own) => own && this.membership.keeping?.includes(own));
  }

  /** False while some list of clusters has never been read whole. Nothing is then known to be absent. */
  get complete(): boolean {
    return this.once(
      'complete',
      () =>
        this.membership.registered !== undefined &&
        this.discoveries().every(({ key }) => Object.hasOwn(this.membership.discovered, key)),
    );
  }

  /** Every name that has passes. */
  get names(): string[] {
    return [AWS_CLUSTER, ...this.clusters.keys()];
  }

  /** The clusters that a selector picks, less those that are leaving. */
  picked(picks: Matcher): readonly Cluster[] {
    return this.once(picks, () => [...this.clusters.values()].filter((cluster) => !cluster.leaving && picks(cluster)));
  }

  once<T>(key: unknown, compute: () => T): T {
    if (!this.known.has(key)) this.known.set(key, compute());
    return this.known.get(key) as T;
  }

  /** A configured cluster takes a registered one's name. A keyless one leaves the stored login in use until it is proven. */
  private inForce(configured: Cluster): Cluster {
    const { name, labels, publish, access, keyless } = configured;
    const registered = this.clusters.get(name);
    if (!keyless || !registered || registered.leaving || this.membership.superseded?.includes(name)) return configured;
    return { ...registered, labels, publish, chosen: undefined, successor: access };
  }

  private discoveries(): { host: string; key: string }[] {
    // Only declared clusters host discovery: a discovered one could otherwise vouch for more of its own.
    const hosts = [...this.clusters.values()].filter(({ origin, leaving }) => origin !== 'discovered' && !leaving);
    return this.config.finders
      .filter(({ finder }) => finder.section === 'discover')
      .flatMap(({ id, picks }) =>
        [AWS_HOST, ...hosts].filter(picks).map(({ name }) => ({ host: name, key: discoveryKey(name, id) })),
      );
  }

  private addDiscovered(): void {
    const found = this.discoveries().flatMap(({ host, key }) =>
      (this.membership.discovered[key] ?? []).map((cluster) => ({ host, cluster })),
    );
    for (const { host, cluster } of found.sort((a, b) => (a.cluster.since ?? 0) - (b.cluster.since ?? 0))) {
      if (this.clusters.has(cluster.name)) this.shadowed.push({ host, cluster });
      else this.clusters.set(cluster.name, cluster);
    }
  }
}

export function discoveryKey(host: string, finderId: string): string {
  return `${host}#${finderId}`;
}

const lastLoaded = new WeakMap<Table, { revisions: string; inventory: Inventory }>();
const MAX_READS = 5;

async function readInventory(deps: StoreDeps): Promise<Inventory> {
  const heads = await documentHeads(deps);
  const revisions = heads.map(({ revision }) => revision).join();
  const last = lastLoaded.get(deps.table);
  if (last?.revisions === revisions) return last.inventory;
  const [applied, membership] = await Promise.all([
    readDocument(deps, CONFIGURATION, heads),
    readDocument(deps, MEMBERSHIP, heads),
  ]);
  const inventory = new Inventory(deps.compile(applied?.document), applied, membership ?? EMPTY_MEMBERSHIP);
  lastLoaded.set(deps.table, { revisions, inventory });
  return inventory;
}

const readers = new WeakMap<Table, (deps: StoreDeps) => Promise<Inventory>>();

/** One small read while nothing has changed, however large the fleet. Passes that run side by side share it. */
export function loadInventory(deps: StoreDeps): Promise<Inventory> {
  const read =
    readers.get(deps.table) ??
    together(([first = deps]: StoreDeps[]) =>
      withRetries(
        first.clock,
        () => readInventory(first),
        (error, reads) => (error instanceof DocumentMoved && reads < MAX_READS ? 0 : undefined),
      ),
    );
  readers.set(deps.table, read);
  return read(deps);
}
