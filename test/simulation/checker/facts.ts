import { hash } from 'node:crypto';
import type { MemoryEcr } from '../../../lab/integrations/ecr/memory.ts';
import type { MemoryGarage } from '../../../lab/integrations/garage/memory.ts';
import type { MemoryCluster } from '../../../lab/memory/cluster.ts';
import type { MemorySecrets } from '../../../lab/memory/secrets.ts';
import type { MemoryTable } from '../../../lab/memory/table.ts';
import type { KubeObject } from '../../../shared/model/kube.ts';
import type { Worker } from '../call.ts';
import { type Climate, MAX_LATENESS } from '../history.ts';
import { EDITING } from '../scenery.ts';
import type { Excuse } from './excuses.ts';
import { ACCESS, type ObjectWish, type SlotWish, type Wishes } from './wishes.ts';

export const OWNER_MARK = 'tokenwheel.dev/owner';
export const SPARE_PREFIX = 'tokenwheel-spare-';
export const SECRETS = { apiVersion: 'v1', kind: 'Secret', plural: 'secrets' };
const ROLES = { apiVersion: 'rbac.authorization.k8s.io/v1', kind: 'ClusterRole', plural: 'clusterroles' };

/** A broken promise. `rule` names the kind of breach, which shrinking keeps the same. */
export class Violation extends Error {
  readonly rule: string;

  constructor(rule: string, detail: string) {
    super(detail);
    this.rule = rule;
  }
}

/** Harm that docs/promises.md says nothing prevents. It ends the history, and is counted apart. */
export class BeyondPromises extends Error {}

/** The world as it really is. */
export interface Ground {
  now(): number;
  owner: string;
  secrets: MemorySecrets;
  garage: MemoryGarage;
  ecr: MemoryEcr;
  /** By name, and by address. */
  clusters: Map<string, MemoryCluster>;
  hosts: ReadonlyMap<string, MemoryCluster>;
  /** By name: the secret that has its login, or last did. */
  logins: Map<string, string>;
  /** By secret: the version that is the login, where that need not be the current one. */
  pins: Map<string, string>;
  climate: Climate;
  table(): MemoryTable;
}

/** A secret value that a source has handed out or holds. */
export interface Value {
  name: string;
  text: string;
  slot: string;
  /** The twin that it came from, where that matters. */
  host?: string | undefined;
  /** For a value that is read: since when its source has held it, and what is plainly wrong with it. */
  offeredAt?: number;
  spoiled?: 'empty' | 'expired' | undefined;
  /** When the worker that minted it started. Undefined for a value that is read. */
  mintedAt: number | undefined;
  minter?: Worker;
  /** It was minted while its cluster `awaitsCallOff`. */
  beforeCallOff?: boolean;
  expiresAt: number;
  works(): boolean;
  /** Nothing but its expiry ends it, and its source keeps no list. */
  irrevocable?: boolean;
  /** It is for another audience, so only someone who is logged in can ask whether it works. */
  needsReview?: boolean;
  /** It was used against its source, and accepted. */
  proven?: boolean;
  /** A secret has held it. */
  stored?: boolean;
  /** When a mirror first had it in force. */
  publishedAt?: number;
  /** It was minted by a call that landed only after its slot could be removed. */
  tooLate?: boolean;
  endedBy?: 'schedule' | 'order' | 'outsider';
  endedAt?: number;
  /** It had been ended, and a restore of its cluster made it work again. */
  restoredAt?: number;
}

export function generationOf({ name }: Value): string {
  return name.slice(-16);
}

/** The name that a value was minted under. */
export function clusterOf({ slot }: Value): string {
  return slot.slice(0, slot.indexOf('/'));
}

/** A `clusters remove` that was begun or, with no cluster, an `uninstall`. */
export interface Departure {
  cluster: string | undefined;
  at: number;
  keep: boolean;
  abandon: boolean;
  formerOnly: boolean | undefined;
  by: Worker | undefined;
}

export interface Publication {
  /** No worker wrote it: its mirror was named again, or restored. */
  broughtBack?: boolean;
  by: Worker;
  at: number;
  value: Value;
  arn: string;
}

/** A request that reached the table. */
export interface Order {
  row: string;
  action: string;
  cluster: string;
  credentials: string[] | undefined;
  revokeNow: boolean;
  force: boolean;
  /** When its turn comes. */
  notBefore: number;
  /** When it was last asked for again, after it had been served. */
  reopenedAt?: number;
  /** A pass has taken it up. */
  tried?: boolean;
  generation: string | undefined;
  /** When its command started. */
  askedAt: number;
  at: number;
  /** When it left the table. */
  closedAt: number;
}

/** An object that the product has filled. */
export interface Delivered extends Pick<ObjectWish, 'id' | 'cluster' | 'namespace' | 'name'> {
  /** The earliest publication that it can be holding. */
  holds: Publication | undefined;
  /** When the worker that last wrote it started. */
  writtenAt: number;
}

/** A time in which what is wanted stays the same. */
export interface Reign {
  from: number;
  wishes: Wishes;
  /** What is wanted in the eyes of a finder that has not yet seen anything go. */
  unaware: Wishes;
}

/** All that has been seen to happen, from the world's side. */
export class Facts {
  readonly ground: Ground;
  readonly values: Value[] = [];
  /** By slot, oldest first. */
  readonly publications = new Map<string, Publication[]>();
  readonly orders: Order[] = [];
  readonly delivered = new Map<string, Delivered>();
  /** Oldest first. */
  readonly reigns: Reign[] = [];
  /** By the id of a slot or an object: when someone else last changed it. */
  readonly disturbedAt = new Map<string, number>();
  /** The slots for which the product has made something, by when the last worker to do so started. */
  readonly servedAt = new Map<string, number>();
  /** By object: the value that its workload's pods read when they last started. */
  readonly running = new Map<string, Value | undefined>();
  /** By object: the latest publication that it was ever given, when, and when a pass saw that its cluster had been rebuilt since. */
  readonly reached = new Map<string, { publication: Publication; at: number; voidAt?: number }>();
  /** By read slot: when it was last rolled back. */
  readonly rolledBackAt = new Map<string, number>();
  /** By name: when the cluster last answered the product, and when the name moved to another twin. */
  readonly reachedAt = new Map<string, number>();
  readonly moves = new Map<string, number[]>();
  readonly rebuiltAt = new Map<string, number>();
  /** By name: when another tool last took its login away, or put another cluster's in its place. */
  readonly cutOffAt = new Map<string, number>();
  /** By twin: when another tool last deleted the registration that led there. */
  readonly deregisteredAt = new Map<string, number>();
  /** The twins whose discovered entry, which was the only way into them, has been deleted. */
  readonly undiscovered = new Set<string>();
  /** The twins that each worker has called. */
  readonly calledBy = new WeakMap<Worker, Set<string>>();
  /** Those for which someone has been given a login since. It is a way in once the product has used it. */
  readonly handedOut = new Set<string>();
  /** By twin: when a command last set up tokenwheel's own access there, and came to its end. */
  readonly enrolledAt = new Map<string, number>();
  /** The names for which another tool has written a kubeconfig secret. */
  readonly registeredByOthers = new Set<string>();
  /** By name: the `add --as-is` that last wrote one. If it was killed, one pass calls it off and the next reads that. */
  readonly rewrittenBy = new Map<string, { worker: Worker; passesLeft: number }>();
  readonly departures: Departure[] = [];
  readonly emergencies: number[] = [];
  /** The generations that `status` has listed from the table in use, and those that history says were given up. */
  readonly known = new Set<string>();
  readonly givenUp = new Map<string, 'kept' | 'abandoned'>();
  /** What each excuse has been used for. */
  readonly excused = new Map<Excuse, Set<string>>();
  /** The generations that `status` has shown as a slot's current one. */
  readonly wasCurrent = new Set<string>();

  /** The read slots whose source someone has had published though it was empty. */
  readonly forcedEmpty = new Set<string>();
  /** The UIDs of Secrets that a late worker made after their removal. */
  readonly strays = new Set<string>();
  /** By a team's namespace: when it last came, went or was relabelled. */
  readonly namespaceChangedAt = new Map<string, number>();
  /** Each list of a cluster's namespaces, oldest first. */
  readonly namespaceLists: { cluster: string; at: number; whole: boolean; worker: Worker }[] = [];
  /** The history has a fault, a loss or a mistake in it. */
  troubled = false;
  tableLostAt = 0;
  /** When the table in use first held a configuration. */
  configuredAt = Infinity;
  /** And a list of clusters. */
  listedAt: number | undefined;
  lastWriteAt = 0;
  /** When the hourly sweep last did not start, since its schedule had stopped. */
  sweepMissedAt = 0;
  /** The last call by a worker that had been frozen. */
  thawedCallAt = 0;

  constructor(ground: Ground) {
    this.ground = ground;
  }

  get wishes(): Wishes {
    return (this.reigns.at(-1) as { wishes: Wishes }).wishes;
  }

  /** Counts an excuse, if there is one. */
  excuse(subject: string, excuse: Excuse | false | undefined): boolean {
    if (excuse) this.excused.set(excuse, (this.excused.get(excuse) ?? new Set()).add(subject));
    return Boolean(excuse);
  }

  /** Every configuration that a worker which started then may have read. */
  wishesSince(time: number, view: 'wishes' | 'unaware' = 'wishes'): Wishes[] {
    return this.reigns
      .filter((_, index) => (this.reigns[index + 1]?.from ?? Infinity) >= time)
      .map((reign) => reign[view]);
  }

  valueIn(text: string | undefined, slot?: string): Value | undefined {
    return text
      ? this.values.find((value) => (slot ?? value.slot) === value.slot && text.includes(value.text))
      : undefined;
  }

  valueOf(object: KubeObject | undefined): Value | undefined {
    return this.valueIn(
      Object.values(object?.data ?? {})
        .map(atob)
        .join(),
    );
  }

  inForce({ mirror, id, cluster, credential }: SlotWish): Value | undefined {
    const secret = this.ground.secrets.secrets.get(
      credential === ACCESS ? (this.ground.logins.get(cluster) ?? '') : mirror,
    );
    return secret?.deleted === false
      ? this.valueIn(secret.values.get(secret.stages.get('AWSCURRENT') ?? ''), id)
      : undefined;
  }

  objectAt({ cluster, namespace, name }: Omit<Delivered, 'holds' | 'writtenAt'>): KubeObject | undefined {
    return this.ground.clusters.get(cluster)?.objects.peek(SECRETS, { namespace, name });
  }

  /** Where an immutable Secret's successor is saved while it is replaced. */
  spareOf(place: Omit<Delivered, 'holds' | 'writtenAt'>): KubeObject | undefined {
    const digest = hash('sha256', JSON.stringify(place.name)).slice(0, 16);
    return this.objectAt({ ...place, name: SPARE_PREFIX + digest });
  }

  spares(cluster: string): KubeObject[] {
    return (
      this.ground.clusters
        .get(cluster)
        ?.objects.list(SECRETS)
        .filter(({ metadata }) => metadata.name.startsWith(SPARE_PREFIX)) ?? []
    );
  }

  isOurs(object: KubeObject | undefined): boolean {
    return object?.metadata.labels?.[OWNER_MARK] === this.ground.owner;
  }

  ordersFor(slot: string, ...actions: string[]): Order[] {
    return this.orders.filter(
      ({ action, cluster, credentials }) =>
        actions.includes(action) &&
        (credentials?.some((credential) => slot === `${cluster}/${credential}`) ??
          (slot.startsWith(`${cluster}/`) && !slot.endsWith('@access'))),
    );
  }

  wasDisturbed(id: string, since: number): boolean {
    return (this.disturbedAt.get(id) ?? -1) >= since;
  }

  private departuresOf(cluster: string): Departure[] {
    return this.departures.filter((departure) => (departure.cluster ?? cluster) === cluster);
  }

  /** Someone has asked that what the name holds, or has held, be ended without the usual wait. */
  wasHurried(slot: string, since: number): boolean {
    const departures = this.departuresOf(slot.slice(0, slot.indexOf('/'))).map(({ at }) => at);
    return [...departures, ...this.emergencies].some((at) => at >= since);
  }

  wasRemoved(cluster: string): boolean {
    return this.departuresOf(cluster).some(({ formerOnly }) => !formerOnly);
  }

  /** Whether someone has said, since this time, that what tokenwheel made there may stay. */
  forsaking(cluster: string, since: number): 'kept' | 'abandoned' | undefined {
    const word = this.departuresOf(cluster).findLast(
      ({ keep, abandon, by }) => (keep || abandon) && (by?.endedAt ?? Infinity) + MAX_LATENESS >= since,
    );
    return word && (word.keep ? 'kept' : 'abandoned');
  }

  /** Whether a removal of this name has ever been given this option. It stands until the removal is through. */
  wasAskedTo(option: 'keep' | 'abandon', cluster: string): boolean {
    return this.departuresOf(cluster).some((departure) => departure[option]);
  }

  /** Whether a removal with `--keep` may have come upon what was made at this time. */
  wasAskedToKeep(cluster: string, madeAt: number): boolean {
    return this.departuresOf(cluster).some(
      ({ keep, by }) => keep && (by?.endedAt ?? Infinity) + MAX_LATENESS >= madeAt,
    );
  }

  wasAbandoned(cluster: string, since: number): boolean {
    return this.departuresOf(cluster).some(({ abandon, at }) => abandon && at >= since);
  }

  /** The latest word on this cluster is that its mirrors, Secrets and tokens stay. */
  isKept(cluster: string): boolean {
    const departures = this.departuresOf(cluster);
    return departures.length > 0 && departures.every(({ keep }) => keep);
  }

  isFormer({ host, slot }: Value): boolean {
    const twin = this.ground.clusters.get(slot.slice(0, slot.indexOf('/')));
    return host !== undefined && twin !== undefined && twin.name !== host;
  }

  /** Only the table knew of it: it was minted for a declaration, or in a cluster, that is no longer there, or by a source with no list. */
  wasLostWithTable(value: Value): boolean {
    const sources = this.wishesSince(value.mintedAt ?? 0).map(({ slots }) => {
      const slot = slots.get(value.slot);
      return slot && JSON.stringify(slot.declaration.serviceAccountToken ?? '');
    });
    return (
      (value.mintedAt ?? 0) <= this.tableLostAt &&
      (new Set(sources).size > 1 || this.isFormer(value) || value.irrevocable === true)
    );
  }

  /** What a killed add has written counts only once that add has been called off, and then as another tool's edit. */
  awaitsCallOff(cluster: string): boolean {
    const { worker, passesLeft = 0 } = this.rewrittenBy.get(cluster) ?? {};
    return worker?.state === 'crashed' && passesLeft > 0;
  }

  /** A stale read may show a deleted login for `settle` longer. */
  wasCutOffAfter(cluster: string, time: number): boolean {
    return (this.cutOffAt.get(cluster) ?? -Infinity) + this.ground.climate.settle >= time;
  }

  /** Why nothing can revoke a value of a cluster that has left, or that its name has. */
  excuseOutOfReach(value: Value): Excuse | false {
    const { mintedAt = 0, slot } = value;
    if (this.wasCutOffAfter(clusterOf(value), mintedAt)) return 'noWayIn';
    if (this.isFormer(value) && this.undiscovered.has(value.host ?? '')) return 'noWayIn';
    // Our own access is in its login, which outlasts the table.
    return mintedAt <= this.tableLostAt && !slot.endsWith(ACCESS) && 'lostWithTable';
  }

  /** Whether the slot's account may do what its bindings are for. */
  isBound({ cluster, declaration }: SlotWish): boolean {
    const { namespace, name, bindings = [] } = declaration.serviceAccountToken ?? {};
    const twin = this.ground.clusters.get(cluster);
    return bindings.every(({ clusterRole, namespaces }) =>
      namespaces.every(
        (where) =>
          twin?.objects.peek(ROLES, { name: clusterRole }) &&
          twin.allows(`system:serviceaccount:${namespace}:${name}`, { ...EDITING, namespace: where }),
      ),
    );
  }

  importsMirror(name: string, since: number): boolean {
    return this.wishesSince(since, 'unaware').some(({ slots }) =>
      [...slots.values()].some(({ mirror, declaration }) => mirror === name && declaration.mirror?.import),
    );
  }

  mirrorsOf(slot: string): Set<string> {
    return new Set(this.reigns.flatMap(({ wishes }) => wishes.slots.get(slot)?.mirror ?? []));
  }

  holdersOf(value: Value): Delivered[] {
    return [...this.delivered.values()].filter((delivered) => {
      const object = this.objectAt(delivered);
      return this.isOurs(object) && this.valueOf(object) === value;
    });
  }
}
