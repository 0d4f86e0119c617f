// The one reader of `clusters/NAME`, the kubeconfig secrets that other tools and `--as-is` write. After a change of labels
// or existence has counted, no other does within `settle`, so whatever counts next was read later, however stale the read.
import { digest } from '../../lib/hash.ts';
import { chosenTags, labelsIn, labelTags, MARK, revisionTags } from '../../model/marks.ts';
import { clusterSecretName, type Labels, nameSchema } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import { activate, addMember, addSpent, currentOf, isClosed, loginsOf, newEntry, nextRev } from '../store/entry.ts';
import type { LoginRef, Member, NameEntry } from '../store/membership-record.ts';
import { holdsOwnLogin } from '../store/migrations/format-2.ts';
import { loadEach } from '../store/rows.ts';
import type { Inventory } from './inventory.ts';
import { changeEntry, editEntry } from './membership.ts';

/** What such a secret says. */
export interface Registration extends Pick<NameEntry, 'labels' | 'chosen'> {
  login: LoginRef;
  /** The revision that a command last wrote there. */
  written: number | undefined;
  /** A command's removal of tags has landed after that. */
  untaggedSince: boolean;
}

/** By name. Undefined: it has no such secret. */
export type Registrations = ReadonlyMap<string, Registration | undefined>;

export function registrationIn(head: SecretHead): Registration {
  const { name: secret, tags } = head;
  const written = tags[MARK.revision];
  return {
    labels: labelsIn(tags),
    chosen: tags[MARK.chosen]?.split(' '),
    login: { secret, since: 0, own: holdsOwnLogin(head) },
    written: written === undefined ? undefined : Number(written),
    untaggedSince: written !== undefined && tags[MARK.intact] === undefined,
  };
}

/** Whether the name is reached by a secret that someone else keeps. */
export function isExternal(entry: NameEntry): boolean {
  const { login } = currentOf(entry);
  return login !== undefined && !login.own;
}

/** Whether a command or a pass has the last word on the name for now. */
function isSpokenFor(entry: NameEntry, secret: string): boolean {
  const { state, login } = currentOf(entry);
  const beingDeleted = entry.members.some(({ spent }) => spent?.some((each) => each.secret === secret));
  return (
    entry.adding !== undefined || login?.own === true || state === 'leaving' || state === 'closing' || beingDeleted
  );
}

function wasUntaggedLate({ written }: NameEntry, seen: Registration): boolean {
  return seen.untaggedSince && seen.written === written;
}

function differs(entry: NameEntry, seen: Registration | undefined): boolean {
  if (!seen || !isExternal(entry)) return (seen !== undefined) !== isExternal(entry);
  if (entry.unwritten) return false;
  return wasUntaggedLate(entry, seen) || digest([seen.labels, seen.chosen]) !== digest([entry.labels, entry.chosen]);
}

/** Records changes that the secret's tags are to get. */
export function retag(entry: NameEntry, set: Labels, untag: readonly string[]): void {
  const earlier = Object.entries(entry.unwritten?.tag ?? {}).filter(([key]) => !untag.includes(key));
  const tag = { ...Object.fromEntries(earlier), ...labelTags(set), ...chosenTags(entry) };
  const dropped = new Set([...(entry.unwritten?.untag ?? []), ...untag]);
  entry.unwritten = { tag, untag: [...dropped].filter((key) => !Object.hasOwn(tag, key)) };
}

function accept(entry: NameEntry, seen: Registration | undefined, now: number): void {
  const [member, rev] = [currentOf(entry), nextRev(entry, now)];
  // A command's write has landed after a later command's.
  if (seen && isExternal(entry) && (seen.written ?? Infinity) < (entry.written ?? 0))
    return retag(entry, entry.labels, Object.keys(labelTags(seen.labels)));
  if (seen && isExternal(entry) && wasUntaggedLate(entry, seen)) {
    const lost = Object.entries(entry.labels).filter(([key]) => !Object.hasOwn(seen.labels, key));
    return retag(entry, Object.fromEntries(lost), []);
  }
  if (!seen) member.login = undefined;
  else if (!member.login) {
    const target = isClosed(member) ? addMember(entry, rev, { state: 'adding' }) : member;
    activate(entry, { target, login: seen.login, before: undefined, rev, now });
  }
  Object.assign(entry, {
    rev,
    labels: seen?.labels ?? {},
    chosen: seen?.chosen,
    acceptedAt: now,
    unwritten: undefined,
  });
}

/** What was read, with the inventory and the time from before the read. */
export interface Reading {
  inventory: Inventory;
  at: number;
  changes: Registrations;
  /** The listing, if one was asked for. */
  heads: readonly SecretHead[];
}

/** How these names' secrets differ from the inventory. With `listing`, any other's too. It writes nothing. */
export async function readRegistrations(
  deps: EngineDeps,
  inventory: Inventory,
  names: readonly string[],
  listing: boolean,
): Promise<Reading> {
  const at = deps.clock.now();
  const prefix = clusterSecretName(deps.deployment.name, '');
  const entryOf = (name: string): NameEntry => inventory.seats.get(name)?.entry ?? newEntry(name);
  const heads = listing ? await deps.secrets.list({ prefix }) : [];
  const listed = new Map(heads.map((head) => [head.name.slice(prefix.length), registrationIn(head)]));
  // A listing lags further than a description, so it only says where to look.
  const suspects = listing
    ? [...listed.keys(), ...inventory.seats.keys()].filter(
        (name) => differs(entryOf(name), listed.get(name)) || entryOf(name).unwritten,
      )
    : [];
  const open = [...names, ...suspects].filter(
    (name) => nameSchema.safeParse(name).success && !isSpokenFor(entryOf(name), prefix + name),
  );
  const seen = await loadEach(new Set(open), async (name) => {
    const head = await deps.secrets.describe(prefix + name);
    return head?.deleted === false ? registrationIn(head) : undefined;
  });
  return { inventory, at, heads, changes: new Map([...seen].filter(([name, each]) => differs(entryOf(name), each))) };
}

/** From when on a read of a name's secret may count. */
export function countsFrom({ seats, config }: Inventory, name: string): number {
  // Safeguard: no stale read overrules the inventory.
  return (seats.get(name)?.entry.acceptedAt ?? -Infinity) + config.settings.settle;
}

export function applyReading(entries: NameEntry[], { inventory, at, changes }: Reading, now: number): void {
  for (const [name, seen] of changes) {
    if (at < countsFrom(inventory, name)) continue;
    editEntry(entries, name, (entry) => {
      // Whatever has been recorded meanwhile is newer than what was read.
      if (digest(entry) === digest(inventory.seats.get(name)?.entry ?? newEntry(name))) accept(entry, seen, now);
    });
  }
}

/** Has a pass delete a registration that has not counted yet, which would bring a removed name back. Gives the member for it. */
export function closeUnread(entry: NameEntry, head: SecretHead | undefined, at: number): Member[] {
  if (head?.deleted !== false || loginsOf(entry).some(({ secret }) => secret === head.name)) return [];
  const holder = addMember(entry, head.arn, { state: 'closing', retiredAt: at });
  addSpent(holder, { secret: head.name, arn: head.arn, since: 0 }, at);
  return [holder];
}

/** Gives a registration the tags that the inventory has recorded for it. */
export async function writeTags(deps: EngineDeps, entry: NameEntry, settle: number): Promise<void> {
  const { name, rev, unwritten } = entry;
  const { login } = currentOf(entry);
  if (!unwritten || !login) return;
  const id = login.secret;
  if (unwritten.untag.length > 0) await deps.secrets.untag(id, [...unwritten.untag, MARK.intact]);
  await deps.secrets.tag(id, { ...unwritten.tag, ...revisionTags(rev) });
  const landedBy = deps.clock.now();
  const overtaken = await changeEntry(deps, name, (latest) => {
    latest.acceptedAt = deps.clock.now();
    if (latest.rev === rev) Object.assign(latest, { unwritten: undefined, written: rev });
    // Only other tools' edits have followed, by a read that saw this write.
    const wasRead = !latest.unwritten && (latest.written ?? 0) <= rev && landedBy + settle < latest.rev;
    if (latest.rev === rev || wasRead || !isExternal(latest)) return undefined;
    // Mended now, and only where it wrote: a later look could not tell this from another tool's edit.
    const touched = [...Object.keys(unwritten.tag), ...unwritten.untag];
    const set = Object.entries(latest.labels).filter(([key, value]) =>
      Object.keys(labelTags({ [key]: value })).some((tag) => touched.includes(tag)),
    );
    retag(
      latest,
      Object.fromEntries(set),
      touched.filter((tag) => tag !== MARK.chosen),
    );
    return structuredClone(latest);
  });
  if (overtaken) await writeTags(deps, overtaken, settle);
}
