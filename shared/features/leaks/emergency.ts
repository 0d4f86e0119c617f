import { unsettledIn } from '../../core/cleanup/tend-fleet.ts';
import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { changeEntry, hurryFormers } from '../../core/members/membership.ts';
import { recoveryText, refreshRegistered } from '../../core/members/refresh.ts';
import { loadAllStates, loadStates } from '../../core/members/states.ts';
import { holdUpOf } from '../../core/pass/progress.ts';
import { mintedValues, mintsIrrevocably } from '../../core/requests/owed.ts';
import { holderOf } from '../../core/slots/mirror.ts';
import { dropAdding, isClosed, otherOwnLogins } from '../../core/store/entry.ts';
import type { Request, SlotKey, SlotRecord } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { whyStranded } from '../../core/store/slot-record.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { expand } from '../../core/wanted/expand.ts';
import { keepsLogin } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, nameBehind, slotId } from '../../model/names.ts';
import { matcherOf } from '../../model/selector.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import { isIrrevocable, isMinter } from '../../ports/source.ts';
import { carryOut, work, type CommandContext } from '../commands/context.ts';
import type { Answer } from '../commands/request.ts';
import { clusterNamed, scopeOf } from '../commands/select.ts';
import { notCoveredIn, purge } from './stolen-login.ts';

const UNDER_WAY = 'it is still under way. See `tokenwheel status`.';
const NAME_IS_BACK = 'its name was given back to it while this ran. Run this again.';

type Excuse = SlotKey & { reason: string };

export interface Emergency extends Answer {
  /** Slots whose every value from before is refused by its source. Empty without `revokeNow`. */
  dead: (SlotKey & { generations: string[] })[];
  /** Slots that may still have a working value from before. */
  notYet: Excuse[];
  /** What tokenwheel did not mint, and so can neither replace nor revoke. */
  notOurs: Excuse[];
  /** What is left to people if tokenwheel's own login has leaked. Empty without `revokeNow`. */
  notCovered: string[];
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
  /** On their way out, or in a cluster that its name has left. */
  leaving: Emergency['dead'];
  notYet: Excuse[];
  notOurs: Excuse[];
}

function clustersPicked(
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
  { clusters, cluster }: EmergencyOptions,
): string[] {
  if (cluster !== undefined && !states.has(cluster) && !unsettledIn(inventory).includes(cluster))
    clusterNamed(inventory, cluster);
  // One that has left the fleet may still have working tokens.
  const all = [...new Set([...inventory.names, ...unsettledIn(inventory), ...states.keys()])].sort();
  if (clusters === undefined && cluster === undefined) return all;
  const picks = matcherOf(clusters ?? '*');
  const picked = all.filter((name) => {
    const known =
      inventory.clusterCalled(name) ??
      states.get(name)?.record?.cluster ??
      (inventory.seats.has(name) ? { labels: {} } : undefined);
    const called = nameBehind(name) ?? name;
    return known && picks({ ...known, name: called }) && [name, called].includes(cluster ?? name);
  });
  if (picked.length > 0) return picked;
  throw new InputError(
    `"${clusters ?? ''}" selects no cluster. Check it against \`tokenwheel clusters list\`, or name one with --cluster.`,
  );
}

function generationsIn(deps: StoreDeps, record: SlotRecord | undefined): string[] {
  return (record ? mintedValues(deps.kinds, record, deps.clock.now()) : []).map(({ generation }) => generation);
}

function triage(
  deps: StoreDeps,
  inventory: Inventory,
  cluster: string,
  state: ReadonlyState | undefined,
  into: Triage,
): void {
  const { slots } = expand(deps, inventory, cluster, state?.found.values());
  const member = inventory.clusterCalled(cluster);
  const seat = inventory.seats.get(cluster)?.member;
  if (member && !(seat && isClosed(seat)) && !seat?.login?.own && keepsLogin(member.access)) {
    const reason = 'tokenwheel was given this kubeconfig. Replace and revoke it where it was issued.';
    into.notOurs.push({ cluster, credential: ACCESS_CREDENTIAL, reason });
  }
  for (const { credential, source, declaration } of slots.values()) {
    const record = state?.slots.get(credential);
    const slot = { cluster, credential };
    const ended = (declaration.endsAt ?? Infinity) <= deps.clock.now();
    if (!isMinter(source)) {
      into.notOurs.push({ ...slot, reason: 'it is read, not minted. Replace and revoke it where it was made.' });
    } else if (record?.paused === 'paused' && !ended) {
      const reason = isIrrevocable(source)
        ? 'it is paused, and cannot be revoked. `tokenwheel resume` and then this again replaces it.'
        : 'it is paused. Run `tokenwheel revoke` on it, or `tokenwheel resume` and then this again.';
      into.notYet.push({ ...slot, reason });
    } else {
      into[record?.paused || ended ? 'halted' : 'targets'].push({ ...slot, generations: generationsIn(deps, record) });
    }
  }
  for (const [credential, record] of state?.slots.entries() ?? []) {
    if (
      slots.has(credential) ||
      credential === ACCESS_CREDENTIAL ||
      !record.origins.some(({ kind }) => isMinter(sourceOf(deps.kinds, kind)))
    )
      continue;
    const slot = { cluster, credential, generations: generationsIn(deps, record) };
    if (state?.retiredAt !== undefined || record.removal || record.paused === 'revoked') {
      into.leaving.push(slot);
    } else {
      const reason = mintsIrrevocably(deps.kinds, record)
        ? 'it is no longer wanted, and cannot be revoked, so it works until it expires.'
        : `it is no longer wanted, and works until it is removed. Run \`tokenwheel revoke ${credential}\`.`;
      into.notYet.push({ cluster, credential, reason });
    }
  }
}

/** The picked clusters, and the former ones of picked names, that have a login of ours which is to end. */
function withOtherLogins({ membership }: Inventory, picked: readonly string[]): string[] {
  return (membership.entries ?? [])
    .flatMap(otherOwnLogins)
    .filter((name) => picked.includes(name) || picked.includes(nameBehind(name) ?? ''));
}

/** Whether a former cluster of one of the `earlier` fleets is now the one that its name leads to. */
function hasNameBack(former: string, earlier: readonly Inventory[], { seats }: Inventory): boolean {
  const key = seats.get(nameBehind(former) ?? '')?.member.key;
  return key !== undefined && earlier.some((fleet) => fleet.seats.get(former)?.member.key === key);
}

/** An add that is under way may have minted its token before the emergency, so it is called off. */
async function callOffAdds(deps: EngineDeps, { membership }: Inventory, picked: readonly string[]): Promise<void> {
  const adding = membership.entries?.filter((entry) => entry.adding?.login.own && picked.includes(entry.name)) ?? [];
  await Promise.all(adding.map(({ name }) => changeEntry(deps, name, (entry) => dropAdding(entry, deps.clock.now()))));
}

/** What a finder could not read may declare a cluster or a credential. */
function hasReadAllFound({ record, found }: ReadonlyState): boolean {
  const answered = Object.values(record?.finders ?? {}).every((error) => error === '');
  return answered && found.values().every(({ unknown, cluster, credential }) => !unknown || (cluster ?? credential));
}

/** Until a table that was lost has its configuration again, and passes have looked, only mirrors tell of some slots. */
async function unknownSlots(
  deps: EngineDeps,
  inventory: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
): Promise<SlotKey[]> {
  const { secrets, deployment } = deps;
  const known =
    inventory.applied &&
    inventory.complete &&
    [...inventory.clusters.keys()].every((name) => states.has(name)) &&
    (inventory.membership.foundNewAt === undefined || [...states.values()].every(hasReadAllFound));
  const heads = known ? [] : await secrets.list({ tags: { [MARK.owner]: deployment.owner } });
  return heads
    .flatMap((head) => holderOf(head, deployment) ?? [])
    .filter(
      ({ cluster, credential }) => credential !== ACCESS_CREDENTIAL && !states.get(cluster)?.slots.get(credential),
    );
}

/** The table is so new that it has no fleet, or a listing may not yet show what a lost one had just published. */
function mayHideMirrors({ applied, membership: { entries, bornAt = 0 }, config }: Inventory, now: number): boolean {
  return !entries || (!applied && now < bornAt + config.settings.settle);
}

/** Sees every revocation through that is owed of these slots, and the end of these clusters' other logins. */
async function seeThrough(
  context: CommandContext,
  slots: readonly SlotKey[],
  ending: readonly string[],
  reason: string,
): Promise<void> {
  const { deps, actor } = context;
  const clusters = [...new Set([...slots.map(({ cluster }) => cluster), ...ending])];
  if (clusters.length === 0) return;
  const request: Request = { id: `emergency-${deps.newId()}`, at: deps.clock.now(), actor, reason, action: 'sync' };
  await submitRequests(deps, new Map(clusters.map((cluster) => [cluster, request])));
  const isDone = async (): Promise<boolean> => {
    const states = await loadStates(deps, clusters);
    const records = [
      ...slots.map(({ cluster, credential }) => states.get(cluster)?.slots.get(credential)),
      ...ending.map((cluster) => states.get(cluster)?.record?.ending),
    ];
    return records.every((record) => !record?.waiting || record.failure);
  };
  await work(context, { clusters, isDone });
}

/** Replaces every minted value, tokenwheel's own access included. With `revokeNow`, says which earlier ones are dead. */
export async function rotateAll(context: CommandContext, options: EmergencyOptions): Promise<Emergency> {
  const { deps } = context;
  await refreshRegistered(deps);
  const inventory = await loadInventory(deps);
  const before = await loadAllStates(deps, inventory);
  const sorted: Triage = { targets: [], halted: [], leaving: [], notYet: [], notOurs: [] };
  const picked = clustersPicked(inventory, before, options);
  for (const name of picked) triage(deps, inventory, name, before.get(name), sorted);
  const { targets, halted, leaving, notYet, notOurs } = sorted;
  const isPicked = ({ cluster }: SlotKey): boolean =>
    !(options.clusters ?? options.cluster) || picked.includes(cluster);
  const covered = new Set(
    [...targets, ...halted, ...notOurs].map(({ cluster, credential }) => slotId(cluster, credential)),
  );
  const unknown = inventory.applied
    ? 'the table has no record of it yet. Run `tokenwheel run`, and then this again.'
    : 'the table has no configuration. Run `tokenwheel apply`, and then this again.';
  for (const slot of (await unknownSlots(deps, inventory, before)).filter(isPicked))
    if (!covered.has(slotId(slot.cluster, slot.credential))) notYet.push({ ...slot, reason: unknown });
  const { recoveryAt } = inventory;
  if (recoveryAt !== undefined)
    notYet.push({ cluster: '*', credential: ACCESS_CREDENTIAL, reason: recoveryText(recoveryAt) });
  else if (mayHideMirrors(inventory, deps.clock.now())) notYet.push({ cluster: '*', credential: '*', reason: unknown });
  const { revokeNow, reason = revokeNow ? 'asked to rotate and revoke everything' : 'asked to rotate everything' } =
    options;
  const removal = { actor: context.actor, reason, at: deps.clock.now(), urgent: true };
  const formersIn = (fleet: Inventory): string[] => picked.flatMap((name) => [name, ...fleet.formersOf(name)]);
  if (revokeNow) await callOffAdds(deps, inventory, picked);
  // Former clusters are emptied beside the rotation, since each waits for its API server's cache twice.
  const hurried = revokeNow ? await hurryFormers(deps, inventory, formersIn(inventory), removal) : [];
  const answer = await carryOut(
    context,
    scopeOf(targets),
    { action: 'rotate', urgent: true, revokeNow, reason },
    hurried,
  );
  if (!revokeNow) return { ...answer, dead: [], notYet: [], notOurs, notCovered: [] };

  // The passes may have found that a name has moved, or a former cluster's records may have been recovered.
  const known = new Set(leaving.map(({ cluster, credential }) => slotId(cluster, credential)));
  const names = new Set(picked);
  const moved = await loadInventory(deps);
  const rotated = await loadAllStates(deps, moved);
  for (const [cluster, { slots, retiredAt }] of rotated) {
    if (retiredAt === undefined || !(names.has(cluster) || names.has(nameBehind(cluster) ?? ''))) continue;
    for (const [credential, slot] of slots.entries())
      if (!known.has(slotId(cluster, credential)) && credential !== ACCESS_CREDENTIAL)
        leaving.push({ cluster, credential, generations: generationsIn(deps, slot) });
  }
  const ending = [...new Set([...withOtherLogins(inventory, picked), ...withOtherLogins(moved, picked)])];
  const formers = [...(await hurryFormers(deps, moved, formersIn(moved), removal)), ...withOtherLogins(moved, picked)];
  await seeThrough(context, [...halted, ...leaving], formers, reason);
  const confined = picked.filter(
    (name) =>
      moved.clusters.has(name) && [moved.config.settings.rights, rotated.get(name)?.record?.rights].includes('minimal'),
  );
  const unpurged = await purge(context, confined, reason);
  const last = await loadInventory(deps);
  const after = await loadAllStates(deps, last);
  const outcomes = new Map(answer.outcomes.map((outcome) => [slotId(outcome.cluster, outcome.credential), outcome]));
  const away = new Map(answer.unreached.map(({ cluster, reason: cause }) => [cluster, cause]));
  const excuseOfTarget = ({ cluster, credential }: SlotKey): string | undefined => {
    const { outcome, reason: cause = UNDER_WAY } = outcomes.get(slotId(cluster, credential)) ?? {};
    if (outcome === 'done') return undefined;
    return away.has(cluster) ? `it will be done when its cluster returns: ${away.get(cluster) ?? ''}` : cause;
  };
  const excuseOfOther = ({ cluster, credential }: SlotKey): string | undefined => {
    if (hasNameBack(cluster, [inventory, moved], last)) return NAME_IS_BACK;
    const state = after.get(cluster);
    const record = state?.slots.get(credential);
    // Until its sources have been listed, a record may not know all its values.
    const unlisted = record?.purge !== undefined || (state?.retiredAt !== undefined && record?.origins.length);
    if (!record || (generationsIn(deps, record).length === 0 && !unlisted)) return undefined;
    const stranded = whyStranded(record.condemned) ?? record.removal?.stranded;
    return stranded ?? state?.record?.failure?.reason ?? record.failure?.reason ?? UNDER_WAY;
  };
  const dead: Emergency['dead'] = [];
  for (const [slots, excuseOf] of [
    [targets, excuseOfTarget],
    [[...halted, ...leaving], excuseOfOther],
  ] as const) {
    for (const slot of slots) {
      const excuse = excuseOf(slot);
      // Safeguard: an emergency counts what it could not reach.
      if (excuse !== undefined) notYet.push({ cluster: slot.cluster, credential: slot.credential, reason: excuse });
      else if (slot.generations.length > 0 || inventory.names.includes(slot.cluster)) dead.push(slot);
    }
  }
  const open = withOtherLogins(last, picked);
  for (const cluster of new Set([...ending, ...open])) {
    const slot = { cluster, credential: ACCESS_CREDENTIAL };
    const { record } = after.get(cluster) ?? {};
    if (hasNameBack(cluster, [inventory, moved], last)) notYet.push({ ...slot, reason: NAME_IS_BACK });
    else if (open.includes(cluster))
      notYet.push({ ...slot, reason: record?.failure?.reason ?? holdUpOf(record?.ending) ?? UNDER_WAY });
    else if (
      !dead.some((other) => other.cluster === cluster && other.credential === ACCESS_CREDENTIAL) &&
      !inventory.clusters.get(cluster)?.managed
    )
      dead.push({ ...slot, generations: generationsIn(deps, before.get(cluster)?.slots.get(ACCESS_CREDENTIAL)) });
  }
  for (const { cluster, reason: cause = UNDER_WAY } of unpurged) {
    if (notYet.some((other) => other.cluster === cluster && other.credential === ACCESS_CREDENTIAL)) continue;
    notYet.push({
      cluster,
      credential: ACCESS_CREDENTIAL,
      reason: `what else was minted with it may still work: ${cause}`,
    });
  }
  // A name is not safe while its own secret, or a cluster that it once led to, may have a working value.
  const owing = new Set(notYet.map(({ cluster, credential }) => slotId(nameBehind(cluster) ?? cluster, credential)));
  const safe = dead.filter(({ cluster, credential }) => !owing.has(slotId(cluster, credential)));
  const state = answer.state === 'done' && notYet.length > 0 ? 'failing' : answer.state;
  return { ...answer, state, dead: safe, notYet, notOurs, notCovered: notCoveredIn(last, after, picked) };
}
