import { LOGIN_LIFETIME } from '../../lab/integrations/ecr/memory.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { addClusters } from '../../shared/features/clusters/add-many.ts';
import { addCluster, addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import { join } from '../../shared/features/join/join.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import type { Login } from '../../shared/model/cluster.ts';
import { InputError } from '../../shared/model/errors.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import type { Worker } from './call.ts';
import { judgeAdded, judgeRemoved } from './checker/answers.ts';
import { Violation } from './checker/facts.ts';
import { type Change, labelChanges } from './checker/fleet.ts';
import { twinOf } from './checker/roster.ts';
import { type FleetAction, HOUR, MINUTE } from './history.ts';
import type { Outsiders } from './outsiders.ts';
import { API } from './ports.ts';
import type { Stage } from './stage.ts';

interface Attempt {
  action: FleetAction;
  worker: Worker;
  finished: boolean;
  /** The other command whose place it took. */
  earlier: Attempt | undefined;
}

const confirm = async (): Promise<boolean> => true;

function hostFor(action: Extract<FleetAction, { do: 'add' | 'join' }>): string {
  return action.do === 'add' && action.elsewhere ? `${action.cluster}-2` : twinOf(action.cluster);
}

/** Those who add, label and remove clusters. They do not wait for each other. */
export class Administrators {
  uninstalled = false;
  /** By name, the latest that adds or removes it. An uninstall has the empty name. */
  private readonly attempts = new Map<string, Attempt>();
  /** The removals that an uninstall has taken the place of. */
  private readonly overtaken = new Map<string, Attempt>();
  private readonly lockedOut = new Set<string>();
  /** Rebuilt, and removed before tokenwheel had a login that works there. */
  private readonly rejected = new Set<string>();
  private readonly stage: Stage;
  private readonly outsiders: Outsiders;

  constructor(stage: Stage, outsiders: Outsiders) {
    this.stage = stage;
    this.outsiders = outsiders;
  }

  private get unfinished(): Attempt[] {
    return [...this.attempts.values()].filter(({ finished }) => !finished);
  }

  /** Whoever saw a command fail, or never return, runs it again. */
  repeat(attempts: readonly Attempt[] = this.unfinished): void {
    const { cutOffAt } = this.stage.watch.facts;
    for (const { action, worker } of attempts) {
      // With its login gone, a removal says to add --abandon.
      const isCutOff =
        action.do === 'uninstall'
          ? cutOffAt.size > 0
          : action.do === 'remove' && (cutOffAt.has(action.cluster) || this.rejected.has(action.cluster));
      if (worker.state !== 'running') this.act(isCutOff ? { ...action, how: 'abandon' } : action);
    }
  }

  /** With no fault left, a few tries are enough. Even the careless see an uninstall through, since nothing else ends one. */
  async finish(careless: boolean, down: string | undefined, resume: () => Promise<void>): Promise<void> {
    const { values } = this.stage.watch.facts;
    const owed = (): Attempt[] =>
      this.unfinished.filter(
        ({ action }) => !careless || action.do === 'uninstall' || this.lockedOut.has(action.cluster),
      );
    await this.keepTrying(owed);
    // An uninstall cannot end while a login that nothing revokes may work.
    if (owed().some(({ action }) => action.do === 'uninstall') && values.some(({ irrevocable }) => irrevocable)) {
      await this.stage.scheduler.runFor(LOGIN_LIFETIME);
      await this.keepTrying(owed);
    }
    // Promise 12 keeps a former cluster's value until it has a successor, which a paused slot does not get.
    if (owed().some(({ action }) => action.do === 'remove' && action.formerOnly)) {
      await resume();
      await this.keepTrying(owed);
    }
    const stuck = owed().find(({ action }) => action.do !== 'add' || action.cluster !== down);
    if (stuck) throw new Violation(`3: ${stuck.action.do} cannot be finished`, JSON.stringify(stuck.action));
  }

  private async keepTrying(owed: () => Attempt[]): Promise<void> {
    for (let tries = 0; tries < 6 && owed().length > 0; tries++) {
      // Reads may be stale for a while yet, and a dead worker's lease has to lapse.
      await this.stage.scheduler.runFor(2 * MINUTE);
      // An uninstall calls off an add that is under way, so those who keep meeting take turns.
      for (const turn of tries < 4 ? [owed()] : owed().map((attempt) => [attempt])) {
        this.repeat(turn);
        await this.stage.scheduler.runFor(2 * MINUTE);
      }
    }
  }

  /** A cluster has been rebuilt, and no longer knows tokenwheel's own access. */
  repair(cluster: string): void {
    this.lockedOut.add(cluster);
    this.act({ do: 'add', cluster, asIs: false, labels: {} });
  }

  act(action: FleetAction): void {
    const { stage } = this;
    const name = action.do === 'uninstall' ? '' : action.cluster;
    if (this.uninstalled && name !== '' && !(action.do === 'add' && this.lockedOut.has(name))) return;
    for (const [other, waiting] of name === '' ? this.attempts : []) {
      if (waiting.action.do === 'remove') this.overtaken.set(other, waiting);
      if (waiting.action.do !== 'add' || !this.lockedOut.has(other)) this.attempts.delete(other);
    }
    this.uninstalled ||= name === '';
    const last = this.attempts.get(name);
    const earlier = last?.action === action ? last.earlier : last;
    const work = async (deps: EngineDeps, worker: Worker): Promise<void> => {
      const change = this.announce(action, worker);
      try {
        const outcome = await this.carryOut(action, deps, change);
        attempt.finished = outcome !== false;
        if (outcome === 'refused' || (outcome && action.do === 'remove' && action.formerOnly)) keepRepairing();
      } catch (error) {
        if (!(error instanceof InputError)) throw error;
        // Nobody repeats what they were told is wrong.
        attempt.finished = true;
        keepRepairing();
        stage.watch.fleet.refused(change);
        stage.watch.refusedDeparture(worker);
        // An uninstall that is refused after a lost table says to apply the configuration.
        if (name === '') this.resumeRemovals();
        throw error;
      }
    };
    // A command that was refused has not ended a lockout, nor has one that was only about a former cluster.
    const keepRepairing = (): void => {
      const repairs = [earlier?.action.do, action.do].includes('add');
      if (earlier && repairs && this.lockedOut.has(name) && this.attempts.get(name) === attempt)
        this.attempts.set(name, earlier);
    };
    const attempt: Attempt = { action, finished: false, earlier, worker: stage.spawn(action.do, work) };
    if (action.do !== 'label') this.attempts.set(name, attempt);
  }

  private resumeRemovals(): void {
    this.uninstalled = false;
    for (const [name, removal] of this.overtaken) if (!this.attempts.has(name)) this.attempts.set(name, removal);
    this.overtaken.clear();
  }

  /** Tells the checker what the command is to do. */
  private announce(action: FleetAction, worker: Worker): Change {
    const { fleet } = this.stage.watch;
    if (action.do === 'uninstall') return fleet.begin(undefined, { access: undefined }, true, worker);
    if (action.do === 'label')
      return fleet.begin(action.cluster, labelChanges(action.set, action.unset), false, worker);
    if (action.do === 'remove')
      return fleet.begin(action.cluster, action.formerOnly ? {} : { access: undefined }, !action.formerOnly, worker);
    const access = action.do === 'add' && action.asIs ? 'asIs' : 'own';
    return fleet.begin(
      action.cluster,
      { access, host: hostFor(action), ...labelChanges(action.labels) },
      false,
      worker,
    );
  }

  /** True if it said that it was done. */
  private async carryOut(action: FleetAction, deps: EngineDeps, change: Change): Promise<boolean | 'refused'> {
    const context = { deps, actor: 'someone' };
    if (action.do === 'remove' || action.do === 'uninstall') return this.remove(action, context, change);
    if (action.do !== 'label') return this.add(action, context, change);
    await labelCluster(context, action.cluster, action.set, action.unset);
    this.stage.watch.fleet.finished(change);
    return true;
  }

  private async remove(
    action: Extract<FleetAction, { do: 'remove' | 'uninstall' }>,
    context: CommandContext,
    change: Change,
  ): Promise<boolean> {
    const { watch } = this.stage;
    const { facts } = watch;
    const { name } = change;
    const options = { keep: action.how === 'keep', abandon: action.how === 'abandon', confirm };
    const formerOnly = action.do === 'remove' && action.formerOnly;
    const target = formerOnly ? await this.formerOf(name) : name;
    if (formerOnly && !target) return true;
    watch.departing({ cluster: name, at: this.stage.now(), ...options, formerOnly, by: change.worker });
    const { state, unfinished, leftBehind } = await (target
      ? removeCluster(context, target, options)
      : uninstall(context, options));
    this.stage.note?.(`${action.do} said ${state}: ${JSON.stringify({ unfinished, leftBehind })}`);
    const isShut = ({ cluster, reason }: (typeof unfinished)[number]): boolean =>
      (this.lockedOut.has(name ?? '') || (cluster !== name && facts.rebuiltAt.has(name ?? ''))) &&
      /\(401\)|there is no login/.test(reason);
    if (name && unfinished.some(isShut)) this.rejected.add(name);
    // Nobody repeats a command that says that it will finish by itself. Convergence sees to it that it does.
    if (formerOnly && unfinished.some(({ reason }) => reason.includes('until the sweep removes'))) return true;
    // A removal cannot tell that its records were lost under it.
    if (state !== 'done' || facts.tableLostAt >= change.startedAt) return false;
    // A lost table has no configuration left to delete.
    if (!target && facts.configuredAt === Infinity) watch.unconfigured();
    if (!formerOnly) judgeRemoved(watch, change, !options.keep && leftBehind.length === 0);
    return true;
  }

  /** What `status` calls a cluster that this name has left. */
  private async formerOf(name: string | undefined): Promise<string | undefined> {
    const { owed } = await loadStatus(this.stage.storeDeps);
    return owed.find(({ cluster, former }) => cluster === name && former)?.former;
  }

  private async add(
    action: Extract<FleetAction, { do: 'add' | 'join' }>,
    context: CommandContext,
    change: Change,
  ): Promise<boolean | 'refused'> {
    const { watch } = this.stage;
    const { cluster: name, labels } = action;
    const host = hostFor(action);
    const { endpoint, adminToken: token } = this.outsiders.provide(host);
    const admin: Login = { endpoint, token };
    if (action.do === 'join') {
      const { token: joinToken } = await createJoinToken(context, { labels });
      const joiner = { ...context.deps, say: () => undefined };
      // An offer is admitted by the functions, which may be long after its command has ended.
      change.worker = { ...(change.worker as Worker), endedAt: change.startedAt + 2 * HOUR };
      const { replaced } = await join(joiner, { url: API, joinToken, name, labels: {}, admin });
      if (replaced) watch.facts.enrolledAt.set(host, change.startedAt);
      if (replaced) judgeAdded(watch, change);
      return true;
    }
    if (action.oversized) admin.endpoint.caCert = 'x'.repeat(64 * 1024);
    if (action.many) {
      const [addition] = await addClusters(context, [{ name, login: async () => admin }], {
        labels,
        asIs: action.asIs,
      });
      // It says why, and exits with 1.
      if (addition?.outcome === 'failed')
        return /To move the name|configured cluster/.test(addition.reason ?? '') && 'refused';
    } else {
      const { cluster } = await (action.asIs ? addClusterAsIs : addCluster)(context, name, admin, labels);
      // It says that the cluster has a working login, and is still to leave.
      if (cluster.leaving) delete change.sets.access;
    }
    if (!action.asIs) watch.facts.enrolledAt.set(host, change.startedAt);
    judgeAdded(watch, change);
    return watch.facts.tableLostAt < change.startedAt;
  }
}
