// What an add finds out before it changes anything: which member this cluster is, and what else leads there.
import { type Anchor, anchorsOf } from '../../core/cleanup/end-access.ts';
import { type Address, addressOf, isSameAddress } from '../../core/members/address.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import { accessGenerationOf, connectWith, loginOf } from '../../core/members/reach.ts';
import { identityOf, uidOf } from '../../core/members/states.ts';
import { clusterNameOf, currentOf, isClosed, newEntry } from '../../core/store/entry.ts';
import type { NameEntry } from '../../core/store/membership-record.ts';
import { ClusterState, type ReadonlyState, readStateWith } from '../../core/store/state.ts';
import type { Cluster, Login, StoredLogin } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { Throttled, unlessUnusable, Unreachable } from '../../model/errors.ts';
import { NAMESPACE } from '../../model/kube.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import type { Member } from '../../core/store/membership-record.ts';
import type { States } from './leave-preview.ts';

const PATIENCE = 10 * SECOND;

/** What a cluster says of itself. One that does not answer, or will not say, has no UID and no access of ours. */
export interface Glimpse {
  uid: string | undefined;
  access: Anchor[] | undefined;
  /** Why it has no UID, if asking again might give one. */
  trouble?: Error | undefined;
}

export async function dialBriefly(deps: EngineDeps, login: Login): Promise<Kube> {
  return (await connectWith(deps, login, deps.clock.timeout(PATIENCE))).kube;
}

export async function glimpse(deps: EngineDeps, login: Login): Promise<Glimpse> {
  const kube = await dialBriefly(deps, login);
  let trouble: Error | undefined;
  const [namespace, access] = await Promise.all([
    kube.get(NAMESPACE, { name: 'kube-system' }).catch((error: unknown) => {
      if (error instanceof Unreachable || error instanceof Throttled) trouble = error;
    }),
    anchorsOf(kube, deps.deployment).catch(() => undefined),
  ]);
  return { uid: namespace?.metadata.uid, access, trouble };
}

/** One of a name's members, as against the cluster that is being added. */
export interface Candidate extends Address {
  key: string;
  uid: string | undefined;
  cluster: Cluster | undefined;
  /** Read only where the records do not settle it. */
  login: StoredLogin | undefined;
  /** The new login has the same address and certificate authority. */
  sameAddress: boolean;
  /** The new login leads to this very cluster. */
  same: boolean;
}

async function compare(
  deps: EngineDeps,
  inventory: Inventory,
  called: string,
  member: Member,
  address: Address,
  seen: Glimpse,
  state: ReadonlyState,
): Promise<Candidate> {
  const recorded = identityOf(member, state.record);
  const cluster = inventory.clusterCalled(called) ?? state.record?.cluster;
  const about = { key: member.key, cluster };
  const isUnpinned = member.login?.own && member.login.version === undefined;
  if (isSameAddress(recorded, address) && !isUnpinned)
    return { ...about, ...recorded, uid: recorded.uid, login: undefined, sameAddress: true, same: true };
  const login =
    member.login &&
    cluster &&
    (await loginOf(deps, inventory, cluster, deps.clock.timeout(PATIENCE), state).catch(unlessUnusable));
  const known = recorded.server === undefined && login ? addressOf(login.endpoint) : recorded;
  const sameAddress = isSameAddress(known, address);
  const uid = recorded.uid ?? (login && !sameAddress ? (await glimpse(deps, login)).uid : undefined);
  // A UID is only what a server claims. The cluster that issued our access also has that token's anchor.
  const generation = login && accessGenerationOf(deps, login);
  const lacksAnchor =
    generation !== undefined && seen.access?.every((other) => other.generation !== generation) === true;
  const same = sameAddress || (uid !== undefined && uid === seen.uid && !lacksAnchor && !member.distinct);
  return { ...about, ...known, uid, login, sameAddress, same };
}

export type OpenMembers = [Member, ReadonlyState][];

/** A name's members that are not closed, each with its records. `all`, if they have been read, spares a new name the read. */
export function openMembersOf(deps: StoreDeps, inventory: Inventory, name: string, all?: States): Promise<OpenMembers> {
  const entry = inventory.seats.get(name)?.entry ?? newEntry(name);
  if (all && !all.has(name) && !inventory.clusterCalled(name))
    return Promise.resolve([[currentOf(entry), new ClusterState(deps, inventory.homeOf(name), [])]]);
  return Promise.all(
    entry.members
      .filter((member) => !isClosed(member))
      .map(async (member): Promise<OpenMembers[number]> => [
        member,
        await readStateWith(deps, inventory.homeOf(clusterNameOf(entry, member)), []),
      ]),
  );
}

/** The name's members that are not closed: the current one first, and one with this address before that. */
export async function candidatesFor(
  deps: EngineDeps,
  inventory: Inventory,
  entry: NameEntry,
  address: Address,
  seen: Glimpse,
  members?: OpenMembers,
): Promise<Candidate[]> {
  const all = await Promise.all(
    (members ?? (await openMembersOf(deps, inventory, entry.name))).map(([member, state]) =>
      compare(deps, inventory, clusterNameOf(entry, member), member, address, seen, state),
    ),
  );
  const rank = ({ sameAddress, key }: Candidate): number => 2 * Number(sameAddress) + Number(key === entry.current);
  return all.sort((a, b) => rank(b) - rank(a));
}

/** Whether a member's own login leads to a cluster that lacks the token just minted: a copy, whatever its UID says. */
export async function isCopy(
  deps: EngineDeps,
  { login, sameAddress }: Candidate,
  generation: string,
): Promise<boolean> {
  const access = login && !sameAddress ? (await glimpse(deps, login)).access : undefined;
  return access !== undefined && access.length > 0 && access.every((other) => other.generation !== generation);
}

const MOST_NAMES = 5;

/** Warns if the fleet has the cluster that was glimpsed under another name. */
export function aliasWarnings(
  inventory: Inventory,
  states: States,
  name: string,
  { uid, access = [] }: Glimpse,
): string[] {
  const leadsHere = (other: string): boolean =>
    (uid !== undefined && uidOf(inventory, states, other) === uid) || access.some(({ cluster }) => cluster === other);
  const others = [...inventory.clusters.keys()].filter((other) => other !== name && leadsHere(other)).sort();
  if (others.length === 0) return [];
  const names = others.length > MOST_NAMES ? [...others.slice(0, MOST_NAMES), 'and more'] : others;
  return [
    `this cluster is also in the fleet as ${names.join(', ')}, and gets credentials under each name. If the name or the context was a slip, run \`tokenwheel clusters remove ${name}\`.`,
  ];
}
