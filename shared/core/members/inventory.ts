import { withRetries } from '../../lib/retry.ts';
import { together } from '../../lib/together.ts';
import { AWS_HOST, type Cluster } from '../../model/cluster.ts';
import { AWS_CLUSTER, formerName, nameBehind } from '../../model/names.ts';
import type { Matcher } from '../../model/selector.ts';
import type { Config } from '../../ports/config.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Table } from '../../ports/services/table.ts';
import { documentHeads, DocumentMoved, type DocumentType, isOutdated, readDocument } from '../store/documents.ts';
import { clusterNameOf, currentOf, newEntry } from '../store/entry.ts';
import {
  type NameEntry,
  type Member,
  type Membership,
  membershipSchema,
  type RemovalOrder,
} from '../store/membership-record.ts';
import { upgradeInventory } from '../store/migrations/format-2.ts';
import { appliedSchema, type Applied } from '../store/records.ts';
import type { Home } from '../store/state.ts';

export const CONFIGURATION: DocumentType<Applied> = { name: 'configuration', schema: appliedSchema };
export const MEMBERSHIP: DocumentType<Membership> = {
  name: 'inventory',
  schema: membershipSchema,
  upgrade: upgradeInventory,
};
/** A member, with the entry of its name. */
export interface Seat {
  entry: NameEntry;
  member: Member;
}

/** A member as it is registered, or else as it last was. */
function clusterOf({ entry, member }: Seat): Cluster | undefined {
  const { login, cluster } = member;
  const name = clusterNameOf(entry, member);
  if (name === entry.name && login) {
    const { labels, chosen } = entry;
    return {
      name,
      labels,
      chosen,
      origin: 'registered',
      access: { secret: login.secret },
      managed: login.own ? true : undefined,
      leaving: member.state === 'leaving' || undefined,
    };
  }
  const access = login ? { ...cluster?.access, secret: login.secret } : cluster?.access;
  return (
    access && {
      labels: {},
      origin: 'registered',
      ...cluster,
      name,
      access,
      managed: undefined,
      successor: undefined,
      leaving: undefined,
    }
  );
}

/** The configuration and the clusters at one moment. It never changes, so what follows from it is worked out once. */
export class Inventory {
  readonly config: Config;
  /** Undefined while no configuration has been applied. */
  readonly applied: Applied | undefined;
  readonly membership: Membership;
  readonly clusters = new Map<string, Cluster>();
  /** Discovered clusters that lost their name to another, with the host that found each. */
  readonly shadowed: { host: string; cluster: Cluster }[] = [];
  /** The table has it in an earlier format. */
  readonly outdated: boolean;
  /** By what each member is called. */
  readonly seats = new Map<string, Seat>();
  private readonly namesByKey = new Map<string, string>();
  private readonly known = new Map<unknown, unknown>();

  constructor(config: Config, applied: Applied | undefined, membership: Membership, outdated: boolean = false) {
    this.outdated = outdated;
    this.config = config;
    this.applied = applied;
    this.membership = membership;
    for (const entry of membership.entries ?? []) {
      for (const member of entry.members) {
        this.seats.set(clusterNameOf(entry, member), { entry, member });
        this.namesByKey.set(member.key, clusterNameOf(entry, member));
      }
      const cluster = currentOf(entry).login && clusterOf({ entry, member: currentOf(entry) });
      if (cluster) this.clusters.set(entry.name, cluster);
    }
    for (const cluster of config.clusters) this.clusters.set(cluster.name, this.inForce(cluster));
    this.addDiscovered();
    for (const [name, cluster] of membership.uninstall ? this.clusters : [])
      this.clusters.set(name, { ...cluster, leaving: true });
  }

  /** Where the records of the cluster that is called this are. */
  homeOf(name: string): Home {
    const member = this.seats.get(name)?.member;
    const behind = nameBehind(name);
    const retiredAt = behind === undefined ? undefined : (member?.retiredAt ?? 0);
    // Nobody is called this now, but records under it would pass for those of a member that was, or is about to be.
    const isReserved = (): boolean =>
      this.namesByKey.has(name) ||
      (behind !== undefined && name === formerName(behind, currentOf(newEntry(behind)).id));
    // Safeguard: records stay under their member's key.
    return { key: member?.key ?? (isReserved() ? `${name}@` : name), retiredAt };
  }

  /** What the cluster with these records is called. */
  nameAt(key: string): string {
    return this.namesByKey.get(key) ?? key;
  }

  /** A cluster in the fleet, or what the inventory remembers of one that is not. */
  clusterCalled(name: string): Cluster | undefined {
    const seat = this.seats.get(name);
    return this.clusters.get(name) ?? (seat && clusterOf(seat));
  }

  /** What the clusters are called that this name once led to, and that are still to be cleaned up. */
  formersOf(name: string): string[] {
    const entry = this.seats.get(name)?.entry;
    if (entry?.name !== name) return [];
    return entry.members
      .filter(({ key, state }) => key !== entry.current && state !== 'adding' && state !== 'gone')
      .map((member) => clusterNameOf(entry, member));
  }

  /** Whether nothing is wanted under this name any more but our own access. */
  isLeaving(name: string): boolean {
    return this.membership.uninstall !== undefined || this.clusters.get(name)?.leaving === true;
  }

  /** The latest order to remove this cluster, if one stands. */
  removalOf(name: string): RemovalOrder | undefined {
    const { uninstall } = this.membership;
    const own = this.clusters.has(name) && !this.isLeaving(name) ? undefined : this.seats.get(name)?.member.removal;
    return own && own.at > (uninstall?.at ?? 0) ? own : uninstall;
  }

  /** When the clusters of an earlier table will be back, while they are not. */
  get recoveryAt(): number | undefined {
    const { entries, foundNewAt } = this.membership;
    return entries || foundNewAt === undefined ? undefined : foundNewAt + this.config.settings.settle;
  }

  /** False while some list of clusters has never been read whole. Nothing is then known to be absent. */
  get complete(): boolean {
    return this.once(
      'complete',
      () =>
        this.membership.entries !== undefined &&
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
    if (!keyless || !registered || registered.leaving) return configured;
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

/** The same clusters under another configuration, if one is given. */
export function withDocument(deps: StoreDeps, current: Inventory, document: unknown): Inventory {
  if (document === undefined) return current;
  return new Inventory(deps.compile(document), { document, by: current.applied?.by ?? 'cli' }, current.membership);
}

export function discoveryKey(host: string, finderId: string): string {
  return `${host}#${finderId}`;
}

const lastLoaded = new WeakMap<Table, { revisions: string; inventory: Inventory }>();
const MAX_READS = 5;

const READS_AT_ONCE = 4;

/** As this process last read it: a guess at what a fresh read will give. */
export function lastInventory({ table }: StoreDeps): Inventory | undefined {
  return lastLoaded.get(table)?.inventory;
}

async function readInventory(deps: StoreDeps): Promise<Inventory> {
  const heads = await documentHeads(deps);
  const revisions = heads.map(({ revision }) => revision).join();
  const known = (): Inventory | undefined =>
    lastLoaded.get(deps.table)?.revisions === revisions ? lastInventory(deps) : undefined;
  const last = known();
  if (last) return last;
  const [applied, membership] = await Promise.all([
    readDocument(deps, CONFIGURATION, heads),
    readDocument(deps, MEMBERSHIP, heads),
  ]);
  const inventory =
    known() ??
    new Inventory(
      deps.compile(applied?.document),
      applied,
      membership ?? { discovered: {} },
      isOutdated(MEMBERSHIP, heads),
    );
  lastLoaded.set(deps.table, { revisions, inventory });
  return inventory;
}

const readers = new WeakMap<Table, (deps: StoreDeps) => Promise<Inventory>>();

/** One small read while nothing has changed, however large the fleet. Passes that run side by side share it. */
export function loadInventory(deps: StoreDeps): Promise<Inventory> {
  const read =
    readers.get(deps.table) ??
    together(
      ([first = deps]: StoreDeps[]) =>
        withRetries(
          first.clock,
          () => readInventory(first),
          (error, reads) => (error instanceof DocumentMoved && reads < MAX_READS ? 0 : undefined),
        ),
      READS_AT_ONCE,
    );
  readers.set(deps.table, read);
  return read(deps);
}
