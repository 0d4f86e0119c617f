import type { Answer } from '../engine/ask.ts';
import { expand } from '../engine/expand.ts';
import { loadFleet, type Fleet } from '../engine/fleet.ts';
import { refreshRegistered } from '../engine/inventory.ts';
import { loadAllStates, type ClusterState } from '../engine/store/state.ts';
import { sourceOf } from '../model/config.ts';
import { InputError } from '../model/errors.ts';
import { ACCESS_CREDENTIAL, slotId } from '../model/names.ts';
import type { SlotKey, SlotRecord } from '../model/records.ts';
import { matcherOf } from '../model/selector.ts';
import { isMinter } from '../model/source.ts';
import type { Books } from '../model/world.ts';
import { carryOut, type CommandContext } from './context.ts';
import { clusterNamed, scopeOf } from './select.ts';

type Excuse = SlotKey & { reason: string };

export interface Emergency extends Answer {
  /** Slots whose every value from before is refused by its source. Empty without `revokeNow`. */
  dead: (SlotKey & { generations: string[] })[];
  /** Slots that may still have a working value from before. */
  notYet: Excuse[];
  /** What tokenwheel did not mint, and so can neither replace nor revoke. */
  notOurs: Excuse[];
}

export interface EmergencyOptions {
  /** A selector. Omitted, with `cluster`: the whole fleet. */
  clusters?: string | undefined;
  cluster?: string | undefined;
  revokeNow?: boolean | undefined;
  reason?: string | undefined;
}

interface Triage {
  /** To replace, with the generations that each has now. */
  targets: Emergency['dead'];
  /** Revoked or ended already, so that there is nothing to replace. */
  halted: Emergency['dead'];
  notYet: Excuse[];
  notOurs: Excuse[];
}

function clustersPicked(
  fleet: Fleet,
  states: ReadonlyMap<string, ClusterState>,
  { clusters, cluster }: EmergencyOptions,
): string[] {
  if (cluster !== undefined) clusterNamed(fleet, cluster);
  // One that has left the fleet may still have working tokens.
  const all = [...new Set([...fleet.names, ...states.keys()])].sort();
  if (clusters === undefined && cluster === undefined) return all;
  const picks = matcherOf(clusters ?? '*');
  const picked = all.filter((name) => {
    const known = fleet.clusters.get(name) ?? states.get(name)?.record?.cluster;
    return known && picks(known) && (cluster ?? name) === name;
  });
  if (picked.length > 0) return picked;
  throw new InputError(
    `"${clusters ?? ''}" selects no cluster. Check it against \`tokenwheel clusters list\`, or name one with --cluster.`,
  );
}

function generationsIn(record: SlotRecord | undefined): string[] {
  const known = [...(record?.condemned ?? []), ...(record?.replaced ?? []), record?.current];
  return known.flatMap((entry) => entry?.generation ?? []);
}

function triage(books: Books, fleet: Fleet, cluster: string, state: ClusterState | undefined, into: Triage): void {
  const { slots } = expand(books, fleet, cluster, state?.found.values());
  const member = fleet.clusters.get(cluster);
  if (member && !member.managed && !('eks' in member.access)) {
    const reason = 'tokenwheel was given this kubeconfig. Replace and revoke it where it was issued.';
    into.notOurs.push({ cluster, credential: ACCESS_CREDENTIAL, reason });
  }
  for (const { credential, source, declaration } of slots.values()) {
    const record = state?.slots.get(credential);
    const slot = { cluster, credential };
    const ended = (declaration.endsAt ?? Infinity) <= books.clock.now();
    if (!isMinter(source)) {
      into.notOurs.push({ ...slot, reason: 'it is read, not minted. Replace and revoke it where it was made.' });
    } else if (record?.paused === 'paused' && !ended) {
      const reason = 'it is paused. Run `tokenwheel revoke` on it, or `tokenwheel resume` and then this again.';
      into.notYet.push({ ...slot, reason });
    } else {
      into[record?.paused || ended ? 'halted' : 'targets'].push({ ...slot, generations: generationsIn(record) });
    }
  }
  for (const [credential, record] of state?.slots.entries() ?? []) {
    if (slots.has(credential) || !record.origins.some(({ kind }) => isMinter(sourceOf(books.kinds, kind)))) continue;
    const reason = `it is no longer wanted, and works until it is removed. Run \`tokenwheel trace --revoke --id\` on each of: ${generationsIn(record).join(', ')}.`;
    into.notYet.push({ cluster, credential, reason });
  }
}

/** A generation leaves the record only once its source has been seen to refuse it. */
function isPurged(record: SlotRecord | undefined, generations: readonly string[]): boolean {
  if (!record?.current || record.purge || record.condemned.length > 0) return false;
  return !generationsIn(record).some((generation) => generations.includes(generation));
}

function hasNothingLeft(record: SlotRecord | undefined): boolean {
  return !record || (!record.purge && !record.failure && record.condemned.length + record.replaced.length === 0);
}

function excusesIn({ slots, unreached }: Answer): (slot: SlotKey) => string {
  const away = new Map(unreached.map(({ cluster, reason }) => [cluster, reason]));
  const reasons = new Map(slots.map(({ cluster, credential, reason }) => [slotId(cluster, credential), reason]));
  return ({ cluster, credential }) =>
    away.has(cluster)
      ? `it will be done when its cluster returns: ${away.get(cluster) ?? ''}`
      : (reasons.get(slotId(cluster, credential)) ?? 'it is still under way. See `tokenwheel status`.');
}

/** Replaces every minted value, tokenwheel's own access included. With `revokeNow`, says which earlier ones are dead. */
export async function rotateAll(context: CommandContext, options: EmergencyOptions): Promise<Emergency> {
  const { world } = context;
  await refreshRegistered(world);
  const [fleet, before] = await Promise.all([loadFleet(world), loadAllStates(world)]);
  const sorted: Triage = { targets: [], halted: [], notYet: [], notOurs: [] };
  for (const name of clustersPicked(fleet, before, options)) triage(world, fleet, name, before.get(name), sorted);
  const { targets, halted, notYet, notOurs } = sorted;

  const { revokeNow, reason = revokeNow ? 'asked to rotate and revoke everything' : 'asked to rotate everything' } =
    options;
  const answer = await carryOut(context, scopeOf(targets), { action: 'rotate', urgent: true, revokeNow, reason });
  if (!revokeNow) return { ...answer, dead: [], notYet: [], notOurs };

  const after = await loadAllStates(world);
  const recordOf = ({ cluster, credential }: SlotKey): SlotRecord | undefined =>
    after.get(cluster)?.slots.get(credential);
  const dead = new Set([
    ...targets.filter((slot) => isPurged(recordOf(slot), slot.generations)),
    ...halted.filter((slot) => hasNothingLeft(recordOf(slot))),
  ]);
  const excuse = excusesIn(answer);
  for (const { cluster, credential } of [...targets, ...halted].filter((slot) => !dead.has(slot)))
    notYet.push({ cluster, credential, reason: excuse({ cluster, credential }) });
  const state = answer.state === 'done' && notYet.length > 0 ? 'failing' : answer.state;
  return { ...answer, state, dead: [...dead], notYet, notOurs };
}
