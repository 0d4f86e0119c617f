// Someone else's login may come to lead to another cluster. The name's pass sees that, and moves the name.
import { Pending } from '../../model/errors.ts';
import { type Address, addressOf, isSameAddress } from '../members/address.ts';
import { changeEntry } from '../members/membership.ts';
import { identityOf, loadFormers } from '../members/states.ts';
import { leadsElsewhere } from '../pass/connect.ts';
import type { PassActor, PassReader, PassScope } from '../pass/roles.ts';
import { mintedValues } from '../requests/owed.ts';
import { findMarks } from '../slots/revoke-generation.ts';
import { activate, addMember, addSpent, beginLeaving, currentOf, memberAt, nextRev } from '../store/entry.ts';
import type { ReadonlyState } from '../store/state.ts';
import { requireTime } from './release.ts';

/** Whether these records are about the cluster that the pass has reached at another address. A UID is only a claim. */
async function isHere(pass: PassScope, { record, slots }: ReadonlyState, uid: string | undefined): Promise<boolean> {
  if (uid && record?.uid && uid !== record.uid) return false;
  const values = slots
    .entries()
    .flatMap(([credential, slot]) =>
      mintedValues(pass.deps.kinds, slot, pass.now()).map((value) => [credential, slot, value] as const),
    );
  // An error is no evidence.
  for (const value of values) if ((await findMarks(pass, ...value).catch(() => [])).length > 0) return true;
  return values.length === 0 && (uid === undefined || record?.uid !== undefined);
}

/** The former member that the name has come back to, if it has. */
async function returnedTo(pass: PassReader, address: Address, uid: string | undefined): Promise<string | undefined> {
  for (const [name, state] of await loadFormers(pass.deps, pass.name, pass.inventory)) {
    const member = pass.inventory.seats.get(name)?.member;
    if (member?.state !== 'retired' || state.record?.server === undefined) continue;
    if (
      isSameAddress(state.record, address) ||
      (!member.distinct && uid !== undefined && (await isHere(pass, state, uid)))
    )
      return member.key;
  }
  return undefined;
}

/** Ends the pass if its name has moved: the records that it has open are then a former cluster's. */
export async function followName(pass: PassActor, uid: string | undefined): Promise<void> {
  const { deps, state, cluster, connection, seat } = pass;
  const { login, server, authority, uid: judged } = seat.member;
  // Until a pass has been there, only the move says where it is. The name may have come back since.
  const isUntried = state.record?.server === undefined;
  const record = isUntried ? { ...state.record, server, authority, uid: judged } : state.record;
  if (!cluster || !connection || record?.server === undefined || state.retiredAt !== undefined) return;
  const address = addressOf(connection.endpoint);
  const isAdded = cluster.managed === true && login?.version !== undefined;
  // `clusters add` has judged where a login that it made leads, unless a pass was meanwhile recording another cluster.
  if (isSameAddress(record, address) || (isAdded && (!uid || (record.uid ?? uid) === uid))) return;
  const earlier = await returnedTo(pass, address, uid);
  // Safeguard: a name that leads elsewhere has moved.
  if (earlier === undefined && (isUntried || (await isHere(pass, state, uid)))) return;
  // What is there now is for the name to take up once it is in the fleet again, with that login.
  if (!pass.inventory.clusters.has(pass.name)) throw leadsElsewhere(connection.endpoint);
  requireTime(pass);
  const before = {
    ...cluster,
    access: record.login?.access ?? cluster.access,
    server: cluster.server && record.server,
  };
  const { arn, versionId: version } = connection.stored ?? {};
  const isInUse = login !== undefined && login.secret === cluster.access.secret;
  await changeEntry(deps, pass.name, (entry) => {
    const now = pass.now();
    const back = earlier === undefined ? undefined : memberAt(entry, earlier);
    const { state: was, removal } = currentOf(entry);
    if (entry.rev !== seat.entry.rev || entry.adding || (was !== 'active' && was !== 'leaving')) return;
    const rev = nextRev(entry, now);
    const target = back?.state === 'retired' ? back : addMember(entry, rev, { state: 'adding' });
    const next = isInUse ? { ...login, since: now, ...(!login.own && { arn, version }) } : undefined;
    const { secret } = cluster.access;
    // Otherwise a stale read would lead the new member to the former cluster.
    if (!next && secret !== undefined) target.pin = { secret, arn, version, since: now };
    if (isAdded) {
      const former = currentOf(entry);
      for (const spent of former.spent ?? []) addSpent(target, spent, spent.at);
      Object.assign(former, { login: undefined, spent: undefined, ...identityOf(undefined, record) });
    }
    activate(entry, { target: Object.assign(target, address, { uid }), login: next, before, rev, now });
    if (was === 'leaving' && removal) beginLeaving(target, removal);
  });
  throw new Pending('its login now leads to another cluster');
}
