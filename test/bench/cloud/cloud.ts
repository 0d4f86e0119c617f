import { definition as dispatch } from '../../../functions/dispatch.ts';
import { definition as reconcile } from '../../../functions/reconcile.ts';
import { definition as sweep } from '../../../functions/sweep.ts';
import { MemoryQueue } from '../../../lab/memory/queue.ts';
import { MemoryWorld } from '../../../lab/memory/world.ts';
import { checkConfig } from '../../../shared/config/load.ts';
import { apply } from '../../../shared/features/apply/apply.ts';
import type { CommandContext } from '../../../shared/features/commands/context.ts';
import { submitRequest, type RequestSpec, type Ticket } from '../../../shared/features/commands/request.ts';
import { scopeOf, selectSlots } from '../../../shared/features/commands/select.ts';
import { remotely } from '../../../shared/features/remote/remote.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../../shared/model/duration.ts';
import type { Message } from '../../../shared/model/messages/queue.ts';
import { clusterSecretName } from '../../../shared/model/names.ts';
import type { EngineDeps } from '../../../shared/ports/services/deps.ts';
import { SOURCE_CACHE } from '../../../shared/ports/source.ts';
import { Ramp } from './limits.ts';
import { Services } from './services.ts';
import { STACK } from './stack.ts';
import { IndexedSecrets, IndexedTable } from './stores.ts';

// A fleet that presses on a quota is throttled millions of times.
Error.stackTraceLimit = 0;

export const SLOTS_EACH = 10;
const FUNCTIONS = { dispatch, reconcile, sweep };
type FunctionName = keyof typeof FUNCTIONS;
const POLL = 100;

export function eventFor(messages: readonly (Message & { sentAt?: number })[]) {
  return {
    Records: messages.map(({ cluster, crowded, job, join, sentAt }, index) => ({
      messageId: String(index),
      body: JSON.stringify({ cluster, crowded, job, join }),
      attributes: { SentTimestamp: sentAt },
    })),
  };
}

/** A deployed stack on a virtual clock: the functions' own code, their schedules and their queue, over the twins. */
export class Cloud {
  readonly twins = new MemoryWorld({ start: Date.UTC(2030, 0, 1, 0, 1) });
  readonly clock = this.twins.clock;
  readonly secrets = new IndexedSecrets(this.clock);
  readonly queue = new MemoryQueue(this.clock, STACK.visibility);
  readonly services = new Services(this.twins, this.queue);
  readonly names: string[];
  /** The longest invocation of each function so far, in virtual milliseconds. */
  readonly longest = { dispatch: 0, reconcile: 0, sweep: 0 };
  private readonly workers: EngineDeps[];

  /** Registered clusters, with nothing applied yet. `cap` gives the longest token that each grants. */
  constructor(size: number, cap: (index: number) => number = () => Infinity) {
    const { twins, secrets } = this;
    Object.assign(twins, { secrets, table: new IndexedTable() });
    this.workers = Array.from({ length: STACK.concurrency }, () => this.services.connect());
    this.names = Array.from({ length: size }, (_, index) => `edge-${index}`);
    for (const [index, name] of this.names.entries()) {
      const { kubeconfig: text } = Object.assign(twins.addCluster(name), { longestToken: cap(index) });
      const versionId = twins.newId().repeat(2);
      void secrets.create({ name: clusterSecretName(twins.deployment.name, name), text, versionId, tags: {} });
    }
  }

  /** From now on every token is in use, so that an API server's cache accepts it for the longest time after it has died. */
  keepTokensCached(): this {
    for (const cluster of this.twins.clusters.values()) {
      const userOf = cluster.userOf.bind(cluster);
      const cached = new Map<string, { user: string; until?: number }>();
      cluster.userOf = (token, audiences) => {
        const user = userOf(token, audiences);
        if (user !== undefined) cached.set(token, { user });
        const entry = cached.get(token);
        if (user !== undefined || !entry) return user;
        entry.until ??= this.clock.now() + SOURCE_CACHE;
        return this.clock.now() < entry.until ? entry.user : undefined;
      };
    }
    return this;
  }

  /** Applies the configuration, and runs until every slot has a value. */
  async fill({ slots = SLOTS_EACH, ...rest }: { slots?: number; secrets?: object } = {}): Promise<this> {
    const declare = (name: string) => [
      name,
      { clusters: '*', serviceAccountToken: { namespace: 'default', name, create: true } },
    ];
    const credentials = Object.fromEntries(Array.from({ length: slots }, (_, index) => declare(`app-${index}`)));
    const { document } = checkConfig({ version: 1, credentials, ...rest }, 'bench', this.twins.kinds);
    await apply({ deps: this.services.connect(), actor: 'bench' }, document);
    await this.runUntil(() => this.secrets.expiries.size === this.names.length * slots);
    return this;
  }

  async invoke(name: FunctionName, event: object = {}, ports: EngineDeps = this.services.connect()) {
    const definition = FUNCTIONS[name];
    const start = this.clock.now();
    const remaining = () => start + STACK.timeouts[name] - this.clock.now();
    const result = await definition.work(definition.event.parse(event), { ports, remaining, count: () => undefined });
    this.longest[name] = Math.max(this.longest[name], this.clock.now() - start);
    return result;
  }

  /** Lets the stack run. Gives the virtual seconds until `done`, and returns once invocations under way have ended. */
  async runUntil(done: () => boolean, alongside?: () => Promise<void>): Promise<number> {
    const { clock, queue } = this;
    const start = clock.now();
    let running = true;
    const ramp = new Ramp();
    const scheduled = async (name: FunctionName, period: number) => {
      const ports = this.services.connect();
      for (let next = Math.ceil(start / period) * period; running; await clock.sleep(SECOND)) {
        if (clock.now() < next) continue;
        next += period;
        await this.invoke(name, {}, ports);
      }
    };
    const work = async (ports: EngineDeps, place: number) => {
      while (running) {
        const batch = place + 1 <= ramp.allowed ? queue.receive(STACK.batchSize) : [];
        await clock.sleep(batch.length === 0 ? POLL - (clock.now() % POLL) : 20);
        if (batch.length === 0) continue;
        const { batchItemFailures } = await this.invoke('reconcile', eventFor(batch), ports);
        const failed = new Set(batchItemFailures.map(({ itemIdentifier }) => Number(itemIdentifier)));
        for (const [index, message] of batch.entries()) if (!failed.has(index)) queue.delete(message);
      }
    };
    const watch = async () => {
      while (!done() && clock.now() < start + DAY) {
        await clock.sleep(POLL - (clock.now() % POLL));
        ramp.pass(POLL, queue.messages.size);
      }
      running = false;
      if (!done()) throw new Error('the work was not done in a virtual day');
      return (clock.now() - start) / SECOND;
    };
    const [seconds] = await Promise.all([
      watch(),
      alongside?.(),
      scheduled('dispatch', MINUTE),
      scheduled('sweep', HOUR),
      ...this.workers.map(work),
    ]);
    return seconds;
  }

  /** Runs a command with `--remote`. Gives its result, and the virtual seconds that it took. */
  async remotely<T>(command: (context: CommandContext) => Promise<T>): Promise<{ result: T; seconds: number }> {
    let result: T;
    let ended = false;
    const operate = async () => {
      const context = await remotely({ deps: this.services.connect(), actor: 'bench' });
      result = await command(context).finally(() => (ended = true));
    };
    const seconds = await this.runUntil(() => ended, operate);
    return { result, seconds };
  }

  /** The calls to AWS that some work makes, by name. */
  async callsOf(work: () => Promise<unknown>): Promise<Map<string, number>> {
    this.services.calls.clear();
    await work();
    return new Map([...this.services.calls].filter(([name]) => !name.startsWith('cluster.')));
  }

  /** Runs until the queue is empty. */
  runUntilIdle(): Promise<number> {
    return this.runUntil(() => this.queue.messages.size === 0);
  }

  /** Asks this of every slot, as a command with `--remote` does. Gives the virtual seconds until these clusters have done it. */
  async carryOut(
    wish: Pick<RequestSpec, 'action' | 'urgent'>,
    clusters: readonly string[] = this.names,
  ): Promise<number> {
    const { twins } = this;
    const scope: Ticket['scope'] =
      wish.action === 'sync' ? this.names.map((name) => [name, null]) : scopeOf(await selectSlots(twins, {}));
    const ticket = { id: twins.newId(), scope };
    const open = [...clusters];
    let asked = false;
    const done = () => {
      const requests = twins.table.partitions.get('requests');
      while (asked && open.length > 0 && !requests.has(`${open.at(-1)}#${ticket.id}`)) open.pop();
      return open.length === 0;
    };
    return this.runUntil(done, async () => {
      await submitRequest(this.services.connect(), ticket, { ...wish, actor: 'bench', reason: 'the bench' });
      asked = true;
    });
  }
}
