// Promise 13: the fleet is what people have asked for. Each thing that can be asked of a name is a register, and the
// product may show only a value that some change has put there and no later one has replaced.
import type { Worker } from '../call.ts';
import { isRegistered, type Labels, MAX_LATENESS, type Member, MINUTE } from '../history.ts';
import { Violation } from './facts.ts';
import { storedLogins, loginIn, loginOf, type Roster } from './roster.ts';
import type { Watch } from './watch.ts';

/** A command, or another tool's edit of a secret. */
export interface Change {
  /** Undefined for an uninstall. */
  name: string | undefined;
  /** `access`, `host` and `label:KEY`. Undefined takes one away. */
  sets: Record<string, string | undefined>;
  /** It takes away every label that `sets` does not give. */
  clears: boolean;
  startedAt: number;
  /** Undefined for another tool's. */
  worker: Worker | undefined;
  doneAt?: number;
  /** By register: when the product showed what only this change can explain. */
  seenAt: Map<string, number>;
}

/** How long a command that was killed may keep the product from looking at a name's secret. */
const UNFINISHED_FOR = 30 * MINUTE;

export function labelChanges(set: Labels, unset: readonly string[] = []): Change['sets'] {
  return Object.fromEntries(
    [...Object.entries(set), ...unset.map((key) => [key])].map(([key, value]) => [`label:${key}`, value]),
  );
}

function touches({ name, sets, clears }: Change, cluster: string, register: string): boolean {
  return (name ?? cluster) === cluster && (register in sets || (clears && register.startsWith('label:')));
}

export class TrueFleet {
  private changes: Change[] = [];
  private roster: Roster = { registered: [], closing: false, partial: true };
  private readonly watch: Watch;

  constructor(watch: Watch, founders: readonly Member[]) {
    this.watch = watch;
    Object.assign(this.begin(undefined, { access: undefined }, true), { startedAt: -1, doneAt: -1 });
    // They are secrets that the product has yet to read.
    for (const { name, access, labels = {} } of founders.filter(isRegistered))
      this.begin(name, { access, host: name, ...labelChanges(labels) }, true).startedAt = 0;
  }

  begin(name: string | undefined, sets: Change['sets'], clears: boolean, worker?: Worker): Change {
    const change = { name, sets, clears, startedAt: this.watch.facts.ground.now(), worker, seenAt: new Map() };
    this.changes.push(change);
    return change;
  }

  /** Its command has said that it is done. One that the table was lost under cannot know. */
  finished(change: Change): void {
    const { facts } = this.watch;
    if (change.startedAt > facts.tableLostAt) change.doneAt = facts.ground.now();
    this.requireExplained();
  }

  /** Its command has said that nothing was changed. */
  refused(change: Change): void {
    this.changes = this.changes.filter((other) => other !== change);
    this.requireExplained();
  }

  /** What was not finished may have to be repeated. */
  tableLost(): void {
    this.roster = { registered: [], closing: false, partial: true };
    for (const { seenAt } of this.changes) seenAt.clear();
  }

  /** The commands that add or remove this name, and were still running at this time or have begun since. */
  commandsSince(name: string, time: number): Change[] {
    return this.changes.filter(
      (change) => change.worker && touches(change, name, 'access') && (change.worker.endedAt ?? Infinity) >= time,
    );
  }

  /** A killed add is called off only after a while, and until then the fleet is not idle. */
  get isAdding(): boolean {
    return this.roster.adding === true;
  }

  /** The twins that a former cluster's logins lead to. */
  hostsOf(former: string): string[] {
    return (this.roster.formers?.get(former) ?? []).flatMap(
      (secret) => loginIn(this.watch.facts.ground, secret)?.host ?? [],
    );
  }

  /** When a command last said that it had given this name this twin. */
  addedAt(name: string, host: string | undefined): number {
    return Math.max(
      -1,
      ...this.changes
        .filter((change) => change.name === name && change.sets.host === host)
        .map(({ doneAt = -1 }) => doneAt),
    );
  }

  /** Whether another change to the name may have landed while this one's command ran. */
  wasContested(change: Change): boolean {
    return this.changes.some(
      (other) =>
        other !== change &&
        (change.name === undefined || touches(other, change.name, 'access')) &&
        this.endOf(other, '') + this.hiddenFor(change, other) >= change.startedAt,
    );
  }

  /** The product has written its inventory. */
  claimed(roster: Roster): void {
    const { watch } = this;
    const before = watch.census;
    const known = roster.registered;
    this.roster = roster;
    const { logins, pins } = watch.facts.ground;
    pins.clear();
    for (const { name, secret, pin } of roster.registered) {
      logins.set(name, secret);
      if (pin) pins.set(secret, pin);
    }
    this.follow();
    this.requireExplained();
    const others = before.clusters.filter(
      (member) => !known.some(({ name }) => name === member.name) && (!isRegistered(member) || roster.partial),
    );
    const clusters = [
      ...known.map(({ name, access, labels, leaving }) => ({ name, access, labels, leaving })),
      ...others.map((member) => ({ ...member, leaving: roster.closing })),
    ];
    watch.regroup({ ...before, closing: roster.closing, clusters });
  }

  /** A name leads to the twin that its login does. */
  follow(): void {
    const { ground } = this.watch.facts;
    for (const name of ground.logins.keys()) {
      const twin = ground.hosts.get(loginOf(ground, name)?.host ?? '');
      if (!twin || twin === ground.clusters.get(name)) continue;
      ground.clusters.set(name, twin);
      this.watch.moved(name);
    }
  }

  /** In time, the product must show what other tools have done too. */
  *shortcomings(): Generator<Violation> {
    for (const [name, register, value] of this.claims()) {
      const undisputed = (edit: Change): boolean =>
        !edit.worker && this.commandsSince(name, edit.startedAt - UNFINISHED_FOR).length === 0;
      if (!this.standing(name, register, undisputed).some(({ sets }) => sets[register] === value))
        yield new Violation("13: another tool's edit never counted", `${register} of ${name} is ${value}`);
    }
  }

  private *claims(): Generator<[name: string, register: string, value: string | undefined]> {
    const { registered } = this.roster;
    const names = new Set([...registered, ...this.changes].flatMap(({ name }) => name ?? []));
    const labels = new Set(
      [...registered.map((each) => labelChanges(each.labels)), ...this.changes.map(({ sets }) => sets)]
        .flatMap(Object.keys)
        .filter((key) => key.startsWith('label:')),
    );
    for (const name of this.roster.partial ? [] : names) {
      const listed = registered.find((each) => each.name === name && !each.leaving);
      yield [name, 'access', listed?.access];
      if (!listed) continue;
      const login = loginOf(this.watch.facts.ground, name);
      if (login) yield [name, 'host', login.host];
      for (const label of labels) yield [name, label, labelChanges(listed.labels)[label]];
    }
  }

  private requireExplained(): void {
    const now = this.watch.facts.ground.now();
    for (const [name, register, value] of this.claims()) {
      const causes = this.standing(name, register).filter(({ sets }) => sets[register] === value);
      const [cause] = causes;
      if (!cause && value === undefined && register === 'access' && this.leftNoTrace(name)) continue;
      if (!cause)
        throw new Violation('13: the fleet is not as it was asked to be', `${register} of ${name} is ${value}`);
      if (causes.length === 1 && !cause.seenAt.has(name + register)) cause.seenAt.set(name + register, now);
    }
  }

  /** A table was lost so soon after its only login was stored that no read need show either. It must still come back in time. */
  private leftNoTrace(name: string): boolean {
    const { tableLostAt, ground } = this.watch.facts;
    const { secrets, createdAt } = ground.secrets;
    const isRecent = (version: string): boolean => (createdAt.get(version) ?? 0) > tableLostAt - ground.climate.settle;
    const versions = storedLogins(ground).flatMap((login) =>
      login.name === name ? [...(secrets.get(login.secret)?.values.keys() ?? [])] : [],
    );
    return this.roster.first === true && tableLostAt > 0 && versions.length > 0 && versions.every(isRecent);
  }

  /** A removal can delete only a registration that it sees, and no read need show one within `settle`. */
  private hiddenFor(command: Change, { worker, startedAt, sets }: Change): number {
    const isRemoval = command.worker && 'access' in command.sets && !command.sets.access;
    return isRemoval && !worker && startedAt > 0 && sets.access ? this.watch.facts.ground.climate.settle : 0;
  }

  /** When it can no longer land. */
  private endOf({ worker, startedAt, doneAt, seenAt }: Change, key: string): number {
    if (!worker) return startedAt;
    return doneAt ?? seenAt.get(key) ?? (worker.endedAt ?? Infinity) + MAX_LATENESS;
  }

  /** The changes that nothing certain has followed. */
  private standing(name: string, register: string, isCertain: (change: Change) => boolean = () => false): Change[] {
    const key = name + register;
    const all = this.changes.filter((change) => touches(change, name, register));
    const certain = all.filter((change) => change.doneAt !== undefined || change.seenAt.has(key) || isCertain(change));
    const shownAt = ({ worker, seenAt }: Change): number => (worker ? undefined : seenAt.get(key)) ?? Infinity;
    // An add of our own access deletes no registration that it does not see either, which shows once it is removed.
    const hiddenFor = (later: Change, change: Change): number => {
      const removal =
        later.sets.access === 'own' &&
        this.commandsSince(name, later.startedAt).find(
          ({ sets, startedAt }) => !sets.access && startedAt >= later.startedAt,
        );
      const hidden = removal ? this.hiddenFor(removal, change) : 0;
      return removal && removal.startedAt <= change.startedAt + hidden ? hidden : this.hiddenFor(later, change);
    };
    // What a killed command has recorded is written to the secret later, perhaps over another tool's edit.
    const replaces = (later: Change, change: Change): boolean =>
      later.startedAt > Math.min(this.endOf(change, key) + hiddenFor(later, change), shownAt(change)) &&
      (later.worker !== undefined || !change.worker || change.doneAt !== undefined);
    // A registration that has been deleted takes along the labels that it is given before that is read.
    const outlasts = ({ worker, clears, sets, startedAt, seenAt }: Change, later: Change): boolean =>
      !worker &&
      clears &&
      !sets.access &&
      !('access' in later.sets) &&
      startedAt > 0 &&
      later.startedAt < (seenAt.get(`${name}access`) ?? startedAt + UNFINISHED_FOR);
    return all.filter((change) => !certain.some((later) => replaces(later, change) && !outlasts(change, later)));
  }
}
