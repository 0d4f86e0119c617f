// The one way into the fleet, for `clusters add` and for joins: record the intent, store a login, and make that count.
import { type Address, addressOf, isSameAddress } from '../../core/members/address.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import type { Note } from '../../core/members/login-secret.ts';
import { changeEntry } from '../../core/members/membership.ts';
import { isExternal, retag } from '../../core/members/registrations.ts';
import {
  activate,
  addMember,
  addSpent,
  close,
  clusterNameOf,
  currentOf,
  dropAdding,
  forgetLogin,
  isClosed,
  memberAt,
  newEntry,
  nextRev,
} from '../../core/store/entry.ts';
import type { LoginRef, NameEntry } from '../../core/store/membership-record.ts';
import { OWN_LOGIN_TAGS } from '../../core/store/migrations/format-2.ts';
import type { Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { expectToWake } from '../../core/store/schedule.ts';
import { versionIdOf } from '../../core/store/version.ts';
import type { Cluster, Endpoint } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { chosenMark, labelsIn, labelTags, MARK } from '../../model/marks.ts';
import { clusterSecretName, type Labels, loginSecretName, nameSchema } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkLabels, checkValid } from '../commands/valid.ts';
import { note } from '../history/history.ts';
import type { Member } from '../../core/store/membership-record.ts';
import { stillChosen } from './route.ts';
import { saveForRecovery } from './save-for-recovery.ts';
import { type Candidate, candidatesFor, type Glimpse, isCopy, type OpenMembers } from './survey.ts';

/** A name that is about to lead to another cluster. */
export interface Move {
  from: string;
  to: string;
}

/** How a login is made, once the inventory knows of it. */
export interface LoginMaker {
  own: boolean;
  /** Mints the generation that the inventory names. Omitted for a login that was given. */
  mint?: (generation: string) => Promise<void>;
  store(pending: LoginRef, note: Note): Promise<Stored>;
  /** Takes down what was minted and stored for an add that has failed. Omitted: the add stays open for another try. */
  undo?: (pending: LoginRef, generation: string) => Promise<boolean>;
}

export interface Stored {
  login: LoginRef;
  /** For a kubeconfig secret that was there before: the tags that it has. */
  tags?: Labels | undefined;
}

export interface Application {
  name: string;
  /** Added to those that the name has. */
  labels: Labels;
  /** The keys of those among them that the cluster chose itself. */
  chosen?: readonly string[] | undefined;
  endpoint: Endpoint;
  seen: Glimpse;
  /** If they were read while the cluster was asked. */
  members?: OpenMembers | undefined;
  /** Asked before anything is changed. Omitted: it goes ahead. */
  confirm?: ((move: Move) => Promise<boolean>) | undefined;
}

export interface Added {
  cluster: Cluster;
  /** Where the name led before, if that is another cluster, and what it is now called. */
  former?: { server: string; name?: string | undefined } | undefined;
  warnings: string[];
}

const STILL_LEAVING =
  'tokenwheel is being uninstalled, so this only repaired its access. Run `tokenwheel uninstall` to its end.';

export function overtaken(name: string): Error {
  return new Error(
    `another command has changed ${name} while this one ran, or it took too long. Nothing of this one stays. Run it again if it is still meant.`,
  );
}

/** Refuses a name that is not valid, or that the configuration gives to a cluster. */
export function checkRegistrable({ clusters, membership }: Inventory, name: string, labels: Labels): void {
  checkValid(nameSchema, name);
  const existing = clusters.get(name);
  if (existing?.origin === 'configured')
    throw new InputError(`"${name}" is a configured cluster. Change it in the configuration, or choose another name.`);
  // One that has locked us out needs repair before it can be emptied.
  if (membership.uninstall && !existing)
    throw new InputError('tokenwheel is being uninstalled. Run `tokenwheel uninstall` to its end first.');
  checkLabels({ ...existing?.labels, ...labels });
}

/** Adding a cluster that is leaving calls its removal off. Adding another in its place does not, so its labels go with it. */
function labelled(entry: NameEntry, target: string, application: Application): Pick<NameEntry, 'labels' | 'chosen'> {
  const { labels, chosen } =
    currentOf(entry).state === 'leaving' && target !== entry.current ? newEntry(entry.name) : entry;
  const marks = [...(stillChosen(chosen, application.labels) ?? []), ...(application.chosen?.map(chosenMark) ?? [])];
  return { labels: { ...labels, ...application.labels }, chosen: marks.length > 0 ? marks : undefined };
}

/** The member that the cluster is to be. An add that overlaps this one may have made it since `candidates` were read. */
function targetIn(entry: NameEntry, candidates: readonly Candidate[], address: Address, seed: string): Member {
  const open = entry.members.filter((member) => !isClosed(member));
  const same = candidates
    .filter((candidate) => candidate.same)
    .flatMap(({ key }) => open.find((member) => member.key === key) ?? []);
  const beside = open.find(
    (member) =>
      (member.state === 'adding' || !candidates.some(({ key, server }) => key === member.key && server)) &&
      isSameAddress(member, address),
  );
  const current = open.find(({ key }) => key === entry.current);
  const isBlank =
    current?.server === undefined && candidates.some(({ key, server }) => key === current?.key && server === undefined);
  return same[0] ?? beside ?? (isBlank ? current : undefined) ?? addMember(entry, seed, { state: 'adding' });
}

/** Whether the name leads where it was judged, and confirmed, to lead. What led nowhere may have another login by now. */
function isAsJudged(entry: NameEntry, seen: NameEntry, candidates: readonly Candidate[]): boolean {
  const [{ login }, judged] = [currentOf(entry), currentOf(seen).login];
  const wasPlaced = judged && candidates.some(({ key, server }) => key === seen.current && server !== undefined);
  return entry.current === seen.current && (wasPlaced === true || !login || login.secret === judged?.secret);
}

function warningsAbout(
  name: string,
  { server, uid, sameAddress, same }: Candidate,
  { endpoint, seen }: Application,
): string[] {
  if (sameAddress && uid && seen.uid && uid !== seen.uid)
    return [`${server ?? ''} has been rebuilt since ${name} was last reached: kube-system has a new UID.`];
  if (!same || server === endpoint.server) return [];
  return [
    `${name} was reached at ${server ?? ''}, and now is at ${endpoint.server}. If the functions need the first, add it again with --server.`,
  ];
}

/** Our own access may still be in the secret that an add is about to write to, and has to be found there afterwards. */
function pinOwnLogins(entry: NameEntry, candidates: readonly Candidate[], secret: string): void {
  for (const { key, login } of entry.members) {
    const stored = candidates.find((candidate) => candidate.key === key)?.login?.stored;
    if (stored && login?.own && login.secret === secret && login.version === undefined)
      Object.assign(login, { arn: stored.arn, version: stored.versionId });
  }
}

/** One add, from its intent to its end. */
class Registration {
  isUninstalling = false;
  private readonly deps: EngineDeps;
  private readonly application: Application;
  private readonly maker: LoginMaker;
  private readonly generation: string;
  private readonly pending: LoginRef;

  constructor(deps: EngineDeps, application: Application, maker: LoginMaker) {
    const { name: deployment } = deps.deployment;
    const [generation, since] = [deps.newId(), deps.clock.now()];
    this.deps = deps;
    this.application = application;
    this.maker = maker;
    this.generation = generation;
    // Safeguard: a login secret is made once.
    this.pending = maker.own
      ? {
          secret: loginSecretName(deployment, `${application.name}/${generation}`),
          version: versionIdOf({ number: since, generation }),
          since,
          own: true,
        }
      : { secret: clusterSecretName(deployment, application.name), version: generation + deps.newId(), since };
  }

  /** `seen`: the entry that `candidates` were judged by. */
  async run(seen: NameEntry, candidates: readonly Candidate[]): Promise<NameEntry> {
    const { deps, application, maker, generation, pending } = this;

    const begun = await changeEntry(
      deps,
      application.name,
      (entry, { uninstall }) => (!uninstall || currentOf(entry).login) && this.begin(entry, seen, candidates),
    );
    if (!begun)
      throw new Error(`${application.name} was changed while this ran, and stays as it now is. Run this again.`);
    const same = candidates.find(({ key }) => key === begun.target);
    try {
      await maker.mint?.(generation);
      const copy = maker.own && same !== undefined && (await isCopy(deps, same, generation));
      const [stored] = await Promise.all([maker.store(pending, begun.note), expectToWake(deps, [application.name])]);
      const before = candidates.find(({ key }) => key === seen.current)?.cluster;
      const entry = await changeEntry(deps, application.name, (latest, { uninstall }) => {
        this.isUninstalling = uninstall !== undefined;
        return this.finish(latest, stored, begun.note, before, copy);
      });
      if (entry) return entry;
      throw overtaken(application.name);
    } catch (error) {
      // What cannot be undone here is in the inventory, and a pass sees to it.
      await this.undo(begun.target).catch(() => undefined);
      throw error;
    }
  }

  private isMine({ adding }: NameEntry): boolean {
    return adding?.login.version === this.pending.version;
  }

  private begin(
    entry: NameEntry,
    seen: NameEntry,
    candidates: readonly Candidate[],
  ): { target: string; note: Note } | undefined {
    const { application, generation, pending, maker } = this;
    const [address, now] = [addressOf(application.endpoint), this.deps.clock.now()];
    if (!this.isMine(entry)) {
      if (!isAsJudged(entry, seen, candidates)) return undefined;
      const target = targetIn(entry, candidates, address, generation);
      if (target.server === undefined && !target.login) Object.assign(target, address, { uid: application.seen.uid });
      dropAdding(entry, now, target.key);
      pinOwnLogins(entry, candidates, pending.secret);
      entry.adding = { rev: nextRev(entry, now), target: target.key, login: pending };
    }
    const { adding } = entry;
    return (
      adding && {
        target: adding.target,
        note: { rev: adding.rev, current: true, own: maker.own, ...labelled(entry, adding.target, application) },
      }
    );
  }

  private finish(
    entry: NameEntry,
    { login, tags }: Stored,
    note: Note,
    before: Cluster | undefined,
    copy: boolean,
  ): NameEntry | undefined {
    const { application } = this;
    const { adding } = entry;
    const now = this.deps.clock.now();
    // Not by its version alone: a pass may have followed the registration there, without this add's labels.
    const { version, since } = currentOf(entry).login ?? {};
    if (version === login.version && since === login.since) return structuredClone(entry);
    const meant = adding && memberAt(entry, adding.target);
    // Safeguard: an add counts only if it is still the one in the inventory.
    if (!meant || !this.isMine(entry)) return undefined;
    const target = copy ? addMember(entry, this.generation, { state: 'adding' }) : meant;
    if (copy) meant.distinct = true;
    const [former, wasExternal] = [currentOf(entry), isExternal(entry)];
    const keepsTags = wasExternal && (former.state !== 'leaving' || former === target);
    const registration = wasExternal && former !== target ? former.login : undefined;
    const undisturbed = entry.rev < adding.rev;
    Object.assign(entry, labelled(entry, target.key, application), { adding: undefined });
    activate(entry, { target, login, before, rev: undisturbed ? adding.rev : nextRev(entry, now), now });
    Object.assign(target, addressOf(application.endpoint), { uid: application.seen.uid });
    if (login.own) {
      if (registration) addSpent(target, registration, now);
      entry.unwritten = undefined;
    } else if (tags || !undisturbed) {
      // A secret that the name was not reached by may have any labels.
      const stale = keepsTags
        ? []
        : [...Object.keys(labelTags(labelsIn(tags ?? {}))), ...OWN_LOGIN_TAGS.filter((key) => tags?.[key])];
      retag(entry, keepsTags && tags ? application.labels : entry.labels, [
        ...stale,
        // One that this add has made has the labels from when it began.
        ...(tags ? [] : Object.keys(labelTags(note.labels))),
        ...(tags?.[MARK.chosen] ? [MARK.chosen] : []),
      ]);
    } else Object.assign(entry, { written: entry.rev, unwritten: undefined });
    if (!login.own) entry.acceptedAt = now;
    return structuredClone(entry);
  }

  private async undo(target: string): Promise<void> {
    const { deps, application, maker, pending, generation } = this;
    if (!maker.undo) return;
    const isOver = await changeEntry(deps, application.name, (entry) => {
      if (this.isMine(entry)) dropAdding(entry, deps.clock.now());
      return entry.members.every(({ login }) => login?.version !== pending.version);
    });
    if (!isOver) return;
    const undone = await maker.undo(pending, generation).catch(() => false);
    await changeEntry(deps, application.name, (entry) => {
      const now = deps.clock.now();
      // A stale read may yet show the registration that was made and deleted.
      if (undone && !pending.own) entry.acceptedAt = now;
      // The sweep may have taken its secret for a former cluster's.
      const found = entry.members.find(({ login }) => login?.version === pending.version);
      if (undone && found?.foundBy) close(entry, found, now);
      const holder = entry.members.find(({ spent }) => spent?.some(({ version }) => version === pending.version));
      if (undone && holder) forgetLogin(holder, pending.secret, now);
      // A pass may have looked for its secret too soon, and given up.
      else if (!undone && !holder && pending.own)
        addSpent(addMember(entry, [target, generation], { state: 'closing', retiredAt: now }), pending, now);
    });
  }
}

/** `inventory` is from `openFleet`. */
export async function register(
  context: CommandContext,
  inventory: Inventory,
  given: Application,
  maker: LoginMaker,
): Promise<Added> {
  const { deps, actor } = context;
  const { name, endpoint, seen, confirm } = given;
  checkRegistrable(inventory, name, given.labels);
  const known = inventory.clusters.get(name);
  // A discovered cluster brings its labels along, or it would lose all that they select.
  const application =
    known?.origin === 'discovered' ? { ...given, labels: { ...known.labels, ...given.labels } } : given;
  const before = inventory.seats.get(name)?.entry ?? newEntry(name);
  const candidates = await candidatesFor(deps, inventory, before, addressOf(endpoint), seen, given.members);
  const earlier = candidates.find(
    ({ key, server, cluster }) => key === before.current && server !== undefined && cluster,
  );
  const isMove = earlier && earlier !== candidates.find(({ same }) => same);
  // With no answer, the same cluster under a new address or authority would pass for another.
  if (isMove && maker.own && seen.trouble) throw seen.trouble;
  if (isMove && confirm && !(await confirm({ from: earlier.server ?? '', to: endpoint.server })))
    throw new InputError(`${name} still leads to ${earlier.server ?? ''}. Nothing was changed.`);
  const registration = new Registration(deps, application, maker);
  const entry = await registration.run(before, candidates);
  const { isUninstalling } = registration;
  const reason = maker.own ? "with tokenwheel's own access" : 'with the identity that was given';
  // A resync, since a cluster that had locked us out is backing off.
  const resync: Request = { id: 'registered', at: deps.clock.now(), actor, reason, action: 'sync' };
  await Promise.all([
    submitRequests(deps, new Map([[name, resync]])),
    note(context, { action: 'registered', cluster: name, reason }, inventory),
  ]);
  await saveForRecovery(deps, entry, inventory.config.settings.settle);
  const retired = entry.current === before.current ? undefined : memberAt(entry, before.current);
  const { labels, chosen } = entry;
  return {
    cluster: {
      name,
      labels,
      chosen,
      origin: 'registered',
      access: { secret: currentOf(entry).login?.secret },
      managed: maker.own || undefined,
      leaving: isUninstalling || undefined,
    },
    former: retired && earlier && { server: earlier.server ?? '', name: clusterNameOf(entry, retired) },
    warnings: [
      ...(earlier && !retired ? warningsAbout(name, earlier, application) : []),
      ...(isUninstalling ? [STILL_LEAVING] : []),
    ],
  };
}
