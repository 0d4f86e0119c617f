import { once } from 'node:events';
import type { MemoryWorld } from '../../../lab/memory/world.ts';
import { CALL_TIMEOUT } from '../../../shared/adapters/http/send.ts';
import { fraction } from '../../../shared/lib/hash.ts';
import { clientConfig } from '../../../shared/model/aws/calls.ts';
import { SECOND } from '../../../shared/model/duration.ts';
import { Throttled, Unreachable } from '../../../shared/model/errors.ts';
import type { HistoryEvent } from '../../../shared/model/history.ts';
import { DETAIL_TYPES } from '../../../shared/model/messages/bus-event.ts';
import type { EngineDeps, Queue } from '../../../shared/ports/services/deps.ts';
import type { Kube } from '../../../shared/ports/services/kube.ts';
import type { SecretStore } from '../../../shared/ports/services/secrets.ts';
import type { Row, RowKey, Table } from '../../../shared/ports/services/table.ts';
import { Buckets, PARTITION } from './limits.ts';

/** Milliseconds. Assumed, not measured: AWS publishes none. */
const LATENCY = { table: 5, tableMegabyte: 100, secrets: 30, secretsPage: 100, queue: 20, cluster: 40 };
export const ASSUMPTIONS = `the published limits of Secrets Manager and of a DynamoDB partition, Lambda's ramp and the SDK's retries; assumed latencies of ${LATENCY.table} ms for DynamoDB (${LATENCY.tableMegabyte} ms a megabyte), ${LATENCY.secrets} ms for Secrets Manager (${LATENCY.secretsPage} ms a page), ${LATENCY.queue} ms for SQS and ${LATENCY.cluster} ms for a cluster`;

/** Calls a second, for an account and a region. Staging and promoting share theirs. */
export const QUOTAS = { write: 50, create: 50, tag: 50, remove: 50, list: 100, read: 10_000, describe: 40_000 };
const QUOTA_OF = { put: 'write', promote: 'write', setKmsKey: 'write', untag: 'tag', destroy: 'remove' };

/** The SDK's standard retry mode, for throttling: full jitter, and a purse for each client that retries drain. */
const RETRY = { attempts: clientConfig().maxAttempts, base: SECOND, purse: 500, cost: 5 };
const MEGABYTE = 2 ** 20;

interface Client {
  purse: { left: number };
  signal?: AbortSignal;
}

function bytesOf(rows): number {
  return [rows].flat().reduce((sum, row) => sum + (row?.key ? 100 + (row.body?.length ?? 0) : 0), 0);
}

/** An object whose every method goes through `around`. */
function wrapped<T extends object>(
  target: T,
  around: (method: string, call: () => Promise<unknown>, args: unknown[]) => Promise<unknown>,
  own: Partial<T> = {},
): T {
  return new Proxy(target, {
    get: (_, method: string) =>
      own[method] ?? (target[method] && ((...args) => around(method, () => target[method](...args), args))),
  });
}

/** The twins as a function would meet them: each call takes time, is counted, and may be throttled. */
export class Services {
  /** By `table.get`, `secrets.put`, `cluster.list`... Every page and every retry counts. */
  readonly calls = new Map<string, number>();
  /** Those of them that were throttled. */
  readonly throttled = new Map<string, number>();
  /** Servers that accept a connection and never answer. */
  readonly silent = new Set<string>();
  /** Told of each call to the table, and of the bytes that it read. */
  onTableCall: ((bytes: number) => void) | undefined;
  private readonly buckets: Buckets;
  private readonly twins: MemoryWorld;
  private readonly queue: Queue;
  private draws = 0;

  constructor(twins: MemoryWorld, queue: Queue) {
    this.twins = twins;
    this.queue = queue;
    this.buckets = new Buckets(twins.clock);
  }

  callsSoFar(prefix = '', calls = this.calls): number {
    return [...calls].reduce((sum, [name, count]) => (name.startsWith(prefix) ? sum + count : sum), 0);
  }

  /** The world of one execution environment, which starts cold. */
  connect(): EngineDeps {
    const { twins } = this;
    return {
      ...twins,
      table: this.table({ purse: { left: RETRY.purse } }),
      secrets: this.secrets({ purse: { left: RETRY.purse } }),
      events: { publish: (events) => this.announce(events) },
      queue: {
        send: async (clusters, cause) => {
          // As the adapter sends them: ten to a call, eight calls at a time.
          for (let start = 0; start < clusters.length; start += 80) {
            const wave = clusters.slice(start, start + 80);
            await this.spend('queue.send', LATENCY.queue, Math.ceil(wave.length / 10));
            await this.queue.send(wave, cause);
          }
        },
      },
      dial: async (login, signal) => this.cluster(await twins.dial(login, signal), login.endpoint.server, signal),
    };
  }

  private async announce(events: readonly HistoryEvent[]): Promise<void> {
    const { length } = events.filter(({ action }) => DETAIL_TYPES.has(action));
    if (length > 0) await this.spend('events.put', LATENCY.queue, Math.ceil(length / 10));
  }

  private spend(name: string, milliseconds: number, calls = 1): Promise<void> {
    this.calls.set(name, (this.calls.get(name) ?? 0) + calls);
    return this.twins.clock.sleep(milliseconds);
  }

  /** One request as the SDK makes it, until it is admitted or the SDK gives up. */
  private async request(name: string, client: Client, admits: () => boolean, latency: number): Promise<void> {
    for (let attempt = 1; ; attempt++) {
      client.signal?.throwIfAborted();
      const { purse } = client;
      if (admits()) {
        purse.left = Math.min(RETRY.purse, purse.left + (attempt > 1 ? RETRY.cost : 1));
        return this.spend(name, latency);
      }
      this.throttled.set(name, (this.throttled.get(name) ?? 0) + 1);
      await this.spend(name, Math.min(latency, LATENCY.secrets));
      if (attempt === RETRY.attempts || purse.left < RETRY.cost) throw new Throttled(`${name} is being throttled`);
      purse.left -= RETRY.cost;
      // In steps of 10 ms, so that the clock stops less often.
      await this.twins.clock.sleep(
        10 * Math.round((fraction(String(this.draws++)) * RETRY.base * 2 ** (attempt - 1)) / 10),
      );
    }
  }

  /** Each partition key is taken to stay on one partition, though DynamoDB may split one that stays hot. */
  private table(client: Client): Table {
    const { table } = this.twins;
    const write = async (method: string, key: RowKey, row: Row | undefined) => {
      const before = await table.get(key);
      // A move in the index is a delete and a put.
      const moves = before?.dueAt === row?.dueAt ? [] : [before?.dueAt, row?.dueAt].filter((at) => at !== undefined);
      const units = Math.ceil(Math.max(bytesOf(before), bytesOf(row)) / 1024) || 1;
      const index = moves.length > 0 ? [['write due', PARTITION.write, moves.length]] : [];
      const admits = () => this.buckets.admit([`write ${key.partition}`, PARTITION.write, units], ...index);
      this.onTableCall?.(0);
      await this.request(`table.${method}`, client, admits, LATENCY.table);
    };
    const read = async (method: string, partition: string, bytes: number) => {
      this.onTableCall?.(bytes);
      for (let left = Math.max(bytes, 1); left > 0; left -= MEGABYTE) {
        const page = Math.min(left, MEGABYTE);
        const transfer = Math.floor((page / MEGABYTE) * (LATENCY.tableMegabyte / LATENCY.table)) * LATENCY.table;
        const admits = () => this.buckets.admit([`read ${partition}`, PARTITION.read, Math.ceil(page / 4096)]);
        await this.request(`table.${method}`, client, admits, LATENCY.table + transfer);
      }
    };
    return wrapped<Table>(table, async (method, call, [target]) => {
      if (method === 'put' || method === 'delete')
        return write(method, target, method === 'put' ? target : undefined).then(call);
      const result = await call();
      await read(method, method === 'due' ? 'due' : (target.partition ?? target), bytesOf(result));
      return result;
    });
  }

  private secrets(client: Client): SecretStore {
    const request = (method: string): Promise<void> => {
      const quota = QUOTA_OF[method] ?? method;
      const admits = () => this.buckets.admit([quota, QUOTAS[quota] ?? QUOTAS.write, 1]);
      return this.request(
        `secrets.${method}`,
        client,
        admits,
        method === 'list' ? LATENCY.secretsPage : LATENCY.secrets,
      );
    };
    const around = async (method: string, call: () => Promise<unknown>): Promise<unknown> => {
      await request(method);
      const result = await call();
      for (let listed = 100; method === 'list' && listed < result.length; listed += 100) await request(method);
      return result;
    };
    return wrapped<SecretStore>(this.twins.secrets, around, {
      until: (end) => this.secrets({ ...client, signal: end }),
    });
  }

  private cluster(kube: Kube, server: string, signal: AbortSignal): Kube {
    const around = async (method: string, call: () => Promise<unknown>): Promise<unknown> => {
      const silent = this.silent.has(server);
      if (!signal.aborted) await this.spend(`cluster.${method}`, LATENCY.cluster);
      if (silent && !signal.aborted)
        await Promise.race([this.twins.clock.sleep(CALL_TIMEOUT - LATENCY.cluster), once(signal, 'abort')]);
      if (silent || signal.aborted) throw new Unreachable(`${server} did not answer`);
      return call();
    };
    return wrapped(kube, around, { as: (token) => this.cluster(kube.as(token), server, signal) });
  }
}
