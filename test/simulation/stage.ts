import { LRUCache } from 'lru-cache';
import { definition as changed } from '../../functions/changed.ts';
import { definition as dispatch } from '../../functions/dispatch.ts';
import { definition as join } from '../../functions/join.ts';
import { definition as reconcile } from '../../functions/reconcile.ts';
import type { Invocation } from '../../functions/stack.ts';
import { definition as sweep } from '../../functions/sweep.ts';
import { MemoryBootstrapAuth } from '../../lab/integrations/bootstrap-tokens/memory.ts';
import { MemoryEcr } from '../../lab/integrations/ecr/memory.ts';
import { MemoryGarage } from '../../lab/integrations/garage/memory.ts';
import { MemoryRancherFleet } from '../../lab/integrations/rancher-fleet/memory.ts';
import { MemoryCluster } from '../../lab/memory/cluster.ts';
import { MemorySecrets } from '../../lab/memory/secrets.ts';
import { MemoryTable } from '../../lab/memory/table.ts';
import { compileStored } from '../../shared/config/compile.ts';
import { startSweep } from '../../shared/core/cleanup/sweep.ts';
import type { Clock } from '../../shared/lib/clock.ts';
import { InputError, messageOf } from '../../shared/model/errors.ts';
import { messageFor } from '../../shared/model/messages/queue.ts';
import { deploymentOf } from '../../shared/model/names.ts';
import type { Config } from '../../shared/ports/config.ts';
import type { EngineDeps, StoreDeps } from '../../shared/ports/services/deps.ts';
import type { Http } from '../../shared/ports/services/http.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import type { Call, Worker } from './call.ts';
import { judgeBadInput } from './checker/answers.ts';
import { Violation } from './checker/facts.ts';
import { nameOf, REGISTRATIONS, twinOf } from './checker/roster.ts';
import { Watch } from './checker/watch.ts';
import { reconcileAtGoogle, rollOut } from './controllers.ts';
import { Faults } from './faults.ts';
import { type Climate, type History, HOUR, MAX_SKEW, MINUTE, SECOND, USUAL_CLIMATE } from './history.ts';
import { portsOf, type Seat } from './ports.ts';
import { Random } from './random.ts';
import { SECOND_NAME } from './scenery.ts';
import { Scheduler } from './scheduler.ts';
import { secretNameOf, SecretsTimeline } from './stale-secrets.ts';

const compiled = new LRUCache<string, Config>({
  max: 500,
  memoMethod: (text) => compileStored(JSON.parse(text), kinds),
});

function compile(document: unknown): Config {
  return compiled.memo(JSON.stringify(document ?? null));
}

function invocation(
  ports: EngineDeps,
  count: Invocation<EngineDeps>['count'] = () => undefined,
): Invocation<EngineDeps> {
  return { ports, count, remaining: () => MINUTE };
}

/** The twins, and what AWS does around the functions: the schedules, the queue, and warm containers. */
export class Stage {
  readonly scheduler = new Scheduler();
  readonly deployment = deploymentOf('tokenwheel', '123456789012', 'us-east-1');
  readonly secrets = new MemorySecrets({ now: () => this.now() });
  readonly timeline = new SecretsTimeline();
  /** Every twin, and by name the one that the name leads to, or last did. */
  readonly hosts = new Map<string, MemoryCluster>();
  readonly clusters = new Map<string, MemoryCluster>();
  /** By name: the secret that has its login, or last did. */
  readonly logins = new Map<string, string>();
  readonly fleets = new Map<string, MemoryRancherFleet>();
  readonly authenticators = new Map<string, MemoryBootstrapAuth>();
  readonly garage: MemoryGarage;
  readonly ecr: MemoryEcr;
  readonly climate: Climate;
  readonly random: Random;
  readonly faults: Faults;
  readonly watch: Watch;
  readonly note: ((text: string) => void) | undefined;
  table = new MemoryTable();
  passes = 0;
  /** Sees each call as it lands. */
  onCall: ((call: Call) => void) | undefined;
  readonly newId: () => string;
  private readonly warm: { seat: Seat; deps: EngineDeps }[] = [];
  /** The twins only ever ask the time. */
  private readonly clock = this.scheduler as unknown as Clock;
  private readonly usesFleet: boolean;
  private started = 0;

  constructor(history: History, trace?: string[]) {
    const { seed, climate = USUAL_CLIMATE } = history;
    this.climate = climate;
    const { secrets, scheduler, deployment } = this;
    this.random = new Random(seed);
    this.newId = new Random(~seed).id;
    this.note = trace && ((text) => trace.push(`${new Date(this.now()).toISOString().slice(11, 23)} ${text}`));
    this.faults = new Faults(scheduler, this.random, climate, (call, perform) => this.land(call, perform), this.note);
    this.garage = new MemoryGarage({ clock: this.clock, newId: this.newId });
    this.ecr = new MemoryEcr({ clock: this.clock, newId: this.newId });
    this.usesFleet = JSON.stringify(history).includes('fleetRegistrationToken');
    const { garage, ecr, clusters, hosts, logins } = this;
    const ground = { now: () => this.now(), table: () => this.table, owner: deployment.owner };
    this.watch = new Watch(
      { ...ground, secrets, garage, ecr, clusters, hosts, logins, pins: new Map(), climate },
      history,
    );
    this.every(MINUTE, MINUTE, () => this.tick());
    this.every(HOUR, this.random.between(MINUTE, HOUR), () =>
      this.faults.has('noSchedule') ? (this.watch.facts.sweepMissedAt = this.now()) : this.sweep(false),
    );
  }

  now(): number {
    return this.scheduler.now();
  }

  /** Makes a cluster, or rebuilds one. */
  build(name: string): MemoryCluster {
    const cluster = new MemoryCluster(name, this.clock, this.newId);
    if (this.usesFleet) this.fleets.set(name, new MemoryRancherFleet(cluster, this.clock));
    this.authenticators.set(name, new MemoryBootstrapAuth(cluster, this.clock));
    cluster.enforcesRights = true;
    this.hosts.set(name, cluster);
    if ((this.clusters.get(nameOf(name))?.name ?? name) === name) this.clusters.set(nameOf(name), cluster);
    if (name === twinOf(SECOND_NAME)) this.clusters.set(SECOND_NAME, cluster);
    return cluster;
  }

  /** The table with no fault and no delay in between, so that what is read from it is of one moment. */
  get storeDeps(): StoreDeps {
    const { deployment, clock, table, newId } = this;
    return { deployment, clock, table, newId, kinds, compile, log: { info: () => undefined, warn: () => undefined } };
  }

  /** The HTTP API, which gives up on a function that does not answer. */
  readonly serveJoin: Http = ({ headers = {}, body = '' }) =>
    new Promise((reply) => {
      this.scheduler.after(30 * SECOND, () => reply({ status: 504, body: '' }));
      this.spawn('route', async (deps) => {
        const result = await join.work({ pathParameters: {}, headers, body, isBase64Encoded: false }, invocation(deps));
        reply({ status: result.statusCode, body: result.body });
      });
    });

  /** Starts a function or a command. Failing is its right, but not with a secret value in its message. */
  spawn(
    name: string,
    work: (deps: EngineDeps, worker: Worker) => Promise<unknown>,
    purpose: Partial<Worker> = {},
  ): Worker {
    const skew = this.faults.has('skew') ? this.random.pick([-MAX_SKEW, 0, MAX_SKEW]) : 0;
    const fresh = { state: 'running', frozenFor: 0, thawsAt: 0 } as const;
    const worker: Worker = { name: `${name} #${++this.started}`, startedAt: this.now(), skew, ...fresh, ...purpose };
    const container = this.warm.pop() ?? this.container(worker);
    container.seat.worker = worker;
    const end = (): void => {
      worker.state = 'ended';
      worker.endedAt = this.now();
      this.warm.push(container);
    };
    work(container.deps, worker).then(end, (error: unknown) => {
      // Calls that it left in flight still run in its name, so its container is not used again.
      worker.state = 'ended';
      worker.endedAt = this.now();
      this.note?.(`${worker.name} failed: ${messageOf(error)}`);
      if (error instanceof Violation) this.scheduler.halt(error);
      if (error instanceof TypeError || error instanceof ReferenceError)
        this.scheduler.halt(new Violation('a bug', error.stack ?? error.message));
      // A join that is refused takes back what it has made, and is judged by what it leaves.
      if (error instanceof InputError && name !== 'join') this.judge(() => judgeBadInput(worker));
      this.judge(() => this.watch.requireNoValue(messageOf(error), 'an error'));
    });
    return worker;
  }

  sweep(confirm: boolean): void {
    const work = (deps: EngineDeps): Promise<unknown> =>
      confirm ? startSweep(deps, { actor: 'someone', confirm }) : sweep.work({}, invocation(deps));
    this.spawn('sweep', work, { sweeps: { confirm } });
  }

  enqueue(cluster: string): void {
    const bad = this.faults.has('badQueue');
    for (let copies = bad ? this.random.pick([0, 0, 1, 2]) : 1; copies > 0; copies--) {
      this.scheduler.after(this.random.between(10, bad ? 4 * MINUTE : SECOND / 2), () => {
        this.spawn(`pass ${cluster}`, async (deps, worker) => {
          // No fleet here is large enough to make a crowd by itself.
          const crowded = this.faults.has('slow', cluster) && this.random.chance(0.5);
          const Records = [{ messageId: 'only', body: JSON.stringify(messageFor(cluster, crowded)) }];
          await reconcile.work(
            { Records },
            invocation(deps, (metric) => {
              if (metric !== 'Passes') return;
              this.passes++;
              this.watch.passed(cluster, worker);
            }),
          );
        });
      });
    }
  }

  judge(check: () => unknown): void {
    try {
      check();
    } catch (error) {
      this.scheduler.halt(error);
    }
  }

  /** EventBridge tells of a change, most of the time. */
  announce(name: string): void {
    if (this.random.chance(0.3)) return;

    this.scheduler.after(this.random.between(1, 3 * SECOND), () =>
      this.spawn('changed', (deps) => changed.work({ resources: [], detail: { name } }, invocation(deps))),
    );
  }

  secretChanged(name: string): void {
    this.timeline.record(name, this.secrets.secrets.get(name), this.now());
    this.judge(() => this.watch.fleet.follow());
  }

  private container(worker: Worker): { seat: Seat; deps: EngineDeps } {
    const seat = { worker };
    return { seat, deps: { ...portsOf(this, seat), deployment: this.deployment, newId: this.newId, kinds, compile } };
  }

  private async land<T>(call: Call, perform: () => Promise<T>): Promise<T> {
    this.judge(() => this.onCall?.(call));
    const verdict = this.watch.observe(call);
    const result = await perform();
    const secret = call.writes && call.name.startsWith('secrets.') ? secretNameOf(call.args[0]) : undefined;
    if (secret !== undefined) this.secretChanged(secret);
    if (secret?.startsWith(REGISTRATIONS)) this.announce(secret);
    const { kind = '' } = (call.args[0] ?? {}) as { kind?: string };
    const { cluster = '', host } = call;
    if (call.writes && host && kind === 'Deployment') rollOut(this, cluster, host);
    if (call.writes && host && kind.startsWith('CertificateManager')) reconcileAtGoogle(this, host);
    if (this.note && call.writes)
      this.note(`${call.worker.name}: ${call.name} ${subjectOf(call)}${result === false ? ' (refused)' : ''}`);
    this.judge(() => verdict(result));
    return result;
  }

  /** A tick with nothing due does nothing but read, so it is left out. */
  private tick(): unknown {
    const soon = this.now() + (this.faults.has('skew') ? MAX_SKEW : 0);
    const rows = ['schedule', 'offers'].flatMap((name) => [...(this.table.partitions.get(name)?.values() ?? [])]);
    return (
      !this.faults.has('noSchedule') &&
      rows.some(({ dueAt = Infinity }) => dueAt <= soon) &&
      this.spawn('dispatch', (deps) => dispatch.work({}, invocation(deps)))
    );
  }

  private every(period: number, first: number, fire: () => unknown): void {
    this.scheduler.after(first, () => {
      this.every(period, period, fire);
      return fire();
    });
  }
}

function subjectOf({ name, args: [first, second], host: cluster }: Call): string {
  const { partition, key, body = '', plural } = first as Record<string, string>;
  if (name.startsWith('table.')) return `${partition}/${key} ${partition === 'chunks' ? '' : body}`;
  if (name.startsWith('garage.'))
    return JSON.stringify({ ...(first as object), headers: undefined, signal: undefined });
  if (/^(api|ecr)\./.test(name)) return '';
  if (name.startsWith('queue.')) return String(first);
  const target = second as { name?: string; versionId?: string; metadata?: { name: string } } | string | undefined;
  if (typeof target === 'string') return `${secretNameOf(first)} ${target}`;
  if (name.startsWith('secrets.'))
    return `${secretNameOf(first)} ${target?.versionId ?? (first as { versionId?: string }).versionId ?? JSON.stringify(target)}`;
  return `${cluster} ${plural} ${target?.metadata?.name ?? target?.name}`;
}
