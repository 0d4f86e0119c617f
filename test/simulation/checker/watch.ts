import type { KubeObject, ObjectRef, Resource } from '../../../shared/model/kube.ts';
import type { Row } from '../../../shared/ports/services/table.ts';
import { type Call, isUntroubled, type Worker } from '../call.ts';
import { type Census, type Document, type History, isDiscovered, LONGEST_ADD } from '../history.ts';
import { SPENT_PREFIX } from '../scenery.ts';
import { secretNameOf } from '../stale-secrets.ts';
import { Certificates } from './certificates.ts';
import {
  BeyondPromises,
  clusterOf,
  type Departure,
  Facts,
  generationOf,
  type Ground,
  OWNER_MARK,
  SECRETS,
  SPARE_PREFIX,
  type Value,
  Violation,
} from './facts.ts';
import { TrueFleet } from './fleet.ts';
import { requireRipe } from './former.ts';
import { Leases } from './leases.ts';
import { learnFrom } from './minting.ts';
import { Mistakes } from './mistakes.ts';
import { Removals } from './removals.ts';
import { judgeRevocation, SLACK } from './revocations.ts';
import { holderOfLogin, loginOf, REGISTRATIONS, rosterUnder } from './roster.ts';
import { ACCESS, isFanned, wishesOf } from './wishes.ts';

function isCertificateKey(secret: KubeObject | undefined): boolean {
  return secret?.metadata.annotations?.['tokenwheel.dev/key-of'] !== undefined;
}

/** Judges a call once it has landed. */
type Verdict = (result: unknown) => void;

/** Other people's objects that the configuration names. */
const NAMED_KINDS = ['Deployment', 'CertificateManagerCertificateMapEntry', 'GarageAdminToken'];
const REUSED_KINDS = ['ServiceAccount', 'RoleBinding', 'CertificateManagerCertificate'];
const REGISTRATION = {
  apiVersion: 'fleet.cattle.io/v1alpha1',
  kind: 'ClusterRegistration',
  plural: 'clusterregistrations',
};
const CALM_STEPS = ['apply', 'add', 'remove', 'rotate', 'wait', 'resync', 'run', 'sweep'];
const NOTHING: Document = { maxRemovals: 0, credentials: {}, secrets: {} };

/** Sees every call that the product makes, and judges the world after each. It knows nothing of how the engine decides. */
export class Watch {
  readonly facts: Facts;
  readonly fleet: TrueFleet;
  readonly removals: Removals;
  readonly certificates: Certificates;
  readonly leases = new Leases();
  census: Census;
  private readonly mistakes: Mistakes;
  private readonly firstCensus: Census;
  /** The configuration that reached the table last. */
  document = NOTHING;
  /** When the cluster that a worker has reached was built. */
  private readonly sawBuild = new WeakMap<Worker, number>();

  /** The UIDs of delivered Secrets that the product has taken its marks off. */
  private readonly letGo = new Set<string>();
  /** The workers that have been given a cluster's namespaces. */
  private readonly listers = new WeakSet<Worker>();
  /** Each team's namespace that has existed, and whether it has ever had its label. */
  private readonly teamsEver: Record<string, boolean>;

  constructor(ground: Ground, { clusters, adopted, spent, teams, steps }: History) {
    this.census = this.firstCensus = { clusters, adopted, spent, teams };
    this.teamsEver = { ...teams };
    this.facts = new Facts(ground);
    this.facts.troubled = steps.some((step) => !CALM_STEPS.includes(step.do));
    this.fleet = new TrueFleet(this, clusters);
    this.removals = new Removals(this.facts, () => this.spent());
    this.mistakes = new Mistakes(this.facts, this.removals);
    this.certificates = new Certificates(this.facts, this.removals);
    const wishes = wishesOf(NOTHING, { clusters, adopted: [] });
    this.facts.reigns.push({ from: 0, wishes, unaware: wishes });
  }

  /** Call this just before a call lands, and what it gives once the call has succeeded. */
  observe(call: Call): Verdict {
    const verdict = this.verdictOn(call);
    const changes = call.writes && /^(kube|secrets|garage)\./.test(call.name);
    const requireUnbroken = changes ? this.mistakes.around(call.worker) : undefined;
    return (result) => {
      if (call.worker.frozenFor > 0) this.facts.thawedCallAt = this.facts.ground.now();
      if (changes) call.worker.wrote ??= call.name;
      if (call.cluster) this.facts.reachedAt.set(call.cluster, this.facts.ground.now());
      if (call.host)
        this.facts.calledBy.set(call.worker, (this.facts.calledBy.get(call.worker) ?? new Set()).add(call.host));
      if (call.host && this.facts.handedOut.has(call.host)) this.facts.undiscovered.delete(call.host);
      const known = this.facts.values.length;
      learnFrom(this.facts, call, result);
      for (const value of this.facts.values.slice(known)) value.tooLate = this.removals.allows(value.slot, call.worker);
      if (this.wasDeclaredInFlight(call))
        for (const { id, cluster } of this.facts.wishes.slots.values())
          if (cluster === call.cluster) this.facts.disturbedAt.set(id, this.facts.ground.now());
      try {
        requireUnbroken?.();
        verdict?.(result);
      } catch (error) {
        throw error instanceof Violation && this.wasDeclaredInFlight(call) ? new BeyondPromises(error.rule) : error;
      }
    };
  }

  /** An account, a binding or a certificate is taken up again as it stands, so no precondition stops a delete that is on its way. */
  private wasDeclaredInFlight({ name, args: [resource, target], frozenAt }: Call): boolean {
    if (name !== 'kube.delete' || frozenAt === undefined) return false;
    const isKey = (target as ObjectRef).name.startsWith('site-');
    const rolledBack = this.facts.orders.some(({ action, closedAt }) => action === 'rollback' && closedAt >= frozenAt);
    if (isKey && rolledBack) return true;
    return (isKey || REUSED_KINDS.includes((resource as Resource).kind)) && this.facts.wishesSince(frozenAt).length > 1;
  }

  /** People have taken away something that a finder had found. */
  recount(census: Census, atOnce: boolean): void {
    this.census = census;
    for (const [name, labelled] of Object.entries(census.teams ?? {})) this.teamsEver[name] ||= labelled;
    if (this.document !== NOTHING) this.configure(atOnce);
  }

  /** The registered clusters have changed, as someone has asked. */
  regroup(census: Census): void {
    const text = ({ clusters, closing }: Census): string =>
      JSON.stringify([
        closing ?? false,
        clusters.map((each) => [each.name, each.access, each.labels?.env, each.leaving ?? false]).sort(),
      ]);
    const changed = text(census) !== text(this.census);
    const left = this.census.clusters.filter(
      ({ name, leaving }) => leaving && !census.clusters.some((each) => each.name === name),
    );
    this.census = census;
    if (changed) this.configure();
    // Our own access goes last.
    for (const { name } of left) this.removals.departing(name);
  }

  /** How many adopted objects are still to be swept. */
  spent(): number {
    const registrations = this.facts.ground.clusters.get('hub')?.objects.peekAll(REGISTRATION) ?? [];
    return registrations.filter(({ metadata }) => metadata.name.startsWith(SPENT_PREFIX)).length;
  }

  departing(departure: Departure): void {
    this.facts.departures.push(departure);
    if (!departure.formerOnly) this.removals.departing(departure.cluster);
  }

  /** A removal that was refused has asked for nothing to be kept, and excuses nothing. */
  refusedDeparture(worker: Worker): void {
    const index = this.facts.departures.findIndex(({ by }) => by === worker);
    if (index >= 0) this.facts.departures.splice(index, 1);
  }

  unconfigured(): void {
    this.document = NOTHING;
    this.configure();
  }

  /** A name now leads to another twin, which holds none of what was delivered under it. */
  moved(cluster: string): void {
    const { facts } = this;
    facts.moves.set(cluster, [...(facts.moves.get(cluster) ?? []), facts.ground.now()]);
    for (const { slots, objects } of facts.wishesSince(0))
      for (const wish of [...slots.values(), ...objects.values()])
        if (wish.cluster === cluster) facts.disturbedAt.set(wish.id, facts.ground.now());
    for (const { id } of [...facts.delivered.values()].filter((each) => each.cluster === cluster)) {
      facts.delivered.delete(id);
      facts.running.delete(id);
    }
  }

  private verdictOn(call: Call): Verdict | undefined {
    if (call.worker.sweeps?.confirm) this.mistakes.confirmed();
    if (call.worker.sweeps) this.removals.sweeping(call.worker.sweeps);

    if (call.name === 'kube.get' && (call.args[1] as ObjectRef).name === 'kube-system')
      return (namespace) =>
        this.sawBuild.set(call.worker, Date.parse((namespace as KubeObject).metadata.creationTimestamp ?? ''));
    if (call.name === 'kube.list' && (call.args[0] as Resource).kind === 'Namespace')
      return (namespaces) => {
        const { worker, cluster = '' } = call;
        const whole = (namespaces as KubeObject[]).length > 0;
        if (whole) this.listers.add(worker);
        this.facts.namespaceLists.push({ cluster, at: this.facts.ground.now(), whole, worker });
      };
    if (!call.writes || call.name.startsWith('api.')) return undefined;
    if (call.name.startsWith('table.')) return (written) => written && this.recorded(call);
    if (call.name.startsWith('secrets.')) return this.secretWrite(call);
    if (call.name.startsWith('kube.')) return this.clusterWrite(call);
    if (call.name.startsWith('garage.')) {
      return () => {
        this.facts.lastWriteAt = this.facts.ground.now();
        this.judgeRevocations(call.worker);
      };
    }
    return () => this.requireNoValue(JSON.stringify(call.args), call.name);
  }

  /** Promise 7. */
  requireNoValue(text: string, where: string): void {
    const value = this.facts.valueIn(text);
    if (value) throw new Violation('7: a secret value got out', `${value.name} in ${where}`);
  }

  /** Whatever has stopped working since the last call was not the product's doing. */
  outsiderActed(id?: string): void {
    for (const value of this.ended()) value.endedBy = 'outsider';
    if (id !== undefined) this.facts.disturbedAt.set(id, this.facts.ground.now());
    for (const delivered of this.facts.delivered.values()) {
      if (!this.facts.isOurs(this.facts.objectAt(delivered))) this.facts.delivered.delete(delivered.id);
      if (delivered.id === id) delivered.holds = undefined;
      if (delivered.id === id) this.facts.running.delete(id);
    }
  }

  tableLost(): void {
    const { facts } = this;
    facts.tableLostAt = facts.ground.now();
    facts.configuredAt = Infinity;
    facts.listedAt = undefined;
    facts.known.clear();
    this.fleet.tableLost();
    for (const order of facts.orders) order.closedAt = Math.min(order.closedAt, facts.tableLostAt);
  }

  /** A pass ran to its end. */
  passed(cluster: string, worker: Worker): void {
    const { facts } = this;
    this.removals.passed(cluster, worker, this.listers.has(worker));
    const builtAt = this.sawBuild.get(worker) ?? 0;
    for (const [id, reached] of facts.reached) {
      if (id.startsWith(`${cluster}/`) && reached.at < builtAt) reached.voidAt ??= facts.ground.now();
    }
  }

  /** New pods have read every Secret in this cluster. */
  rolledOut(cluster: string): void {
    const { facts } = this;
    for (const delivered of facts.delivered.values()) {
      if (delivered.cluster === cluster) facts.running.set(delivered.id, facts.valueOf(facts.objectAt(delivered)));
    }
  }

  private ended(): Value[] {
    const now = this.facts.ground.now();
    const ended = this.facts.values.filter((value) => !value.endedBy && value.expiresAt > now && !value.works());
    for (const value of ended) value.endedAt = now;
    return ended;
  }

  private configure(atOnce: boolean = false): void {
    const { facts } = this;
    const before = facts.wishes;
    const { firstCensus, document } = this;
    // `adopt` is part of the configuration, and goes with it.
    const census = document === NOTHING ? { ...this.census, adopted: [] } : this.census;
    const departed = firstCensus.clusters.filter(
      (member) => isDiscovered(member) && !census.clusters.some(({ name }) => name === member.name),
    );
    const wishes = wishesOf(document, census);
    const undeparted = { ...census, adopted: firstCensus.adopted, clusters: [...census.clusters, ...departed] };
    const unaware = wishesOf(document, { ...undeparted, teams: this.teamsEver });
    this.removals.byNamespacesAlone = wishesOf(document, undeparted);
    this.mistakes.configured(document.typo, wishesOf({ ...document, typo: undefined }, census));
    facts.reigns.push({ from: facts.ground.now(), wishes, unaware });
    this.removals.configured([before, unaware], wishes, atOnce);
    if (census.closing) this.removals.departing(undefined);
    for (const { name, leaving } of census.clusters) {
      if (leaving) this.removals.departing(name);
      else this.removals.staying(name);
    }
    // A removal goes on though its mark was lost with the table.
    // So does one that has itself just found its cluster deregistered.
    for (const { cluster, at, formerOnly, by } of facts.departures)
      if (
        cluster &&
        !formerOnly &&
        (at <= facts.tableLostAt || by?.state === 'running') &&
        !census.clusters.some(({ name }) => name === cluster)
      )
        this.removals.departing(cluster, at > facts.tableLostAt);
    this.bringBack();
  }

  /** A mirror that is named again, or restored, brings back whatever it held. */
  private bringBack(): void {
    const { facts } = this;
    for (const slot of facts.wishes.slots.values()) {
      const publications = facts.publications.get(slot.id) ?? [];
      const held = publications.findLast(
        ({ value, arn }) => value === facts.inForce(slot) && secretNameOf(arn) === slot.mirror,
      );
      if (held && held !== publications.at(-1))
        publications.push({ ...held, at: facts.ground.now(), broughtBack: true });
    }
  }

  private judgeRevocations(worker: Worker): void {
    for (const value of this.ended()) value.endedBy = judgeRevocation(this, value, worker);
  }

  private recorded({ name, args, worker }: Call): void {
    const { facts } = this;
    const { partition, key, body } = args[0] as Row;
    const now = facts.ground.now();
    if (name === 'table.put' && key.includes('#slots#')) worker.savedSlotsAt = now;
    if (name === 'table.put') this.requireNoValue(body, `the table's ${partition}/${key}`);
    if (partition === 'documents' && key === 'configuration' && worker.applies) {
      this.document = worker.applies;
      this.configure();
      facts.configuredAt = Math.min(facts.configuredAt, now);
    }
    if (partition === 'documents' && key === 'configuration' && name === 'table.delete') this.unconfigured();
    if (partition === 'documents' && key === 'inventory' && name === 'table.put') {
      const roster = rosterUnder(facts.ground, body);
      if (roster && !roster.partial) facts.listedAt ??= now;
      if (roster) this.fleet.claimed(roster);
      for (const name of facts.ground.logins.keys()) this.notePublishedLogin(name, worker);
    }
    if (partition === 'schedule')
      this.scheduled(key, name === 'table.put' ? JSON.parse(body).lease?.id : undefined, worker);
    if (partition === 'history') this.chronicled(JSON.parse(body));
    if (partition !== 'requests') return;
    const order = facts.orders.find(({ row, at }) => row === key && at >= facts.tableLostAt);
    const {
      action,
      credentials,
      revokeNow = false,
      force = false,
      generation,
      refused,
      tried,
      notBefore = 0,
    } = name === 'table.put' && JSON.parse(body);
    // Every sweep has the same row.
    if (order && action && order.closedAt < Infinity) order.reopenedAt = now;
    if (order) order.closedAt = !action || (refused && credentials.length === 0) ? now : Infinity;
    if (order) Object.assign(order, { tried, notBefore });
    if (order || !action) return;
    const cluster = key.slice(0, key.indexOf('#'));
    const times = { askedAt: worker.startedAt, at: now, closedAt: Infinity };
    facts.orders.push({ row: key, action, cluster, credentials, revokeNow, force, generation, notBefore, ...times });
  }

  /** Every pass counts against a killed add's two, whether a function or a command has run it. */
  private scheduled(cluster: string, lease: string | undefined, worker: Worker): void {
    const takenAt = this.leases.written(worker, cluster, lease, this.facts.ground.now()) ?? -Infinity;
    const rewrite = this.facts.rewrittenBy.get(cluster);
    if (rewrite && isUntroubled(worker) && takenAt > (rewrite.worker.endedAt ?? Infinity) + LONGEST_ADD + SLACK)
      rewrite.passesLeft--;
  }

  /** History may give a value up only on someone's word. The other cause, seven days, is longer than any history. */
  private chronicled(events: { action: string; cluster?: string; generation?: string }[]): void {
    const { facts } = this;
    for (const { action, cluster = '', generation } of events) {
      if ((action !== 'abandoned' && action !== 'kept') || generation === undefined) continue;
      if (facts.wasAskedTo(action === 'kept' ? 'keep' : 'abandon', cluster)) facts.givenUp.set(generation, action);
      else if (facts.values.some((value) => generationOf(value) === generation && value.stored && value.works()))
        throw new Violation('11: a value was given up unasked', `${cluster} ${generation}`);
    }
  }

  /** Our own access is published once the secret that its name is reached by has it in force. */
  private notePublishedLogin(name: string, worker: Worker): void {
    const { facts } = this;
    const { secret = '', token } = loginOf(facts.ground, name) ?? {};
    const value = facts.valueIn(token, `${name}/${ACCESS}`);
    if (value && value !== facts.publications.get(value.slot)?.at(-1)?.value)
      this.published(value, facts.ground.secrets.secrets.get(secret)?.arn ?? '', worker);
  }

  private loginWrite(secret: string, name: string, worker: Worker): Verdict {
    const { facts } = this;
    const had = loginOf(facts.ground, name)?.secret === secret;
    return () => {
      facts.lastWriteAt = facts.ground.now();
      if (secret.startsWith(REGISTRATIONS) && worker.name.startsWith('add '))
        facts.rewrittenBy.set(name, { worker, passesLeft: 2 });
      const staying = this.census.clusters.some((member) => member.name === name && !member.leaving);
      const replacing = this.fleet.commandsSince(name, worker.startedAt).length > 0;
      if (had && staying && !replacing && !loginOf(facts.ground, name))
        throw new Violation('5: a login was removed unasked', secret);
      this.notePublishedLogin(name, worker);
    };
  }

  private secretWrite({ args, worker, name: verb }: Call): Verdict {
    const { facts } = this;
    const { secrets, owner } = facts.ground;
    const name = secretNameOf(args[0]);
    const before = secrets.secrets.get(name);
    const holder = holderOfLogin(name);
    if (holder !== undefined) return this.loginWrite(name, holder, worker);
    if (name.startsWith('tokenwheel/inbox/')) return () => undefined;
    const foreign = before && before.tags[OWNER_MARK] !== owner && !facts.importsMirror(name, worker.startedAt);
    const held = before && facts.valueIn(before.values.get(before.stages.get('AWSCURRENT') ?? ''));
    const [version, wasDeleted] = [before?.stages.get('AWSCURRENT'), before?.deleted];
    return () => {
      facts.lastWriteAt = facts.ground.now();
      if (foreign) throw new Violation("4: someone else's secret was changed", `${verb} on ${name}`);
      const after = secrets.secrets.get(name);
      if (!after) return;
      if (after.deleted && !wasDeleted) this.requireRemovable(name, worker);
      if (wasDeleted && !after.deleted) this.bringBack();
      const current = after.stages.get('AWSCURRENT') ?? '';
      if (current === version) return;
      const slot = `${after.tags['tokenwheel.dev/cluster'] ?? ''}/${after.tags['tokenwheel.dev/credential'] ?? ''}`;
      if (/^\d{16}-/.test(version ?? '') && current.slice(0, 16) <= (version ?? '').slice(0, 16))
        throw new Violation('2: a publication took the place of a later one', `${name}: ${version} to ${current}`);
      const value = facts.valueIn(after.values.get(current), slot);
      const empty = value ? undefined : facts.values.findLast((read) => read.slot === slot && read.spoiled === 'empty');
      const forced =
        facts.ordersFor(slot, 'rotate').some(({ force }) => force) || facts.ordersFor(slot, 'rollback').length > 0;
      if ((empty ?? (value?.spoiled && held && !held.spoiled)) && !forced)
        throw new Violation('12: a good value made way for a plainly worse one', slot);
      if (empty) facts.forcedEmpty.add(slot);
      else this.published(value, after.arn, worker);
    };
  }

  private requireRemovable(id: string, worker: Worker): void {
    this.removals.require(id, worker);
    if (this.removals.isKept(id)) throw new Violation('5: removed what was to be kept', id);
  }

  private published(value: Value | undefined, arn: string, worker: Worker): void {
    const { startedAt } = worker;
    const { facts } = this;
    if (!value) throw new Violation('1: published what no source gave', arn);
    if (!value.proven) throw new Violation('1: published without being tried', value.name);
    if (
      !value.slot.endsWith(ACCESS) &&
      !facts.wishesSince(startedAt, 'unaware').some(({ slots }) => slots.has(value.slot))
    )
      throw new Violation('13: a slot that was taken away got a new value', value.name);
    const publications = facts.publications.get(value.slot) ?? [];
    const latest = publications.at(-1);
    // A late worker's write to a mirror that the slot has since left for another.
    const renamed = !value.slot.endsWith(ACCESS) && facts.wishes.slots.get(value.slot)?.mirror !== secretNameOf(arn);
    const isOvertaken = renamed && latest && latest.arn !== arn && latest.at > startedAt;
    if (isOvertaken && !latest.broughtBack) return void (value.publishedAt ??= latest.at);
    if (value.endedBy === 'schedule' && !facts.wasDisturbed(value.slot, startedAt))
      throw new Violation('1: published after being revoked', value.name);
    const last = latest?.value;
    const wentBack =
      value.mintedAt === undefined &&
      last &&
      last.host === value.host &&
      facts.values.indexOf(value) < facts.values.indexOf(last);
    if (wentBack && facts.ordersFor(value.slot, 'rollback').length === 0 && !facts.wasDisturbed(value.slot, startedAt))
      throw new Violation('1: a read source went back to an earlier value', value.name);
    const at = facts.ground.now();
    if (wentBack && facts.ordersFor(value.slot, 'rollback').some(({ closedAt }) => closedAt > at))
      facts.rolledBackAt.set(value.slot, startedAt);
    value.publishedAt ??= at;
    facts.publications.set(value.slot, [...publications, { at, value, arn, by: worker }]);
    // Only an edit overtook this one, so it counts, and the mirror that is now named follows it.
    if (isOvertaken) this.bringBack();
    facts.servedAt.set(value.slot, startedAt);
  }

  private clusterWrite({ args, worker, cluster = '', host = '', name: verb }: Call): Verdict {
    const { facts } = this;
    const [resource, target] = args as [Resource, ObjectRef & { metadata?: ObjectRef }];
    const { namespace = '', name } = target.metadata ?? target;
    const id = `${cluster}/${namespace}/${name}`;
    const look = (): KubeObject | undefined =>
      facts.ground.hosts.get(host)?.objects.peek(resource, target.metadata ?? target);
    const former = facts.ground.clusters.get(cluster)?.name !== host;
    const imported =
      resource.plural === SECRETS.plural &&
      facts.wishesSince(worker.startedAt, 'unaware').some(({ objects }) => objects.get(id)?.imports);
    const spent = name.startsWith(SPENT_PREFIX);
    const [before, named] = [look(), this.certificates.named(cluster)];
    const held = resource.plural === SECRETS.plural && facts.delivered.get(id);
    return () => {
      const after = look();
      facts.lastWriteAt = facts.ground.now();
      // A `--keep` that was cut off, and then repeated without it: the latest word counts.
      const unkept = !after && this.letGo.has(before?.metadata.uid ?? '') && facts.departures.at(-1)?.keep === false;
      // So does an `add` that follows it.
      const retaken =
        this.letGo.has(before?.metadata.uid ?? '') &&
        (after ?? before?.immutable) &&
        facts.wishesSince(worker.startedAt, 'unaware').some(({ objects }) => objects.has(id));
      if (
        before &&
        !unkept &&
        !retaken &&
        before !== after &&
        !facts.isOurs(before) &&
        !NAMED_KINDS.includes(resource.kind) &&
        !imported &&
        !spent
      )
        throw new Violation("4: someone else's object was changed", `${verb} on ${resource.kind} ${id}`);
      if (spent && before && !after) this.removals.requireSwept(id);
      const hasTheirs = (object: KubeObject): boolean => Object.hasOwn(object.data ?? {}, 'theirs');
      if (before && after && hasTheirs(before) && !hasTheirs(after))
        throw new Violation("4: an import lost someone else's key", id);
      if (facts.isOurs(before) && after && !facts.isOurs(after)) this.letGo.add(after.metadata.uid);
      if (former) {
        const addedAt = this.fleet.addedAt(cluster, facts.ground.clusters.get(cluster)?.name);
        const isNew = facts.valueOf(after) !== undefined && facts.valueOf(after) !== facts.valueOf(before);
        const wasAdded = addedAt >= (facts.moves.get(cluster)?.at(-1) ?? 0);
        // Until it reads that another tool has pointed the name elsewhere, this is the delivery that it waits for.
        const publication = facts.publications.get(facts.valueOf(after)?.slot ?? '')?.at(-1);
        if (
          isNew &&
          publication &&
          publication.value === facts.valueOf(after) &&
          !wasAdded &&
          facts.registeredByOthers.has(cluster)
        )
          facts.reached.set(id, { publication, at: facts.ground.now() });
        if (isNew && worker.startedAt > addedAt && wasAdded)
          throw new Violation('13: a cluster that its name has left got a new value', `${host}/${namespace}/${name}`);
        if (
          facts.valueOf(before) &&
          !after &&
          !before?.immutable &&
          !name.startsWith(SPARE_PREFIX) &&
          !this.removals.allows(isCertificateKey(before) ? `${cluster}/certificate` : id, worker)
        )
          requireRipe(facts, cluster, id, worker);
        if (after && !before) facts.strays.add(after.metadata.uid);
        return this.judgeRevocations(worker);
      }
      if (after && !before && this.removals.allows(id, worker)) facts.strays.add(after.metadata.uid);
      if (held && after && !facts.isOurs(after)) facts.delivered.delete(id);
      // An immutable Secret can only be replaced, which must leave its successor saved in the cluster.
      const replaced =
        before?.immutable &&
        facts.spareOf({ id, cluster, namespace, name }) &&
        facts.wishesSince(worker.startedAt, 'unaware').some(({ objects }) => objects.has(id));
      if (held && !after && !replaced) {
        if (facts.valueOf(before)) this.requireRemovable(id, worker);
        facts.delivered.delete(id);
        // No other worker can know of a delete that was on its way for so long, any more than of someone else's.
        if (worker.frozenFor > 0) facts.disturbedAt.set(id, facts.ground.now());
      }
      const value = resource.plural === SECRETS.plural && before !== after ? facts.valueOf(after) : undefined;
      if (resource.plural !== SECRETS.plural) this.requireNoValue(JSON.stringify(args), `${resource.kind} ${id}`);
      if (value && facts.isOurs(after) && !isCertificateKey(after) && !name.startsWith(SPARE_PREFIX))
        this.filled({ id, cluster, namespace, name }, value, before, worker);
      this.judgeRevocations(worker);
      this.certificates.judge(cluster, named, worker, this.leases);
    };
  }

  private filled(
    place: { id: string; cluster: string; namespace: string; name: string },
    value: Value,
    earlier: KubeObject | undefined,
    worker: Worker,
  ): void {
    const { delivered, publications } = this.facts;
    if (isFanned(place.id) && !this.facts.wishesSince(0, 'unaware').some(({ objects }) => objects.has(place.id)))
      throw new Violation('4: delivered to a namespace that was never picked', place.id);
    // `--keep` finishes a replacement that was cut off. Its value came with the spare, so that is what is judged.
    const saved = !earlier && this.removals.isKept(place.id) ? this.facts.spareOf(place) : undefined;
    const spare = this.facts.valueOf(saved) === value ? saved : undefined;
    const sentAt = spare ? Date.parse(spare.metadata.creationTimestamp ?? '') : worker.startedAt;
    const since = Math.max(value.publishedAt ?? 0, Math.min(sentAt, worker.startedAt));
    const isNew = this.facts.valueOf(earlier) !== value;
    if (isNew && !this.facts.wishesSince(since, 'unaware').some(({ objects }) => objects.has(place.id)))
      throw new Violation('13: a Secret that was taken away got a new value', `${value.name} in ${place.id}`);
    if (
      isNew &&
      this.facts.isFormer(value) &&
      clusterOf(value) === place.cluster &&
      value.mintedAt !== undefined &&
      value.works()
    )
      throw new Violation("13: a former cluster's token was sent to its successor", `${value.name} in ${place.id}`);
    const before = delivered.get(place.id)?.holds;
    const all = publications.get(value.slot) ?? [];
    const candidates = all.filter((publication) => publication.value === value);
    if (candidates.length === 0)
      throw new Violation('1: delivered without being published', `${value.name} in ${place.id}`);
    // A mirror that is named again brings back whatever it held.
    const mirrors = this.facts.mirrorsOf(value.slot);
    const comparable = (arn: string): boolean =>
      arn === before?.arn || (mirrors.size === 1 && before?.value.slot === value.slot);
    const holds = candidates.find(({ arn, at }) => !comparable(arn) || at >= (before?.at ?? 0));
    if (!holds) throw new Violation('2: a delivery went back', `${place.id} to ${value.name}`);
    // A write that lands after its delivery was removed is as unknown to the table as one from before the table.
    const tooLate = this.removals.allows(place.id, worker);
    delivered.set(place.id, { ...place, holds, writtenAt: tooLate ? 0 : worker.startedAt });
    this.facts.reached.set(place.id, { publication: candidates.at(-1) ?? holds, at: this.facts.ground.now() });
  }
}
