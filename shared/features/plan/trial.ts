import { readAhead } from '../../core/reconcile/read-ahead.ts';
import { obstacleTo } from '../../core/cleanup/go-keyless.ts';
import { NOT_TAKEN_UP } from '../../core/members/confinement.ts';
import { keylessOf } from '../../core/members/federation.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import { loginOf } from '../../core/members/reach.ts';
import { connect, openLogin } from '../../core/pass/connect.ts';
import { Pass } from '../../core/pass/pass.ts';
import { grantOf, lackedAmong, lackingText } from '../../core/pass/rights.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import { discoveries, look } from '../../core/reconcile/find.ts';
import type { WantedSlot } from '../../core/wanted/slots.ts';
import { NotTried, Pending, reasonOf, Unreachable } from '../../model/errors.ts';
import type { Permission } from '../../model/kube.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { Kube } from '../../ports/services/kube.ts';
import { changesIn } from './changes.ts';
import { DryCluster, type Journal } from './dry-cluster.ts';
import type { Guard } from './guard.ts';
import type { ObjectChange, PlanWarning, Step } from './result.ts';

/** What some work would do, as far as it got. */
export interface Outcome {
  objects: ObjectChange[];
  /** Undefined if it went through. */
  stopped?: { error: unknown } | undefined;
}

export function stepAfter(error: unknown): Pick<Step, 'action' | 'reason'> {
  if (error instanceof NotTried) return { action: 'skip', reason: `not tried: ${reasonOf(error)}` };
  return { action: error instanceof Pending ? 'wait' : 'fail', reason: reasonOf(error) };
}

/** One cluster's part in a plan: a pass that takes no lease, commits nothing, and writes only dry runs. */
export class Trial {
  readonly steps: Step[] = [];
  readonly warnings: Omit<PlanWarning, 'cluster'>[] = [];
  discovered: Inventory['membership']['discovered'] = {};
  reached = true;
  pass: Pass;
  /** Omitted for the current configuration, which sends nothing anywhere new. */
  readonly guard: Guard | undefined;
  private readonly deps: EngineDeps;
  private readonly dry = new DryCluster();
  private real: Kube | undefined;

  /** Takes over a pass that is connected already, or that has nothing to connect to. */
  constructor(deps: EngineDeps, pass: Pass, guard?: Guard) {
    this.guard = guard;
    this.deps = deps;
    this.pass = pass;
    this.disarm();
  }

  static async open(deps: EngineDeps, inventory: Inventory, name: string, guard?: Guard): Promise<Trial> {
    const trial = new Trial(deps, await openPass(deps, inventory, name), guard);
    await trial.enter();
    await trial.tryKeyless();
    const troubles = trial.reached ? Object.values(trial.pass.state.record?.finders ?? {}) : [];
    for (const reason of troubles.filter(Boolean))
      trial.steps.push(reason.startsWith(NOT_TAKEN_UP) ? stepAfter(new NotTried(reason)) : { action: 'fail', reason });
    return trial;
  }

  /** A plan goes over the fleet in several rounds, and a pass's time may have gone on waiting for other clusters. */
  async isReady(): Promise<boolean> {
    if (this.reached && this.pass.deadline - this.pass.now() < PASS_BUDGET * 0.75) {
      this.pass = await openPass(this.deps, this.pass.inventory, this.pass.name);
      await this.enter();
    }
    return this.reached;
  }

  /** Runs the product's own code against the cluster, with every write a dry run. */
  async attempt(
    work: (context: ClusterContext) => Promise<unknown>,
    options: { mask?: boolean } = {},
  ): Promise<Outcome> {
    const { context } = this.pass;
    const journal: Journal = new Map();
    const dial: ClusterContext['dial'] = async (login) => new DryCluster().over(await context.dial(login));
    const stopped = await work(
      this.real ? { ...context, kube: this.dry.over(this.real, journal, options), dial } : context,
    ).then(
      () => undefined,
      (error: unknown) => ({ error }),
    );
    return { objects: changesIn(context.deployment, journal), stopped };
  }

  /** Starts the questions that `requireRights` will ask. */
  expectToNeed(permissions: readonly Permission[]): void {
    if (this.pass.cluster) lackedAmong(this.pass, permissions).catch(() => undefined);
  }

  /** For the rights that no dry run uses, such as minting a token and revoking it later. */
  async requireRights(permissions: readonly Permission[]): Promise<void> {
    const { pass } = this;
    const denied = pass.cluster ? await lackedAmong(pass, permissions) : [];
    if (pass.cluster && denied.length > 0) throw new Error(lackingText(pass.cluster, denied, await grantOf(pass)));
  }

  readAhead(callable: Promise<unknown> = Promise.resolve()): void {
    const { pass, guard } = this;
    const isJudged = (slot: WantedSlot): boolean => {
      try {
        guard?.requireKnownSource(pass, slot);
        return true;
      } catch {
        return false;
      }
    };
    void readAhead(pass, callable, { more: () => [grantOf(pass)], isJudged });
  }

  private async tryKeyless(): Promise<void> {
    const { cluster } = this.pass;
    const successor = cluster?.successor && keylessOf(cluster);
    if (!successor) return;
    const { inventory, signal } = this.pass;
    const refusal = await loginOf(this.deps, inventory, successor, signal).catch((error: unknown) => error);
    if (refusal instanceof NotTried) return void this.steps.push(stepAfter(refusal));
    const obstacle = await obstacleTo(this.pass, successor);
    const then = cluster.managed ? 'its stored token is revoked' : 'its kubeconfig secret is deleted';
    this.steps.push(
      obstacle === undefined
        ? { action: 'update', reason: `its keyless login works, so it takes over and ${then}` }
        : { action: 'fail', reason: `it would keep its stored login: ${obstacle}` },
    );
  }

  private async enter(): Promise<void> {
    const { pass } = this;
    try {
      await openLogin(pass);
      const greeting = connect(pass);
      this.guard?.confine(pass);
      this.disarm();
      this.readAhead(pass.state.record?.failure ? greeting : Promise.resolve());
      await greeting;
    } catch (error) {
      const offline = error instanceof Unreachable && pass.cluster && pass.settings.mayBeOffline(pass.cluster);
      this.steps.push({ ...stepAfter(error), ...(offline && { action: 'wait' }) });
      this.reached = false;
      return;
    }
    this.discovered = discoveries(pass, await look(pass));
  }

  private disarm(): void {
    const { connection } = this.pass;
    this.real = connection?.kube;
    if (connection) this.pass.connection = { ...connection, kube: this.dry.over(connection.kube) };
  }
}

export async function openPass(deps: EngineDeps, inventory: Inventory, name: string): Promise<Pass> {
  // Not even a binding of our own is made, in this cluster or in its hub.
  const dial: EngineDeps['dial'] = async (login, signal) => (await deps.dial(login, signal)).dryRun();
  const pass = await Pass.open({ ...deps, dial }, inventory, name, deps.clock.now() + PASS_BUDGET);
  pass.resync = true;
  return pass;
}
