import { refText } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL, nameBehind } from '../../model/names.ts';
import type { Settings } from '../../model/settings.ts';
import { teamFor } from '../../model/teams.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { loadInventory, type Inventory } from '../members/inventory.ts';
import { loadAllStates } from '../members/states.ts';
import { sweepRecordSchema, type Request } from '../store/records.ts';
import { submitRequests } from '../store/requests.ts';
import { loadRow, modifyRow } from '../store/rows.ts';
import type { ReadonlyState } from '../store/state.ts';
import { isHeadKey } from '../wanted/fan-out.ts';
import { droppedLinks, linkKey } from '../wanted/links.ts';
import { lostNamespaceTest } from '../wanted/namespaces.ts';
import { Holds, type Reprieve } from './holds.ts';
import { STRAY } from './strays.ts';
import { knowsWhatIsWanted } from './unwanted.ts';

const LAST_SWEEP = { partition: 'sweep', key: 'last' };

/** A slot, a delivery, a link to one or a renamed slot's former mirror that is no longer wanted, or an adopted object that is done with. */
export interface Leftover extends Reprieve {
  cluster: string;
  list: 'credentials' | 'deliveries' | 'links' | 'mirrors' | 'found';
  key: string;
  name: string;
  /** Undefined until a pass has seen that it is not wanted. */
  since: number | undefined;
  /** It is known only by the marks on its object. */
  stray?: boolean | undefined;
  /** A finder has yet to say whether it is wanted. It does not go, but it counts, or one edit could pass the brake in parts. */
  unsure?: boolean | undefined;
}

export interface RemovalDecision {
  remove: Leftover[];
  /** Ripe, but waiting for `sweep --confirm`. */
  held: Leftover[];
  /** Not yet past `removeAfter`, or waiting for its successor. */
  waiting: Leftover[];
}

function leftoversOf(inventory: Inventory, holds: Holds, cluster: string, state: ReadonlyState): Leftover[] {
  const wanted = holds.wantedIn(cluster);
  const isKnown = knowsWhatIsWanted(inventory, cluster, state, wanted);
  if (!isKnown && !(inventory.applied && inventory.complete)) return [];
  const leftovers: Leftover[] = [];
  const add = (
    list: Leftover['list'],
    key: string,
    name: string,
    since: number | undefined,
    reprieve?: Reprieve & Pick<Leftover, 'stray'>,
  ): void => {
    // What a typo had dropped before its name moved has its full time as a former cluster's.
    const movedAt = reprieve?.withdrawn ? 0 : (state.retiredAt ?? 0);
    leftovers.push({ cluster, list, key, name, since: since && Math.max(since, movedAt), ...reprieve });
  };
  for (const [key, record] of state.slots.entries()) {
    const { unwantedSince, removal, retired = [] } = record;
    // Our own access goes with its member.
    if (!wanted.slots.has(key) && !removal && key !== ACCESS_CREDENTIAL)
      add('credentials', key, key, unwantedSince, {
        ...holds.ofSlot(cluster, key, record),
        stray: record.selectedBy === STRAY,
      });
    for (const { name, since } of wanted.slots.has(key) ? retired.filter((mirror) => !mirror.removal) : [])
      add('mirrors', name, name, since, holds.ofMirror(cluster, key, record, name));
  }
  // A pass forgets these by itself, but only if it gets in.
  const wentWithNamespace = lostNamespaceTest(state.record?.failure ? [] : state.found.values());
  for (const [key, record] of state.deliveries.entries()) {
    if (!wanted.deliveries.has(key) && !record.removal && !isHeadKey(key) && !wentWithNamespace(record))
      add('deliveries', key, record.name, record.unwantedSince, {
        ...holds.ofDelivery(cluster, key, record),
        stray: record.selectedBy === STRAY,
      });
    for (const link of droppedLinks(wanted.deliveries.get(key), record).filter(({ removal }) => !removal))
      add('links', linkKey(key, link.name), record.name, link.unwantedSince, holds.ofLink(cluster, key, record));
  }
  // Its finder has done the waiting. One in a cluster that is away could not go, and must not hold up the rest.
  const finders = new Set(state.record?.failure ? [] : wanted.finders.map(({ id }) => id));
  for (const [key, found] of state.found.entries())
    if (found.sweep !== undefined && finders.has(found.finder)) add('found', key, `${found.kind} ${refText(found)}`, 0);
  if (isKnown) return leftovers;
  return leftovers.flatMap((leftover) => (leftover.list === 'found' ? [] : { ...leftover, unsure: true }));
}

/** Across the fleet, each with what holds it. Pure. */
export function allLeftovers(
  deps: StoreDeps,
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
): Leftover[] {
  const holds = new Holds(deps, inventory, states);
  return [...states].flatMap(([cluster, state]) => leftoversOf(inventory, holds, cluster, state));
}

/** The brake counts all that is unwanted, ripe or not, so that one bad edit cannot slip through in two sweeps. Pure. */
export function decideRemoval(
  leftovers: readonly Leftover[],
  settings: Settings,
  now: number,
  confirmed: boolean,
): RemovalDecision {
  // Safeguard: removal waits for removeAfter.
  const isRipe = ({ since, hold }: Leftover): boolean =>
    since !== undefined && now >= since + settings.removeAfter && hold?.until !== 'replaced';
  // Safeguard: adopted objects count against the brake.
  const counted = leftovers.length;
  // A team could otherwise keep a right that it has lost, by dropping many entries of its own, or forging our marks.
  const byTeams = leftovers.filter(
    ({ name, withdrawn, stray }) => !withdrawn && (stray === true || teamFor(settings, name)),
  ).length;
  // Safeguard: the brake holds a large removal.
  const isBraked = ({ withdrawn }: Leftover): boolean =>
    !confirmed && counted - (withdrawn ? byTeams : 0) > settings.maxRemovals;
  // Safeguard: an unknown cluster holds its removals.
  const isHeld = (leftover: Leftover): boolean => isBraked(leftover) || (leftover.hold !== undefined && !confirmed);
  const sure = leftovers.filter(({ unsure }) => !unsure);
  const ripe = sure.filter(isRipe);
  return {
    remove: ripe.filter((leftover) => !isHeld(leftover)),
    held: ripe.filter(isHeld),
    waiting: sure.filter((leftover) => !isRipe(leftover)),
  };
}

/** How many removals the last sweep held back. */
export async function heldAtLastSweep(deps: StoreDeps): Promise<number> {
  return (await loadRow(deps, LAST_SWEEP, sweepRecordSchema))?.held ?? 0;
}

/**
 * Decides what may be removed across the fleet, and asks every cluster to do that, to try its values and to delete
 * what has expired. The clusters' own passes do the work.
 */
export async function startSweep(
  deps: StoreDeps,
  { actor, confirm }: { actor: string; confirm: boolean },
): Promise<RemovalDecision> {
  const fleet = loadInventory(deps);
  const [inventory, states] = await Promise.all([fleet, loadAllStates(deps, fleet)]);
  const at = deps.clock.now();
  const decision = decideRemoval(allLeftovers(deps, inventory, states), inventory.config.settings, at, confirm);

  const removals = new Map<string, Request>();
  for (const { cluster, list, key } of decision.remove) {
    const reason = 'it is no longer wanted';
    const request = removals.get(cluster) ?? { id: 'remove', at, actor, reason, action: 'remove', credentials: [] };
    (request[list] ??= []).push(key);
    removals.set(cluster, request);
  }
  await submitRequests(deps, removals);
  const look: Request = {
    id: 'sweep',
    at,
    actor,
    reason: 'the sweep',
    action: 'sweep',
    confirmed: confirm || undefined,
  };
  const remembered = [...inventory.seats.keys()].filter((name) => nameBehind(name) === undefined);
  await Promise.all([
    submitRequests(
      deps,
      new Map([...inventory.names, ...remembered, ...states.keys()].map((cluster) => [cluster, look])),
    ),
    modifyRow(deps, LAST_SWEEP, sweepRecordSchema, () => ({ at, held: decision.held.length })),
  ]);
  return decision;
}
