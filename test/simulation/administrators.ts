import { LOGIN_LIFETIME } from '../../lab/integrations/ecr/memory.ts';
import { addCluster, addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { join } from '../../shared/features/join/join.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import type { Login } from '../../shared/model/cluster.ts';
import { InputError } from '../../shared/model/errors.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import type { Worker } from './call.ts';
import { judgeAdded, judgeRemoved } from './checker/answers.ts';
import { Violation } from './checker/facts.ts';
import { nameOf, registeredNames, registrationOf } from './checker/roster.ts';
import { MINUTE, type FleetAction, type Labels } from './history.ts';
import type { Outsiders } from './outsiders.ts';
import { API } from './ports.ts';
import type { Stage } from './stage.ts';

type Change = Exclude<FleetAction, { do: 'label' }>;

interface Attempt {
  action: Change;
  worker: Worker;
  finished: boolean;
  /** It repeats an add that was frozen. */
  thawed: boolean;
  /** The command of another kind that came before, which stands again if this one is refused. */
  displaced: Attempt | undefined;
  /** The labels that the name had before anyone tried this. */
  inherited: Labels;
}

const confirm = async (): Promise<boolean> => true;

/** Those who add, label and remove clusters. They wait for one command on a name to end before they start another. */
export class Administrators {
  uninstalled = false;
  /** By name, the latest. */
  private readonly attempts = new Map<string, Attempt>();
  private readonly labelled = new Set<string>();
  private readonly stage: Stage;
  private readonly outsiders: Outsiders;

  constructor(stage: Stage, outsiders: Outsiders) {
    this.stage = stage;
    this.outsiders = outsiders;
  }

  get unfinished(): Change[] {
    return [...this.attempts.values()].filter(({ finished }) => !finished).map(({ action }) => action);
  }

  /** Whoever saw a command fail, or never return, runs it again. */
  repeat(): void {
    for (const action of this.unfinished) this.act(action);
  }

  /** With no fault left, a few tries are enough. */
  async finish(): Promise<void> {
    const { values } = this.stage.watch.facts;
    // An uninstall cannot end while a login that nothing revokes may work.
    if (this.unfinished.some((action) => action.do === 'uninstall') && values.some(({ irrevocable }) => irrevocable)) {
      this.repeat();
      await this.stage.scheduler.runFor(LOGIN_LIFETIME + 10 * MINUTE);
    }
    for (let tries = 0; tries < 6 && this.unfinished.length > 0; tries++) {
      // Reads may be stale for a while yet, and a dead worker's lease has to lapse.
      await this.stage.scheduler.runFor(2 * MINUTE);
      this.repeat();
      await this.stage.scheduler.runFor(2 * MINUTE);
    }
    const [stuck] = this.unfinished;
    if (stuck) throw new Violation(`3: ${stuck.do} cannot be finished`, JSON.stringify(stuck));
  }

  act(action: FleetAction): void {
    if (action.do === 'label') return this.label(action);
    const { stage } = this;
    const name = action.do === 'uninstall' ? '' : action.cluster;
    const rivals = [...this.attempts].filter(([other]) => other === name || other === '' || name === '');
    if (rivals.some(([, { worker }]) => worker.state === 'running') || (this.uninstalled && name !== '')) return;
    const givingUp = this.unfinished.find((other) => other.do === 'remove' && other.how === 'abandon');
    if (action.do === 'uninstall' && action.how !== 'abandon' && givingUp) return this.act(givingUp);
    const superseded = name === '' ? [...this.attempts].filter(([other]) => other !== '') : [];
    if (name === '') this.attempts.clear();
    const before = this.attempts.get(name);
    if (before?.finished === false && 'formerOnly' in action && action.formerOnly && action !== before.action) return;
    // An --abandon that was cut off may have deleted the login, and then only another can finish.
    const abandoning = before?.finished === false && 'how' in before.action && before.action.how === 'abandon';
    if (abandoning && action.do === 'remove' && action.how !== 'abandon') return this.act(before.action);
    // An add that was frozen says to run it again, and may have left no other way to mend things.
    const thawed =
      before?.finished === false && before.action.do === 'add' && (before.thawed || before.worker.frozenFor > 0);
    if (thawed && action !== before.action) return this.act(before.action);
    const again = before?.finished === false && before.action.do === action.do && !('oversized' in action);
    const inherited = again ? before.inherited : (registrationOf(stage, name)?.labels ?? {});
    // What an unfinished command of another kind, or with other labels, has left is anyone's guess.
    if (before?.finished === false && JSON.stringify(before.action) !== JSON.stringify(action)) this.labelled.add(name);
    if (before?.finished === false && stage.watch.facts.tableLostAt > before.worker.startedAt) this.labelled.add(name);
    const displaced = again || before?.action === action ? before.displaced : before;
    this.uninstalled ||= name === '';
    stage.watch.facts.administered.add(name);

    const work = async (deps: EngineDeps, worker: Worker): Promise<void> => {
      const finish = (): void => void (attempt.finished = true);
      try {
        if (await this.carryOut(action, deps, worker, inherited)) finish();
      } catch (error) {
        // Nobody repeats what they were told is wrong.
        if (error instanceof InputError) finish();
        // An uninstall that is refused after a lost table says to apply the configuration.
        if (error instanceof InputError && name === '') this.uninstalled = false;
        if (error instanceof InputError) for (const [other, earlier] of superseded) this.attempts.set(other, earlier);
        if (error instanceof InputError && displaced) this.attempts.set(name, displaced);
        throw error;
      }
    };
    const attempt: Attempt = {
      action,
      inherited,
      thawed,
      displaced,
      finished: false,
      worker: stage.spawn(action.do, work),
    };
    this.attempts.set(name, attempt);
  }

  private async carryOut(action: Change, deps: EngineDeps, worker: Worker, inherited: Labels): Promise<boolean> {
    const { stage } = this;
    const { facts } = stage.watch;
    const context = { deps, actor: 'someone' };
    if (action.do === 'remove' || action.do === 'uninstall') {
      const name = action.do === 'remove' ? action.cluster : undefined;
      const options = { keep: action.how === 'keep', abandon: action.how === 'abandon', confirm };
      const former = registeredNames(facts.ground).find((each) => each !== name && nameOf(each) === name);
      const formerOnly = action.do === 'remove' && action.formerOnly;
      if (formerOnly && !former) return true;
      stage.watch.departing({ cluster: name, at: stage.now(), ...options, formerOnly });
      const target = formerOnly ? former : name;
      const { state, leftBehind } = await (target
        ? removeCluster(context, target, options)
        : uninstall(context, options));
      // A removal cannot tell that its records were lost under it.
      if (facts.tableLostAt >= worker.startedAt) return false;
      // A lost table has no configuration left to delete.
      if (state === 'done' && !target && facts.configuredAt === Infinity) stage.watch.unconfigured();
      if (state === 'done' && !formerOnly) judgeRemoved(facts, name, !options.keep && leftBehind.length === 0, worker);
      return state === 'done';
    }
    const { cluster: name, labels } = action;
    const host = action.do === 'add' && action.elsewhere ? `${name}-2` : name;
    const { server, adminToken: token } = this.outsiders.provide(host);
    const admin: Login = { endpoint: { server }, token };
    if (action.do === 'join') {
      const { token: joinToken } = await createJoinToken(context, { labels });
      const order = { url: API, joinToken, name, labels: {}, admin };
      const { replaced } = await join({ ...deps, say: () => undefined }, order);
      if (replaced) judgeAdded(facts, name, host, undefined);
      if (replaced) facts.enrolledAt.set(host, worker.startedAt);
      return true;
    }
    if (action.oversized) admin.endpoint.caCert = 'x'.repeat(64 * 1024);
    await (action.asIs ? addClusterAsIs : addCluster)(context, name, admin, labels);
    if (!action.asIs) facts.enrolledAt.set(host, worker.startedAt);
    judgeAdded(facts, name, host, this.labelled.has(name) ? undefined : { ...inherited, ...labels });
    return true;
  }

  private label({ cluster, set, unset }: Extract<FleetAction, { do: 'label' }>): void {
    this.labelled.add(cluster);
    this.stage.spawn('label', (deps) => labelCluster({ deps, actor: 'someone' }, cluster, set, unset));
  }
}
