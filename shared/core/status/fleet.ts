import { ACCESS_CREDENTIAL, AWS_CLUSTER, slotId } from '../../model/names.ts';
import type { DeliveryStatus, Status } from '../../model/status.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Leftover } from '../cleanup/sweep.ts';
import { isUnfenced } from '../cleanup/take-over.ts';
import type { Inventory } from '../members/inventory.ts';
import { owedValuesOf } from '../requests/owed.ts';
import type { Request, Schedule, SlotKey, SlotRecord } from '../store/records.ts';
import { ClusterState } from '../store/state.ts';
import { expand, type Wanted } from '../wanted/expand.ts';
import { headKeyOf, isHeadKey } from '../wanted/fan-out.ts';
import { awsStatusOf, clusterStandingOf, clusterStatusOf } from './cluster.ts';
import { deliveryStatusOf, type Filler } from './delivery.ts';
import { summarize } from './fan-out.ts';
import { findingsOf } from './findings.ts';
import { outageMarginOf } from './margin.ts';
import { owedStatusOf } from './owed.ts';
import { slotStatusOf } from './slot.ts';
import { staleStanding, type ClusterStanding, type Standing } from './standing.ts';

/** All that a status follows from, by cluster. */
export interface Records {
  states: ReadonlyMap<string, ClusterState>;
  schedules: ReadonlyMap<string, Schedule | undefined>;
  /** Those that are open. */
  requests?: ReadonlyMap<string, readonly Request[]> | undefined;
  /** By slot id: slots in clusters that `states` leaves out. */
  sources?: ReadonlyMap<string, SlotRecord | undefined> | undefined;
}

export interface StatusOptions {
  /** Omitted: the whole fleet. Deliveries filled from outside these clusters then show as waiting. */
  clusters?: readonly string[] | undefined;
  /** Also list what is otherwise only under `owed` or its cluster: our own access, and all that is left of departed clusters. */
  everything?: boolean | undefined;
  /** To say what holds those that stay. */
  leftovers?: readonly Leftover[] | undefined;
}

function sorted(names: Iterable<string>): string[] {
  return [...new Set(names)].sort();
}

/** An entry as it stands now. If passes have stopped, it keeps the trouble of its own that the last one saw. */
function withLastKnown<T extends Standing>(
  cluster: ClusterStanding,
  now: number,
  entryAt: (cluster: ClusterStanding, time: number) => T,
): T {
  const entry = entryAt(cluster, now);
  const { last, reason = '', checkedAt = now } = cluster;
  if (!last || !entry.reason?.endsWith(reason)) return entry;
  // Where the cluster itself was in trouble, that is told with the cluster.
  return { ...entry, ...staleStanding(entry.reason, last.state === 'ready' ? entryAt(last, checkedAt) : undefined) };
}

function fillerOf(
  inventory: Inventory,
  { states, sources }: Records,
  from: SlotKey | undefined,
  standingIn: (cluster: string, state: ClusterState) => ClusterStanding,
): Filler {
  if (!from) return { record: undefined };
  const [state, cluster] = [states.get(from.cluster), inventory.clusters.get(from.cluster)];
  const member = inventory.seats.get(from.cluster)?.member;
  // With none of its cluster's records at hand, that it may be offline has to do.
  const offline =
    cluster && inventory.config.settings.mayBeOffline(cluster) && (!state || state.record?.failure?.unreachable);
  return {
    record: state ? state.slots.get(from.credential) : sources?.get(slotId(from.cluster, from.credential)),
    offline,
    outdated: state && member && isUnfenced(member, state),
    refusedSince: state?.record?.failure?.unreachable === false ? state.record.failure.since : undefined,
    cluster: state && standingIn(from.cluster, state),
  };
}

/** A fan-out's namespaces are gathered under its head. */
function deliveriesOf(state: ClusterState, wanted: Wanted, entryOf: (key: string) => DeliveryStatus): DeliveryStatus[] {
  const keys = sorted([...wanted.deliveries.keys(), ...state.deliveries.entries().map(([key]) => key)]);
  const members = new Map(keys.filter(isHeadKey).map((key): [string, DeliveryStatus[]] => [key, []]));
  const shown = keys.filter((key) => {
    const [delivery, record] = [wanted.deliveries.get(key), state.deliveries.get(key)];
    const head = delivery ? delivery.fanned?.head : record?.fannedBy && headKeyOf(record);
    const siblings = members.get(head ?? '');
    // Until its namespaces have been listed, nothing is known of which it still wants.
    if (siblings && wanted.deliveries.get(head ?? '')?.head?.listed !== false)
      siblings.push({ ...entryOf(key), namespace: (delivery ?? record)?.place.namespace });
    return !siblings;
  });
  return shown.flatMap((key) => {
    const own = members.get(key);
    return own ? summarize(entryOf(key), own) : [entryOf(key)];
  });
}

/** How everything stands. Pure. */
export function statusOf(deps: StoreDeps, inventory: Inventory, records: Records, options: StatusOptions = {}): Status {
  const { states, schedules, requests } = records;
  const now = deps.clock.now();
  const status: Status = { clusters: [], slots: [], deliveries: [], findings: [], owed: [], heldRemovals: 0 };
  const holds = new Map(options.leftovers?.map(({ cluster, key, hold }) => [slotId(cluster, key), hold]));
  const explained = <T extends { cluster: string; reason?: string | undefined }>(key: string, entry: T): T => {
    const hold = holds.get(slotId(entry.cluster, key));
    if (!hold) return entry;
    const next = hold.until === 'confirmed' ? ' If that is meant, run `tokenwheel sweep --confirm`.' : '';
    return { ...entry, reason: `${entry.reason ?? ''}, but ${hold.reason}${next}` };
  };
  const standings = new Map<string, ClusterStanding>();
  const standingIn = (name: string, state: ClusterState): ClusterStanding => {
    const standing =
      standings.get(name) ?? clusterStandingOf(inventory, name, state, { schedule: schedules.get(name), now });
    standings.set(name, standing);
    return standing;
  };
  for (const name of sorted(options.clusters ?? [...inventory.names, ...states.keys()])) {
    const state = states.get(name) ?? new ClusterState(deps, inventory.homeOf(name), []);
    const wanted = expand(deps, inventory, name, state.found.values());
    const standing = standingIn(name, state);
    const debts = owedValuesOf(deps.kinds, state, requests?.get(name) ?? [], now);
    // Safeguard: status lists what is owed.
    status.owed.push(...debts.map((debt) => owedStatusOf(inventory, name, state, debt, now)));
    const former = state.retiredAt !== undefined;
    const listed = state.slots
      .entries()
      .filter(([, { removal }]) => options.everything || !(former || removal?.stranded));
    const onlyOwed =
      standing.state === 'removing' && debts.length > 0 && (former || listed.length + state.deliveries.size === 0);
    const aws = name === AWS_CLUSTER ? awsStatusOf(standing) : undefined;
    if (aws) status.aws = aws;
    if (name !== AWS_CLUSTER && (options.everything || !onlyOwed))
      status.clusters.push(clusterStatusOf(inventory, standing, state, now));
    for (const credential of sorted([...wanted.slots.keys(), ...listed.map(([key]) => key)])) {
      if (credential === ACCESS_CREDENTIAL && !options.everything) continue;
      const slot = withLastKnown(standing, now, (cluster, time) =>
        slotStatusOf(cluster, credential, wanted.slots.get(credential), state.slots.get(credential), time),
      );
      status.slots.push(explained(credential, slot));
    }
    const entryOf = (key: string): DeliveryStatus => {
      const delivery = wanted.deliveries.get(key);
      const filler = fillerOf(inventory, records, delivery?.from, standingIn);
      const entry = withLastKnown(standing, now, (cluster, time) =>
        deliveryStatusOf(cluster, delivery, state.deliveries.get(key), filler, time),
      );
      return explained(key, entry);
    };
    for (const entry of deliveriesOf(state, wanted, entryOf)) status.deliveries.push(entry);
    status.findings.push(...findingsOf(inventory, standing, state, wanted, now));
  }
  return { ...status, outageMargin: outageMarginOf(status, now) };
}
