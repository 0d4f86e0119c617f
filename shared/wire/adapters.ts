import type { AwsOptions } from '../aws/client.ts';
import { secretsManager } from '../aws/secrets.ts';
import { DETAIL_TYPES } from '../model/bus-event.ts';
import type { Eks } from '../model/cluster.ts';
import type { Books, EventBus, World } from '../model/world.ts';

/** The rest of the world. What reaches clusters is loaded on first use, which most commands never come to. */
export function withAdapters(books: Books, aws?: AwsOptions): World {
  let loading: Promise<Eks> | undefined;
  const eks = (): Promise<Eks> =>
    (loading ??= import('../aws/eks.ts').then(({ eksService }) => eksService(books.clock, aws)));
  let bus: Promise<EventBus> | undefined;
  return {
    ...books,
    events: {
      async publish(events) {
        if (!events.some(({ action }) => DETAIL_TYPES.has(action))) return;
        bus ??= import('../aws/events.ts').then(({ eventBridge }) => eventBridge(books.deployment.name, aws));
        await (await bus).publish(events);
      },
    },
    secrets: secretsManager(books.deployment.region, aws),
    eks: {
      list: async (where) => (await eks()).list(where),
      describe: async (ref) => (await eks()).describe(ref),
      token: async (ref) => (await eks()).token(ref),
    },
    http: async (request) => (await import('../http/send.ts')).send(request),
    dial: async (login, signal) => (await import('../kube/client.ts')).dial(login, signal),
  };
}
