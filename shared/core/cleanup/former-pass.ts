// What the pass of a former cluster does that others do not.
import { SECOND, MINUTE } from '../../model/duration.ts';
import { NoWayIn, Pending } from '../../model/errors.ts';
import { refText } from '../../model/kube.ts';
import { isLentTo } from '../../model/teams.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { Inventory } from '../members/inventory.ts';
import { loginOf } from '../members/reach.ts';
import { loadAllStates, loadFormers } from '../members/states.ts';
import { allStatesIn, stateIn } from '../pass/other-states.ts';
import { WAIT_LIMIT } from '../pass/progress.ts';
import type { PassActor, PassReader, PassWriter } from '../pass/roles.ts';
import type { ListedMark } from '../slots/view.ts';
import { currentOf, newEntry } from '../store/entry.ts';
import { generationsIn, type Progress, type SlotRecord } from '../store/records.ts';
import { newSlotRecord } from '../store/slot-record.ts';
import { expand } from '../wanted/expand.ts';
import { isHeadKey } from '../wanted/fan-out.ts';
import { withDeclaration } from '../wanted/slots.ts';
import { Holds } from './holds.ts';

/** After a lost table, the configuration says what it may have. */
export function recoverFormer(pass: PassWriter): void {
  const { deps, inventory, state, cluster, markedName: name } = pass;
  const { retiredAt: since = 0 } = state;
  if (pass.seat.member.foundBy !== 'recovery' || state.record?.recovered || !cluster || !inventory.applied) return;
  const entry = { ...newEntry(name), labels: cluster.labels };
  currentOf(entry).login = { secret: '', since };
  const entries = [...(inventory.membership.entries ?? []).filter((other) => other.name !== name), entry];
  const declared = expand(
    deps,
    new Inventory(inventory.config, inventory.applied, { entries, discovered: inventory.membership.discovered }),
    name,
  );
  for (const [credential, slot] of declared.slots)
    if (!state.slots.get(credential))
      state.slots.set(credential, withDeclaration(newSlotRecord(slot.mirror, since), slot, since));
  for (const [key, { kind, name: declaration, place, from }] of declared.deliveries)
    if (!state.deliveries.get(key))
      state.deliveries.set(key, { section: kind.section, name: declaration, place, from });
  state.update({ recovered: true });
}

/** A source may serve the name's new cluster too, with marks that carry the same name. Those are left alone. */
export async function ownMarks(
  pass: PassReader,
  credential: string,
  marks: readonly ListedMark[],
): Promise<ListedMark[]> {
  const { retiredAt, record } = pass.state;
  if (retiredAt === undefined) return [...marks];
  // A pass that was under way as the name moved went on minting here. Marks keep whole seconds at best.
  const since = Math.max(retiredAt, (record?.fencedAt ?? 0) - SECOND);
  const successor = await stateIn(pass, pass.markedName);
  const home = successor.slots.get(credential);
  // What another cluster holds cannot be the successor's, whatever its time.
  const isApart = !!record?.uid && !!successor.record?.uid && record.uid !== successor.record.uid;
  const current = home?.current?.former === undefined ? home?.current : undefined;
  const inUse = [current, home?.intent, home?.minting, ...(home?.replaced ?? [])].map((entry) => entry?.generation);
  // By another worker's clock, it may have begun this one after it retired.
  const begun = pass.state.slots.get(credential)?.minting?.generation;
  return marks.filter(
    ({ generation, issuedAt, source }) =>
      (issuedAt <= since || generation === begun || (isApart && source.marked)) && !inUse.includes(generation),
  );
}

/** Says so if the former cluster cannot be reached because another has its address. */
export async function explainSilence(pass: PassReader, error: unknown): Promise<unknown> {
  const { record, retiredAt } = pass.state;
  if (retiredAt === undefined || !record || !pass.connection) return error;
  const home = (await stateIn(pass, pass.markedName)).record;
  if (home?.server === undefined || home.server !== record.server || isSameAddress(home, record)) return error;
  return new NoWayIn(`its address now leads to a cluster with another certificate authority`);
}

/** An add or another tool may have led the name back here, with no pass to see it yet. Nothing is removed then. */
export async function awaitReturn(pass: PassActor): Promise<void> {
  const { deps, inventory, markedName, state, seat, signal, agenda } = pass;
  const home = inventory.clusters.get(markedName);
  if (seat.member.state !== 'retired' || !home || home.leaving) return;
  const isRemoving =
    agenda.requests.some(({ action }) => action === 'remove') ||
    [...state.slots.values(), ...state.deliveries.values()].some(({ removal }) => removal);
  const leadsHere = async (): Promise<boolean> => {
    const theirs = await stateIn(pass, markedName);
    const login = await loginOf(deps, inventory, home, signal, theirs).catch(() => undefined);
    const address = login && addressOf(login.endpoint);
    return !!address && isSameAddress(state.record ?? {}, address) && !isSameAddress(theirs.record ?? {}, address);
  };
  if (!isRemoving || !(seat.entry.adding?.target === seat.member.key || (!home.managed && (await leadsHere())))) return;
  pass.wake(markedName);
  throw new Pending(`waiting to see whether ${markedName} leads here again`);
}

/** A former cluster wants nothing, so a sweep's order is called off by what its name has come to want since. */
export async function callOffOvertaken(pass: PassWriter): Promise<void> {
  const { deps, inventory, name, state } = pass;
  const isSwept = ([, { removal }]: [string, Progress]): boolean => !!removal && removal.goesWith === undefined;
  if (state.retiredAt === undefined) return;
  const slots = state.slots.entries().filter((entry) => isSwept(entry) && entry[1].condemned.length === 0);
  const deliveries = state.deliveries.entries().filter(isSwept);
  if (slots.length + deliveries.length === 0) return;
  const holds = new Holds(deps, inventory, await loadAllStates(deps, inventory));
  for (const [credential, record] of slots)
    if (holds.ofSlot(name, credential, record).hold?.until === 'replaced')
      state.slots.set(credential, { ...record, removal: undefined });
  for (const [key, record] of deliveries)
    if (holds.ofDelivery(name, key, record).hold?.until === 'replaced')
      state.deliveries.set(key, { ...record, removal: undefined });
}

/** A former cluster that has locked us out can only try its values, which it reads from its name's mirror. It gets a minute. */
export async function awaitFormersTrial(pass: PassReader, credential: string, { removal }: SlotRecord): Promise<void> {
  if (pass.now() >= (removal?.at ?? 0) + MINUTE) return;
  for (const [name, { record, slots }] of await loadFormers(pass.deps, pass.name, pass.inventory)) {
    const slot = slots.get(credential);
    if (record?.failure && !record.failure.unreachable && slot && !slot.removal?.stranded)
      throw new Pending(`waiting for ${name} to try its values`);
  }
}

/**
 * `clusters remove NAME@ID` takes nothing from the mirror or the deliveries that its name still fills. Nor does the sweep,
 * for a while: a Secret that it has ordered removed may turn out to be wanted again.
 */
export async function awaitHolders(
  pass: PassReader,
  credential: string,
  { removal }: SlotRecord,
  values: readonly { generation: string }[],
): Promise<void> {
  const { inventory, name, markedName, state } = pass;
  if (state.retiredAt === undefined || inventory.removalOf(markedName) || values.length === 0) return;
  const order = inventory.removalOf(name);
  if (order ? order.urgent || order.abandon : pass.now() >= (removal?.at ?? 0) + WAIT_LIMIT) return;
  const states = await allStatesIn(pass, inventory);
  const home = states.get(markedName);
  const slot = home?.slots.get(credential);
  const isComing = slot && !(home?.record?.failure ?? slot.failure ?? slot.paused ?? slot.unwantedSince);
  if (isComing && slot.current?.former === name && pass.now() < (state.retiredAt ?? 0) + WAIT_LIMIT)
    throw new Pending(`waiting for ${markedName} to put its own value in ${slot.mirror}`);
  for (const [cluster, { deliveries }] of states) {
    const [, holder] =
      deliveries
        .entries()
        .find(
          ([key, record]) =>
            !record.removal &&
            !isHeadKey(key) &&
            (order !== undefined || !isLentTo(pass.settings, record.name, credential)) &&
            values.some(({ generation }) => generationsIn(record).includes(generation)),
        ) ?? [];
    if (!holder || !inventory.clusters.has(cluster)) continue;
    const what = `${refText(holder.place)} in ${cluster}`;
    const advice = slot?.paused ? `. Run \`tokenwheel resume ${credential} --cluster ${markedName}\` for one.` : '';
    if (holder.unwantedSince === undefined) throw new Pending(`waiting for ${what} to get another value${advice}`);
    if (!order) throw new Pending(`waiting for ${what} to be removed`);
    throw new Error(
      `${what} holds its value until the sweep removes that. To end it now, run \`tokenwheel rotate --all --revoke-now --cluster ${markedName}\`.`,
    );
  }
}
