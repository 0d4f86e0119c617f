import type { Cluster } from '../../model/cluster.ts';
import type { HistoryEvent } from '../../model/history.ts';
import type { Settings } from '../../model/settings.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Connection } from '../../ports/connector.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Inventory, Seat } from '../members/inventory.ts';
import type { Agenda } from '../requests/agenda.ts';
import type { SlotRecord } from '../store/records.ts';
import type { ClusterState, ReadonlyState } from '../store/state.ts';
import type { Wanted } from '../wanted/expand.ts';
import type { WantedSlot } from '../wanted/slots.ts';

// A function takes the least of these that it needs, so its signature says what it can change.

/** Where a pass is, and what it can call. */
export interface PassScope {
  readonly deps: EngineDeps;
  readonly inventory: Inventory;
  readonly name: string;
  /** The name that our marks there carry. It differs for a former cluster. */
  readonly markedName: string;
  readonly settings: Settings;
  /** Undefined for `@aws`. For a cluster that has left the fleet, as it last was. */
  readonly cluster: Cluster | undefined;
  /** As the inventory had it when the pass began. */
  readonly seat: Seat;
  readonly connection: Connection | undefined;
  readonly context: ClusterContext;
  readonly deadline: number;
  /** Many other clusters are being served at the same time. */
  readonly inBatch: boolean;
  readonly signal: AbortSignal;
  now(): number;
  /** Whether to start something more. What has been started still has some time to finish. */
  hasTime(): boolean;
  /** Works on several items at once. It ends only when all have, so that nothing runs on after an error. */
  each<T>(items: Iterable<T>, work: (item: T) => Promise<unknown>, concurrency?: number): Promise<void>;
}

/** It also reads what is wanted, what is asked and what is on record. */
export interface PassReader extends PassScope {
  readonly wanted: Wanted;
  readonly agenda: Pick<Agenda, 'requests' | 'of' | 'asksResync' | 'sweeping' | 'nextTurn'>;
  readonly state: ReadonlyState;
  /** Look at everything, not just at what is due. */
  readonly resync: boolean;
  /** If known: the only other clusters that have told of a new value since the last pass. */
  readonly news: readonly string[] | undefined;
  /** Time ran out, and the rest is still due. */
  readonly cutShort: boolean;
  /** By slot id: the records of other clusters' slots that fill deliveries here, as this pass read them. */
  readonly sources: Map<string, SlotRecord | undefined>;
}

/** It also tells what it has done: to history, and to the clusters that must follow. */
export interface PassActor extends PassReader {
  note(event: Omit<HistoryEvent, 'at' | 'cluster'>): void;
  wake(cluster: string): void;
  /** Wakes it only to look at the slots here. */
  tellOfNewValue(cluster: string): void;
  /** Leaves the rest for the next pass. */
  stopShort(): void;
}

/** What a worker takes back if it turns out to have slept through its cluster's removal. */
export interface Made {
  /** The ARNs of the mirrors that it has created. */
  readonly mirrors: string[];
  /** The generations that it has begun to mint, and has not put on record. */
  readonly unannounced: Map<WantedSlot, string>;
}

/** It also changes records, and answers requests. */
export interface PassWriter extends PassActor {
  readonly agenda: Agenda;
  readonly state: ClusterState;
  /** What has been noted so far. */
  readonly events: HistoryEvent[];
  readonly made: Made;
  /** Writes what has been noted and not yet written. Closing does so too. */
  saveHistory(): Promise<void>;
}
