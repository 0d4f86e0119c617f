import { secretsManager } from '../adapters/aws/secrets.ts';
import type { AwsOptions } from '../model/aws/calls.ts';
import { DETAIL_TYPES } from '../model/messages/bus-event.ts';
import type { Service } from '../model/service.ts';
import type { EngineDeps, EventBus, StoreDeps } from '../ports/services/deps.ts';

/** The rest of the world. What reaches clusters is loaded on first use, which most commands never come to. */
export function withAdapters(deps: StoreDeps, aws?: AwsOptions): EngineDeps {
  const opened = new Map<string, Promise<unknown>>();
  let bus: Promise<EventBus> | undefined;
  return {
    ...deps,
    events: {
      async publish(events) {
        if (!events.some(({ action }) => DETAIL_TYPES.has(action))) return;
        bus ??= import('../adapters/aws/events.ts').then(({ eventBridge }) => eventBridge(deps.deployment.name, aws));
        await (await bus).publish(events);
      },
    },
    secrets: secretsManager(deps.deployment.region, aws),
    services<Api>(service: Service<Api>): Promise<Api> {
      const { deployment, clock } = deps;
      if (!opened.has(service.name))
        opened.set(service.name, service.open({ deployment, now: () => clock.now(), aws }));
      return opened.get(service.name) as Promise<Api>;
    },
    http: async (request) => (await import('../adapters/http/send.ts')).send(request),
    dial: async (login, signal) => (await import('../adapters/kube/client.ts')).dial(login, signal),
  };
}
