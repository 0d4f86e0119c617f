import pMap from 'p-map';
import { isSameJson } from '../../lib/hash.ts';
import type { Cluster } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { Pending, Throttled } from '../../model/errors.ts';
import type { HistoryEvent } from '../../model/history.ts';
import { WRITE_TIMEOUT } from '../../model/kube.ts';
import { nameBehind } from '../../model/names.ts';
import { beyond, rightsOf } from '../../model/rights.ts';
import type { Settings } from '../../model/settings.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Connection } from '../../ports/connector.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { appendHistory, eventAt } from '../history/history.ts';
import { Inventory, lastInventory, type Seat } from '../members/inventory.ts';
import { Agenda } from '../requests/agenda.ts';
import { currentOf, isClosed, newEntry } from '../store/entry.ts';
import type { IsHeld } from '../store/ledger.ts';
import type { SlotRecord } from '../store/records.ts';
import { loadRequests } from '../store/requests.ts';
import { type ClusterState, readState } from '../store/state.ts';
import { expand, type Wanted } from '../wanted/expand.ts';
import { actorBehind } from './actor.ts';
import { grantOf } from './rights.ts';
import type { Made, PassWriter } from './roles.ts';
import { untilDeadline } from './throttling.ts';

/** Calls in flight to one cluster, or to AWS on its behalf. */
export const CONCURRENCY = 32;
/** For work that has begun to come to its last write. */
const LONGEST_WIND_DOWN = 10 * SECOND;
/** Time after the deadline in which a pass records what it did. */
export const CLOSING_TIME = 5 * SECOND;

/**
 * One visit to one cluster: what it reads, and what it gathers to record at the end. `plan` opens one too.
 * Only the functions that set its course take it whole. The others take one of its roles.
 */
export class Pass implements PassWriter {
  readonly deps: EngineDeps;
  readonly inventory: Inventory;
  readonly name: string;
  readonly markedName: string;
  readonly settings: Settings;
  readonly state: ClusterState;
  readonly agenda: Agenda;
  readonly cluster: Cluster | undefined;
  readonly seat: Seat;
  readonly deadline: number;
  readonly signal: AbortSignal;
  readonly context: ClusterContext;
  wanted: Wanted;
  connection: Connection | undefined;
  resync: boolean;
  news: readonly string[] | undefined;
  inBatch = false;
  cutShort = false;
  /** It is the member's first since its name came to it. */
  tookOver = false;
  readonly events: HistoryEvent[] = [];
  private eventsSaved = 0;
  readonly sources = new Map<string, SlotRecord | undefined>();
  readonly made: Made = { mirrors: [], unannounced: new Map() };
  readonly toWake = new Set<string>();
  readonly toTell = new Set<string>();
  /** True of a pass that takes no lease. */
  readonly isHeld: IsHeld;
  private readonly lastStart: number;
  private readonly lastWrite: number;

  private constructor(
    deps: EngineDeps,
    inventory: Inventory,
    name: string,
    state: ClusterState,
    agenda: Agenda,
    deadline: number,
    isHeld: IsHeld,
  ) {
    this.isHeld = isHeld;
    const budget = Math.max(deadline - deps.clock.now(), 0);
    this.deadline = deadline;
    this.signal = deps.clock.timeout(budget);
    // A worker with little time in all must still get something done.
    this.lastWrite = deadline - Math.min(WRITE_TIMEOUT, budget / 2);
    this.lastStart = this.lastWrite - Math.min(LONGEST_WIND_DOWN, budget / 8);
    this.deps = { ...deps, secrets: deps.secrets.until(this.signal) };
    this.inventory = inventory;
    this.name = name;
    this.markedName = nameBehind(name) ?? name;
    this.settings = inventory.config.settings;
    this.state = state;
    this.agenda = agenda;
    const entry = newEntry(name);
    this.seat = inventory.seats.get(name) ?? { entry, member: currentOf(entry) };
    this.cluster = isClosed(this.seat.member)
      ? inventory.clusters.get(name)
      : (inventory.clusterCalled(name) ?? state.record?.cluster);
    this.wanted = expand(deps, inventory, name, state.found.values());
    this.resync = agenda.asksResync;
    this.context = contextOf(this);
  }

  /** An inventory that is still being read is guessed at, so that the records are read meanwhile. */
  static async open(
    deps: EngineDeps,
    fleet: Inventory | Promise<Inventory>,
    name: string,
    deadline: number,
    { waited = 0, isHeld = async () => true }: { waited?: number; isHeld?: IsHeld } = {},
  ): Promise<Pass> {
    const guess = (fleet instanceof Inventory ? fleet : lastInventory(deps))?.homeOf(name) ?? { key: name };
    const [inventory, guessed, requests] = await Promise.all([
      fleet,
      readState(deps, guess, isHeld),
      loadRequests(deps, name),
    ]);
    const home = inventory.homeOf(name);
    const state = isSameJson(home, guess) ? guessed : await readState(deps, home, isHeld);
    return new Pass(deps, inventory, name, state, new Agenda(requests, deps.clock.now(), waited), deadline, isHeld);
  }

  now(): number {
    return this.deps.clock.now();
  }

  hasTime(): boolean {
    if (this.signal.aborted || this.now() >= this.lastStart) this.cutShort = true;
    return !this.cutShort;
  }

  /** Starts a write to the cluster only if it will end within the lease. By the clock: a frozen worker's timers stand still. */
  async writeInTime<T>(write: () => Promise<T>): Promise<T> {
    if ((await this.isHeld()) && this.now() <= this.lastWrite) return write();
    this.stopShort();
    throw new Pending('waiting for its turn');
  }

  async each<T>(
    items: Iterable<T>,
    work: (item: T) => Promise<unknown>,
    concurrency: number = CONCURRENCY,
  ): Promise<void> {
    const errors: unknown[] = [];
    const guarded = async (item: T): Promise<void> => {
      if (errors.length === 0) await work(item).catch((error: unknown) => errors.push(error));
    };
    await pMap(items, guarded, { concurrency });
    if (errors.length > 0) throw errors[0];
  }

  stopShort(): void {
    this.cutShort = true;
  }

  wake(cluster: string): void {
    this.toWake.add(cluster);
  }

  tellOfNewValue(cluster: string): void {
    this.toTell.add(cluster);
  }

  async saveHistory(): Promise<void> {
    const unsaved = this.events.slice(this.eventsSaved);
    await appendHistory(this.deps, unsaved, this.settings.historyRetention);
    this.eventsSaved += unsaved.length;
  }

  note(event: Omit<HistoryEvent, 'at' | 'cluster'>): void {
    const former = this.markedName === this.name ? {} : { former: this.name };
    this.events.push(
      eventAt(this.now(), { ...event, actor: actorBehind(this, event.actor), cluster: this.markedName, ...former }),
    );
  }
}

function writingInTime(pass: Pass, kube: Kube): Kube {
  return {
    ...kube,
    create: (...call) => pass.writeInTime(() => kube.create(...call)),
    apply: (...call) => pass.writeInTime(() => kube.apply(...call)),
    patch: (...call) => pass.writeInTime(() => kube.patch(...call)),
    delete: (...call) => pass.writeInTime(() => kube.delete(...call)),
  };
}

function contextOf(pass: Pass): ClusterContext {
  const { deps, signal } = pass;
  const reads = new Map<string, Promise<unknown>>();
  let guarded: { connection: Connection; kube: Kube } | undefined;
  const connection = (): Connection => {
    if (pass.connection) return pass.connection;
    throw new Error(`${pass.name} has no API server to call`);
  };
  return {
    deployment: deps.deployment,
    settings: pass.settings,
    labels: pass.settings.labels,
    cluster: { name: pass.markedName, labels: pass.cluster?.labels ?? {} },
    get kube() {
      const current = connection();
      if (guarded?.connection !== current) guarded = { connection: current, kube: writingInTime(pass, current.kube) };
      return guarded.kube;
    },
    get endpoint() {
      return connection().endpoint;
    },
    get via() {
      return pass.connection?.via;
    },
    get published() {
      const { server, caCert, tlsServerName, insecure } = connection().endpoint;
      const publish = pass.cluster?.publish;
      // Our proxy is our own business, and its address may hold a password.
      return publish ? { caCert, ...publish } : { server, caCert, tlsServerName, insecure };
    },
    secrets: deps.secrets,
    services: deps.services,
    logins: deps.kinds.logins,
    http: (request) => deps.http({ ...request, signal }),
    thorough: pass.agenda.sweeping,
    now: () => deps.clock.now(),
    async may(permission) {
      const grant = await grantOf(pass);
      return !grant || beyond(grant.rights, rightsOf([permission])).length === 0;
    },
    async listable(resource) {
      const grant = await grantOf(pass);
      return grant && connection().confinement?.namespacesToList(resource, grant);
    },
    dial: (login) => deps.dial(login, signal),
    persist: (write) =>
      write().catch((error: unknown) => {
        if (error instanceof Throttled) return untilDeadline(pass, write);
        throw error;
      }),
    once<T>(key: string, read: () => Promise<T>): Promise<T> {
      if (!reads.has(key)) reads.set(key, read());
      return reads.get(key) as Promise<T>;
    },
  };
}
