import { createHmac } from 'node:crypto';
import { MemoryTable } from '../../lab/memory/table.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { carryOut, type CommandContext } from '../../shared/features/commands/context.ts';
import type { Answer, RequestSpec } from '../../shared/features/commands/request.ts';
import { pause, resume, revoke, rollback, rotate } from '../../shared/features/credentials/orders.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { receiveWebhook } from '../../shared/features/webhooks/receive.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import { Administrators } from './administrators.ts';
import { judgeDone, judgeEmergency, judgeRun } from './checker/answers.ts';
import { Violation } from './checker/facts.ts';
import { ACCESS, AWS, wishesOf } from './checker/wishes.ts';
import {
  configurationOf,
  edited,
  SECOND,
  type Action,
  type Command,
  type Document,
  type History,
  type SlotName,
} from './history.ts';
import { Maintenance } from './maintenance.ts';
import { editRegistration } from './other-tools.ts';
import { Outsiders } from './outsiders.ts';
import type { Stage } from './stage.ts';
import { Thief } from './thief.ts';

const HOOK_KEY = 'a key for the simulation';
const COMMANDS: Record<Command, (context: CommandContext, slot: SlotName) => Promise<Answer>> = {
  rotate,
  force: (context, slot) => rotate(context, { ...slot, force: true }),
  revokeNow: (context, slot) => rotate(context, { ...slot, revokeNow: true }),
  rollback,
  revoke,
  pause,
  resume,
};

function contextOf(deps: EngineDeps, local: boolean = false): CommandContext {
  return { deps, actor: 'someone', awaitPasses: local ? undefined : async () => undefined };
}

/** Carries out a history's steps. */
export class People {
  readonly outsiders: Outsiders;
  readonly administrators: Administrators;
  readonly maintenance: Maintenance;
  private readonly thief: Thief;
  private document: Document;
  /** The last `apply` said that it was done. */
  private applied: Document | undefined;
  private readonly stage: Stage;
  private readonly history: History;

  constructor(stage: Stage, history: History) {
    this.stage = stage;
    this.document = history.document;
    this.outsiders = new Outsiders(stage, history);
    this.administrators = new Administrators(stage, this.outsiders);
    this.maintenance = new Maintenance(stage);
    this.thief = new Thief(stage);
    this.history = history;
  }

  /** Whoever saw `apply` fail, or never return, runs it again. So does whoever made a typo, without it. */
  async applyIfInDoubt(): Promise<void> {
    if (this.administrators.uninstalled) return;
    if (this.document.typo) this.document = { ...this.document, typo: undefined };
    // Of two that overlap, the earlier may write last.
    if (this.applied === this.document && this.stage.watch.document === this.document) return;
    this.apply();
    await this.stage.scheduler.runFor(10 * SECOND);
    if (this.applied !== this.document) throw new Violation('3: apply fails with no fault left', '');
  }

  /** Under `minimal`, an administrator grants what the last configuration needs. */
  regrant(): void {
    for (const { name } of this.document.rights ? this.history.clusters : [])
      this.act({ do: 'add', cluster: name, asIs: false, labels: {} });
  }

  act(action: Action): void {
    const { stage, outsiders } = this;
    stage.note?.(`== ${JSON.stringify(action)}`);
    switch (action.do) {
      case 'wait':
        return;
      case 'trap':
        return stage.faults.arm(action);
      case 'weather':
        return stage.faults.begin(action.kind, action.lasts);
      case 'ail':
        return stage.faults.begin(action.kind, action.lasts, action.cluster);
      case 'edit':
        this.document = edited(this.document, action);
        return this.apply();
      case 'type':
        this.document = { ...this.document, typo: action.typo };
        return this.apply();
      case 'add':
      case 'join':
      case 'label':
      case 'remove':
      case 'uninstall':
        return this.administrators.act(action);
      case 'register':
      case 'retag':
      case 'deregister':
        return editRegistration(stage, outsiders, action);
      case 'limit':
        this.document = { ...this.document, crew: action.clusters };
        return this.apply();
      case 'repeat':
        return this.administrators.repeat();
      case 'withhold':
        return outsiders.withhold(action.cluster, action.resource, action.lasts);
      case 'emergency':
        return this.emergency();
      case 'apply':
        return this.apply();
      case 'loseTable':
        stage.table = new MemoryTable();
        stage.watch.tableLost();
        this.applied = undefined;
        return;
      case 'resync':
      case 'run':
        return this.run(action.do === 'resync');
      case 'sweep':
        return stage.sweep(action.confirm);
      case 'rebuild':
        return this.rebuild(action.cluster);
      case 'renew':
        return this.maintenance.renew(action);
      case 'backUp':
        return this.maintenance.backUp(action.cluster);
      case 'restore':
        return this.restore(action);
      case 'steal':
        return void this.thief.steal(action.cluster);
      case 'depart':
        return outsiders.depart(action.cluster);
      case 'namespace':
        return outsiders.changeNamespace(action.name, action.to);
      case 'deleteAdopted':
        return outsiders.deleteAdopted(action.adopted);
      case 'rotateAccess':
        return this.ask({ ...action, credential: ACCESS }, { action: 'rotate', urgent: true });
      case 'revokeOne': {
        const { value } =
          stage.watch.facts.publications.get(`${action.cluster}/${action.credential}`)?.at(-1 - action.back) ?? {};
        if (value?.mintedAt) this.ask(action, { action: 'revokeGeneration', generation: value.name.slice(-16) });
        return;
      }
      case 'webhook':
        return this.callHook(action);
      case 'deleteObject':
      case 'editObject':
      case 'squatObject':
        return outsiders.tamperWithObject(action.do, action.nth);
      default:
        if ('local' in action) this.command(action.do, action, action.local);
        else outsiders.tamperWithSlot(action.do, `${action.cluster}/${action.credential}`);
    }
  }

  private rebuild(cluster: string): void {
    const { clusters, watch } = this.stage;
    const before = clusters.get(cluster);
    this.outsiders.rebuild(cluster);
    const isOwn = watch.census.clusters.some(({ name, access }) => name === cluster && access === 'own');
    if (isOwn && clusters.get(cluster) !== before) this.administrators.repair(cluster);
  }

  /** A restore of etcd may lock tokenwheel out, and its administrator does as the lockout says. */
  private restore(action: Extract<Action, { do: 'restore' }>): void {
    const isOwn = this.history.clusters.some(({ name, access }) => name === action.cluster && access === 'own');
    if (this.maintenance.restore(action) && action.what === 'etcd' && isOwn) this.administrators.repair(action.cluster);
  }

  private ask({ cluster, credential }: SlotName, wish: Omit<RequestSpec, 'actor' | 'reason'>): void {
    this.stage.spawn(wish.action, (deps) =>
      carryOut(contextOf(deps), [[cluster, [credential]]], { ...wish, reason: 'asked' }),
    );
  }

  private callHook({ credential, cluster, revokeNow, message }: Extract<Action, { do: 'webhook' }>): void {
    const body = Buffer.from(
      JSON.stringify({ action: 'rotate', credential, clusters: cluster === AWS ? undefined : [cluster], revokeNow }),
    );
    const time = String(Math.floor(this.stage.now() / SECOND));
    const signature = createHmac('sha256', HOOK_KEY).update(`${message}.${time}.${body}`).digest('base64');
    const headers = {
      'webhook-id': String(message),
      'webhook-timestamp': time,
      'webhook-signature': `v1,${signature}`,
    };
    const signingKeys = async (): Promise<string[]> => [btoa(HOOK_KEY)];
    this.stage.spawn('webhook', (deps) =>
      receiveWebhook({ ...deps, signingKeys }, { parameters: { name: 'ci' }, headers, body }),
    );
  }

  private apply(): void {
    const { document } = this;
    if (this.administrators.uninstalled) return;
    this.outsiders.precede(wishesOf({ ...document, typo: undefined }, this.stage.watch.census));
    this.applied = undefined;
    const work = async (deps: EngineDeps, { startedAt }: { startedAt: number }): Promise<void> => {
      await apply(contextOf(deps), configurationOf(document, this.history));
      this.applied = startedAt > this.stage.watch.facts.tableLostAt ? document : undefined;
    };
    this.stage.spawn('apply', work, { applies: document });
  }

  private command(command: Command, { credential, cluster }: SlotName, local: boolean): void {
    this.stage.spawn(command, async (deps, worker) => {
      const { state } = await COMMANDS[command](contextOf(deps, local), { credential, cluster });
      if (state === 'done') judgeDone(this.stage.watch.facts, command, `${cluster}/${credential}`, worker);
    });
  }

  private run(resync: boolean): void {
    const { faults, watch } = this.stage;
    this.stage.spawn('run', async (deps, worker) => {
      const { sprung } = faults;
      const status = await run(contextOf(deps, !resync), { resync });
      if (!resync && !needsAttention(status) && faults.sprung === sprung) judgeRun(watch.facts, worker);
    });
  }

  private emergency(): void {
    const { facts } = this.stage.watch;
    facts.emergencies.push(this.stage.now());
    this.stage.spawn('emergency', async (deps, worker) => {
      const { state, dead } = await rotateAll(contextOf(deps, true), { revokeNow: true });
      const slots = dead.map(({ cluster, credential }) => `${cluster}/${credential}`);
      judgeEmergency(facts, state === 'done', slots, worker);
      if (state === 'done') this.thief.requireDisarmed(worker.startedAt);
    });
  }
}
