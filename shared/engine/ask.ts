import pMap from 'p-map';
import { z } from 'zod';
import { slotId } from '../model/names.ts';
import type { Request } from '../model/records.ts';
import type { DeliveryStatus, SlotStatus, State } from '../model/status.ts';
import type { Books } from '../model/world.ts';
import { targetsOf } from './delivery/wanted.ts';
import { loadFleet } from './fleet.ts';
import { loadRequest, submitRequests } from './store/requests.ts';
import { isLeased, loadSchedule } from './store/schedule.ts';
import { loadStates, statusOf } from './survey.ts';

/** All that is needed to follow a request: its id, and by cluster the slots that it is for (null: all of them). */
export const ticketSchema = z.object({
  id: z.string(),
  scope: z.array(z.tuple([z.string(), z.array(z.string()).nullable()])),
});
export type Ticket = z.infer<typeof ticketSchema>;

export interface Answer {
  state: 'pending' | 'done' | 'failing';
  slots: SlotStatus[];
  deliveries: DeliveryStatus[];
  /** Clusters that it could not be done in yet, and why. It is finished when they return. */
  unreached: { cluster: string; reason: string }[];
}

export type Wish = Omit<Request, 'id' | 'at' | 'credentials' | 'tried' | 'refused'>;

/** Records a request in each of its clusters and wakes them. Their passes do the work. */
export async function ask(books: Books, { id, scope }: Ticket, wish: Wish): Promise<void> {
  const at = books.clock.now();
  const shares = scope.map(([cluster, credentials]): [string, Request] => [
    cluster,
    { id, at, ...wish, credentials: credentials ?? undefined },
  ]);
  await submitRequests(books, new Map(shares));
}

async function isAwaitingPass(books: Books, cluster: string): Promise<boolean> {
  const schedule = await loadSchedule(books, cluster);
  return schedule?.woken === true || isLeased(schedule, books.clock.now());
}

/** How a request that `ask` has recorded stands, deliveries included. No result that is older than the request counts. */
export async function follow(books: Books, { id, scope }: Ticket): Promise<Answer> {
  // Read before the records: a pass writes them in the opposite order.
  const left = new Map(
    await pMap(scope, async ([cluster]) => [cluster, await loadRequest(books, cluster, id)] as const, {
      concurrency: 16,
    }),
  );
  const fleet = await loadFleet(books);
  const asked = new Map(scope);
  const targets = scope.flatMap(([cluster, credentials]) =>
    (credentials ?? [...fleet.config.credentials.keys()]).flatMap((credential) =>
      targetsOf(fleet, { cluster, credential }),
    ),
  );
  const clusters = [...new Set([...asked.keys(), ...targets.map(({ cluster }) => cluster)])];
  const status = statusOf(books, fleet, await loadStates(books, clusters), { clusters, withAccess: true });

  const slots = status.slots
    .filter(
      ({ cluster, credential }) =>
        asked.has(cluster) && (asked.get(cluster)?.includes(credential) ?? !credential.startsWith('@')),
    )
    .map((slot) => {
      const request = left.get(slot.cluster);
      const refusal = request?.refused?.[slot.credential];
      if (refusal !== undefined) return { ...slot, state: 'failing' as const, reason: refusal };
      const open = request && (request.credentials?.includes(slot.credential) ?? true);
      const waiting =
        open && (!request.tried || slot.state === 'ready' || (slot.state === 'paused' && request.revokeNow));
      return waiting ? { ...slot, state: 'pending' as const, reason: 'waiting for a pass' } : slot;
    });
  const filling = new Set(
    slots.filter(({ generation }) => generation).map((slot) => slotId(slot.cluster, slot.credential)),
  );
  const deliveries = status.deliveries.filter(
    ({ state, cluster, credential, sourceCluster }) =>
      state !== 'removing' &&
      (credential && sourceCluster ? filling.has(slotId(sourceCluster, credential)) : asked.get(cluster) === null),
  );
  const unreached = status.clusters
    .filter(({ name, state }) => left.get(name)?.tried && (state === 'failing' || state === 'offline'))
    .map(({ name, reason = '' }) => ({ cluster: name, reason }));

  const troubled = new Set(
    deliveries.filter(({ state, cluster }) => state === 'failing' && !asked.has(cluster)).map(({ cluster }) => cluster),
  );
  const retrying = await pMap(troubled, (cluster) => isAwaitingPass(books, cluster), { concurrency: 16 });
  const states: State[] = [...slots, ...deliveries].map(({ state }) => state);
  const untried = [...left.values()].some((request) => request && !request.tried);
  // A slot in a cluster that may be offline has still not done what was asked.
  const failing = states.includes('failing') || unreached.length > 0 || slots.some(({ state }) => state === 'offline');
  const state =
    untried || states.includes('pending') || retrying.includes(true) ? 'pending' : failing ? 'failing' : 'done';
  return { state, slots, deliveries, unreached };
}
