// Every change that a name's entry can go through. Each edits the entry in place, inside one compare-and-swap, and is
// safe to repeat: a write whose reply was lost is tried again.
import { digest } from '../../lib/hash.ts';
import type { Cluster } from '../../model/cluster.ts';
import { formerName } from '../../model/names.ts';
import type { NameEntry, LoginRef, Member, RemovalOrder } from './membership-record.ts';

/** A name that has no entry stands as if it had this one. */
export function newEntry(name: string): NameEntry {
  return {
    name,
    rev: 0,
    labels: {},
    current: name,
    members: [{ key: name, id: digest(name).slice(0, 8), state: 'active' }],
  };
}

export function memberAt({ members }: NameEntry, key: string): Member | undefined {
  return members.find((member) => member.key === key);
}

export function currentOf(entry: NameEntry): Member {
  const member = memberAt(entry, entry.current);
  if (!member) throw new Error(`the inventory has no member for ${entry.name}`);
  return member;
}

/** What a member is called, and whose lease covers its records. */
export function clusterNameOf({ name, current }: NameEntry, { key, id }: Member): string {
  return key === current ? name : formerName(name, id);
}

/** There is no way back from these. */
export function isClosed({ state }: Member): boolean {
  return state === 'closing' || state === 'gone';
}

export function nextRev({ rev, adding }: NameEntry, now: number): number {
  return Math.max(now, rev + 1, (adding?.rev ?? 0) + 1);
}

/** `seed` tells it from the name's other members. */
export function addMember(entry: NameEntry, seed: unknown, rest: Omit<Member, 'key' | 'id'>): Member {
  const id = digest(seed).slice(0, 8);
  const key = formerName(entry.name, id);
  const member = memberAt(entry, key) ?? { key, id, ...rest };
  if (!entry.members.includes(member)) entry.members.push(member);
  return member;
}

/** Every login that the entry names, in use or not. */
export function loginsOf({ members, adding }: NameEntry): LoginRef[] {
  return [...members.flatMap(({ login, spent = [] }) => [login, ...spent]), adding?.login].filter(
    (login) => login !== undefined,
  );
}

export function addSpent(member: Member, login: LoginRef, at: number): void {
  member.spent = [...(member.spent ?? []).filter(({ secret }) => secret !== login.secret), { ...login, at }];
}

/** Calls off the copy that a pass has begun, whether or not its secret has been made. */
export function dropCopy(member: Member, at: number): void {
  if (member.copying !== undefined) addSpent(member, { secret: member.copying, since: 0 }, at);
  member.copying = undefined;
}

/** Puts a member's login out of use. */
export function spend(member: Member, at: number): void {
  dropCopy(member, at);
  if (member.login) addSpent(member, member.login, at);
  member.login = undefined;
}

function finishClosing(member: Member, now: number): void {
  if (member.state === 'closing' && !member.spent) Object.assign(member, { state: 'gone', goneAt: now });
}

/** A spent login has been ended and deleted, or was never made. */
export function forgetLogin(member: Member, secret: string, now: number): void {
  const left = member.spent?.filter((login) => login.secret !== secret);
  member.spent = left?.length ? left : undefined;
  member.forgotAt = now;
  finishClosing(member, now);
}

/** Calls off the add that is under way. Only now may its token be revoked. `next`: the target of an add that replaces it. */
export function dropAdding(entry: NameEntry, now: number, next?: string): void {
  const { adding } = entry;
  const target = adding && memberAt(entry, adding.target);
  if (!target) return;
  entry.rev = nextRev(entry, now);
  entry.adding = undefined;
  // An --as-is writes to a secret that may be in use, or be ours to delete whether or not that write has landed.
  const isIt = (login: LoginRef | undefined): boolean => login?.secret === adding.login.secret;
  if (!entry.members.some(({ login }) => isIt(login))) addSpent(target, target.spent?.find(isIt) ?? adding.login, now);
  if (target.state === 'adding' && target.key !== next) Object.assign(target, { state: 'closing', retiredAt: now });
  finishClosing(target, now);
}

export interface Succession {
  target: Member;
  /** Omitted: the configuration or a finder says how it is reached. */
  login: LoginRef | undefined;
  /** The cluster that the name has led to until now, as it was reached. */
  before: Cluster | undefined;
  rev: number;
  now: number;
}

/** Makes the name lead to this member, with this login. The member before it, if that is another, is retired. */
export function activate(entry: NameEntry, { target, login, before, rev, now }: Succession): void {
  const former = currentOf(entry);
  if (former !== target) {
    const secret = isClosed(former) ? undefined : before?.access.secret;
    former.login ??= secret === undefined ? undefined : { secret, since: 0 };
    Object.assign(former, {
      state: former.state === 'active' ? 'retired' : former.state,
      tenure: rev,
      retiredAt: now,
      cluster: before,
    });
    target.tenure = rev;
  }
  dropCopy(target, now);
  if (target.login?.own || target.login?.secret !== login?.secret) spend(target, now);
  const fresh = {
    retiredAt: undefined,
    cluster: undefined,
    foundBy: undefined,
    removal: undefined,
    leftBehind: undefined,
  };
  Object.assign(target, { state: 'active', login, ...fresh });
  Object.assign(entry, { current: target.key, rev });
}

/** Has passes take down all that a member has. For one that is closed, it only says how to treat what is left. */
export function beginLeaving(member: Member, removal: RemovalOrder): void {
  if (!isClosed(member)) member.state = 'leaving';
  member.removal = removal;
}

/** Nothing is left but the way in. */
export function close(entry: NameEntry, member: Member, now: number): void {
  spend(member, now);
  member.state = 'closing';
  // Safeguard: a removed name starts without its labels.
  if (member.key === entry.current)
    Object.assign(entry, { rev: nextRev(entry, now), labels: {}, chosen: undefined, unwritten: undefined });
  finishClosing(member, now);
}

/** A member's logins of ours that its name is no longer reached with. */
export function supersededLogins({ current }: NameEntry, { key, login, spent = [] }: Member): LoginRef[] {
  return [...(login && key !== current ? [login] : []), ...spent].filter(({ own }) => own);
}

/** The clusters whose passes are to end those, since they should not outlive an order to revoke. */
export function otherOwnLogins(entry: NameEntry): string[] {
  return entry.members
    .filter((member) => supersededLogins(entry, member).length > 0)
    .map((member) => clusterNameOf(entry, member));
}
