import type { StoredLogin } from '../../model/cluster.ts';
import { NoWayIn } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { withdrawReceipts } from '../deliveries/reconcile-deliveries.ts';
import { addressOf, isSameAddress, type Address } from '../members/address.ts';
import { keepFormer, loadFormers, REGISTERED } from '../members/formers.ts';
import { loginOf } from '../members/reach.ts';
import type { PassScope, PassWriter } from '../pass/roles.ts';
import { loginInUse, requireFreshLogin } from '../pass/stale-login.ts';
import { mintedValues } from '../requests/owed.ts';
import { findMarks } from '../slots/revoke-generation.ts';
import type { ClusterRecord, SlotRecord } from '../store/records.ts';
import { newSlotRecord, withoutGeneration, withValuesOf, type Known } from '../store/slot-record.ts';
import type { ClusterState } from '../store/state.ts';
import { requireTime } from './release.ts';

// A pass finds out whether its name still leads to the cluster that its records are about, and moves them if not.
// Records are always written where they go before they are dropped where they were.

/** Those of a slot's values whose marks are in the cluster that the pass has reached. An error is no evidence. */
async function valuesHere(pass: PassScope, credential: string, record: SlotRecord): Promise<Known[]> {
  const values = mintedValues(pass.deps.kinds, record, pass.now());
  const found = await Promise.all(values.map((value) => findMarks(pass, credential, record, value).catch(() => [])));
  return values.filter((_value, index) => found[index]?.length);
}

/** Whether these records are about the cluster that the pass has reached at another door. A UID is only a claim. */
async function isHere(pass: PassScope, { record, slots }: ClusterState, uid: string | undefined): Promise<boolean> {
  if (record?.former?.distinct || (uid && record?.uid && uid !== record.uid)) return false;
  const minting = slots.entries().filter(([, slot]) => mintedValues(pass.deps.kinds, slot, pass.now()).length > 0);
  for (const [credential, slot] of minting) if ((await valuesHere(pass, credential, slot)).length > 0) return true;
  return minting.length === 0 && (uid === undefined || record?.uid !== undefined);
}

/** The login that last worked, if Secrets Manager still has it. */
async function earlierLogin(pass: PassScope, before: ClusterRecord): Promise<StoredLogin | undefined> {
  const { deps, inventory, cluster, signal } = pass;
  const access = before.login?.access;
  if (!cluster || !access || access.secret === undefined) return undefined;
  const login = await loginOf(deps, inventory, { ...cluster, access }, signal, before.login?.versionId).catch(
    (error: unknown) => {
      if (!(error instanceof NoWayIn)) throw error;
    },
  );
  return login && isSameAddress(before, addressOf(login.endpoint)) ? login : undefined;
}

async function handOver(pass: PassWriter, before: ClusterRecord, distinct: boolean): Promise<void> {
  const { deps, state, cluster } = pass;
  if (!cluster) return;
  const now = pass.now();
  const login = await earlierLogin(pass, before);
  // After a freeze, another pass may have handed it over, and it may have been cleaned up since.
  requireTime(pass);
  const [name, former] = await keepFormer(deps, {
    cluster: { ...cluster, access: before.login?.access ?? cluster.access },
    login,
    uid: before.uid,
    server: before.server,
    authority: before.authority,
  });
  const left = new Map<string, SlotRecord>();
  await pass.each(state.slots.entries(), async ([credential, record]) => {
    // A source outside the cluster may serve both. What it still lists stays the name's.
    const here = new Set((await valuesHere(pass, credential, record)).map(({ generation }) => generation));
    const values = mintedValues(deps.kinds, record, now);
    const theirs = values.filter(({ generation }) => !here.has(generation));
    // Access that has never had a value on record may have one that was minted and not published.
    const spent = credential === ACCESS_CREDENTIAL && values.length === 0 && record.current !== undefined;
    if (record.origins.length === 0 || spent) return;
    const into = former.slots.get(credential) ?? newSlotRecord(record.mirror, now);
    const revoked = record.paused === 'revoked' && record.purge ? { paused: record.paused, purge: record.purge } : {};
    former.slots.set(credential, { ...withValuesOf(into, record, distinct ? values : theirs, now), ...revoked });
    const rest = theirs.reduce((others, { generation }) => withoutGeneration(others, generation), record);
    const current =
      record.current && theirs.some(({ generation }) => generation === record.current?.generation)
        ? { ...record.current, former: name }
        : record.current;
    left.set(credential, { ...rest, current, minting: undefined, failure: undefined, pendingAt: 0 });
  });
  for (const [key, record] of state.deliveries.entries()) {
    const { section, name: declaration, place, id, from, memo, holds, removal } = record;
    // A `--keep` that was cut off may have let the object go already.
    const kept = removal?.keep ? { removal, unwantedSince: now } : {};
    former.deliveries.set(key, { section, name: declaration, place, id, from, memo, holds, ...kept });
  }
  requireTime(pass);
  await former.commit();
  for (const [credential, record] of left) state.slots.set(credential, record);
  pass.wake(name);
  const reason = `it led to ${before.server ?? ''}, which is cleaned up as ${name}`;
  pass.note({ actor: SCHEDULE_ACTOR, action: 'moved', reason });
}

async function takeBack(pass: PassWriter, name: string, former: ClusterState): Promise<void> {
  const { state } = pass;
  const now = pass.now();
  for (const [credential, theirs] of former.slots.entries()) {
    const own =
      state.slots.get(credential) ?? newSlotRecord(pass.wanted.slots.get(credential)?.mirror ?? theirs.mirror, now);
    const current = own.current?.former === name ? { ...own.current, former: undefined } : own.current;
    const values = mintedValues(pass.deps.kinds, theirs, now).filter(
      ({ generation }) =>
        generation !== current?.generation || theirs.condemned.some((entry) => entry.generation === generation),
    );
    // The former record only borrowed the name's mirrors.
    const merged = withValuesOf({ ...own, current }, theirs, values, now);
    state.slots.set(credential, { ...merged, retired: own.retired, purge: own.purge ?? theirs.purge, pendingAt: 0 });
  }
  for (const [key, record] of former.deliveries.entries())
    if (!state.deliveries.get(key)) state.deliveries.set(key, { ...record, removal: undefined, holds: undefined });
  await state.commit();
  for (const [key] of former.slots.entries()) former.slots.delete(key);
  for (const [key] of former.deliveries.entries()) former.deliveries.delete(key);
  former.update({ server: undefined, former: { since: now } });
  await former.commit();
  pass.wake(name);
}

/** True if the name has moved to another cluster since the last pass. */
export async function followName(pass: PassWriter, door: Address, uid: string | undefined): Promise<boolean> {
  const { deps, state, agenda } = pass;
  const before = state.record;
  const elsewhere = before?.server !== undefined && !isSameAddress(before, door);
  if (before?.former || !(elsewhere || agenda.requests.some(({ id }) => id === REGISTERED))) return false;
  const formers = [...(await loadFormers(deps, pass.name))];
  requireFreshLogin(
    pass,
    formers.map(([, former]) => former),
  );

  const distinct =
    elsewhere && formers.some(([, { record }]) => record?.former?.distinct && isSameAddress(record, before));
  // Safeguard: a name that moves hands its values over.
  const moved = elsewhere && (distinct || !(await isHere(pass, state, uid)));
  if (moved) {
    await handOver(pass, before, distinct);
    await withdrawReceipts(pass);
    // Before the records get any value of the new cluster, which a later pass would otherwise take for the former's.
    state.update({ ...door, uid, login: loginInUse(pass) });
    await state.commit();
  }
  for (const [name, former] of formers) {
    const { record } = former;
    if (record?.server === undefined || (moved && isSameAddress(record, before))) continue;
    const wasOurs = elsewhere && isSameAddress(record, before);
    if (wasOurs || isSameAddress(record, door) || (await isHere(pass, former, uid))) await takeBack(pass, name, former);
  }
  return moved;
}
