import { setTimeout as sleep } from 'node:timers/promises';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { cachedSnapshots } from '../../shared/features/monitor/snapshot.ts';
import type { HookPorts } from '../../shared/features/webhooks/receive.ts';
import { loggedReason } from '../../shared/model/bugs.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/model/duration.ts';
import { messageFor } from '../../shared/model/messages/queue.ts';
import { parseAs } from '../../shared/model/schema.ts';
import type { EngineDeps } from '../../shared/ports/services/deps.ts';
import type { Hosted } from '../../shared/ports/services/host.ts';
import { definition as dispatch } from '../dispatch.ts';
import { definition as join } from '../join.ts';
import { definition as notify } from '../notify.ts';
import { definition as reconcile } from '../reconcile.ts';
import type { FunctionDefinition } from '../stack.ts';
import { definition as sweep } from '../sweep.ts';
import { definition as webhook } from '../webhook.ts';
import { listen, LOOPBACK, type Route } from './api.ts';
import { Health } from './health.ts';
import { healthResult, metricsRoute } from './pages.ts';
import { LocalQueue } from './queue.ts';

/** Other processes cannot reach this one's queue, so the tick is what notices the work that they record. */
const TICK = SECOND / 2;
const BETWEEN_NOTICES = 2 * SECOND;
const AFTER_TROUBLE = 5 * SECOND;
const FUNCTION_TIMEOUT = 2 * MINUTE;

export type ServePorts = EngineDeps & HookPorts & Hosted;

export interface Serving {
  url: string;
  /** Starts nothing more, and lets the passes and requests that are under way finish. */
  stop: () => Promise<void>;
}

/** Runs the functions in this process, with stand-ins for what triggers them. */
export async function serve(given: ServePorts, port: number, host: string = LOOPBACK): Promise<Serving> {
  const stopping = new AbortController();
  const pause = (time: number): Promise<boolean> => sleep(time, true, { signal: stopping.signal }).catch(() => false);

  const health = new Health(given.clock);
  const queue = new LocalQueue(async (key) => {
    const Records = [{ messageId: key, body: JSON.stringify(messageFor(key)) }];
    const { batchItemFailures } = await invoker(reconcile)({ Records });
    health.passEnded(key, batchItemFailures.length > 0);
    if (batchItemFailures.length > 0) await pause(AFTER_TROUBLE);
  });
  const ports: ServePorts = { ...given, queue };

  function invoker<Event, Result>(
    definition: FunctionDefinition<ServePorts, Event, Result>,
  ): (event: object) => Promise<Result> {
    return async (event) => {
      const deadline = ports.clock.now() + FUNCTION_TIMEOUT;
      const remaining = (): number => deadline - ports.clock.now();
      return definition.work(parseAs(definition.event, event, 'the event'), {
        ports,
        remaining,
        count: () => undefined,
      });
    };
  }

  async function every(interval: number, name: string, invoke: (event: object) => Promise<unknown>): Promise<void> {
    for (let wait = interval; await pause(wait);) {
      wait = interval;
      await invoke({}).catch((error: unknown) => {
        ports.log.warn(`${name} broke off`, { reason: loggedReason(ports.log, error) });
        wait = AFTER_TROUBLE;
      });
    }
  }

  const routes: Route[] = [
    { method: 'POST', path: /^\/v1\/hooks\/(?<name>[^/]+)$/, invoke: invoker(webhook) },
    { method: 'POST', path: /^\/v1\/join$/, invoke: invoker(join) },
    { method: 'GET', path: /^\/healthz$/, invoke: async () => healthResult(health.trouble()) },
    metricsRoute({ snapshots: cachedSnapshots(ports), log: ports.log }),
  ];

  // A deployment that does not exist is bad input, not something to keep trying.
  await loadInventory(ports);
  const api = await listen({ host, port }, routes, 'POST to /v1/hooks/NAME or /v1/join, or GET /metrics or /healthz.');
  // An address that stands for all cannot be called.
  const apiUrl = api.url.replace('//0.0.0.0:', `//${LOOPBACK}:`).replace('//[::]:', '//[::1]:');
  ports.host = { apiUrl, servingSince: ports.clock.now() };
  const tick = async (event: object): Promise<void> => health.ticked((await invoker(dispatch)(event)).due);
  const schedules = [
    every(TICK, 'the tick', tick),
    every(HOUR, 'the sweep', invoker(sweep)),
    every(BETWEEN_NOTICES, 'the notices', invoker(notify)),
  ];
  return {
    url: api.url,
    async stop() {
      stopping.abort();
      // A request may be waiting for a job, so the queue outlasts the routes.
      await Promise.all([api.close(), ...schedules]);
      await queue.close();
    },
  };
}
