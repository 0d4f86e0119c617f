import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { Inventory } from '../members/inventory.ts';
import type { ReadonlyState } from '../store/state.ts';
import { isSlotLostByLabels, relabelledFor } from '../wanted/withdrawn.ts';

interface Tally {
  /** By entry: how many slots or deliveries it has here. */
  all: Map<string, number>;
  lost: Map<string, number>;
}

function total(entries: ReadonlyMap<string, number>): number {
  return [...entries.values()].reduce((sum, amount) => sum + amount, 0);
}

/**
 * The clusters that would lose most of what they have by a change of labels, each with the reason to hold that back.
 * A cluster has its slots, the deliveries in it, and those that its slots fill elsewhere. Pure.
 */
export function suspectRelabellings(
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
): Map<string, string> {
  const tallies = new Map<string, Tally>();
  const add = (cluster: string, entry: string, isLost: boolean): void => {
    const tally = tallies.get(cluster) ?? { all: new Map<string, number>(), lost: new Map<string, number>() };
    tallies.set(cluster, tally);
    for (const entries of isLost ? [tally.all, tally.lost] : [tally.all])
      entries.set(entry, (entries.get(entry) ?? 0) + 1);
  };
  for (const [cluster, { slots, deliveries }] of states) {
    for (const [credential, record] of slots.entries())
      if (credential !== ACCESS_CREDENTIAL && !record.removal)
        add(cluster, credential, isSlotLostByLabels(inventory, { cluster, credential }, record));
    for (const [key, record] of deliveries.entries()) {
      if (key.includes('?') || record.removal) continue;
      const relabelled = relabelledFor(inventory, cluster, record);
      for (const owner of new Set([cluster, record.from?.cluster ?? cluster]))
        add(owner, `${record.section}/${record.name}`, owner === relabelled);
    }
  }
  // By entries too, since one wide fan-out that stays would outweigh everything else.
  const suspects = [...tallies].filter(([, { all, lost }]) => 2 * total(lost) > total(all) || 2 * lost.size > all.size);
  return new Map(
    suspects.map(([cluster, { all, lost }]) => [
      cluster,
      `a change of labels takes ${total(lost)} of ${cluster}'s ${total(all)} slots and deliveries away. They get no new values. Put the labels back, or confirm it once removeAfter has passed.`,
    ]),
  );
}
