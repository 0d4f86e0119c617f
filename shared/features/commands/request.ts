import * as z from 'zod';
import { Inventory, lastInventory, loadInventory } from '../../core/members/inventory.ts';
import { AWAITING_REFUSAL } from '../../core/slots/revoke-generation.ts';
import { namingSlot } from '../../core/status/advice.ts';
import { statusOf } from '../../core/status/fleet.ts';
import type { Request, SlotKey } from '../../core/store/records.ts';
import { loadShares, submitRequests } from '../../core/store/requests.ts';
import { isLeased, loadSchedules } from '../../core/store/schedule.ts';
import { targetsOf } from '../../core/wanted/deliveries.ts';
import { AWS_CLUSTER, slotId } from '../../model/names.ts';
import type { DeliveryStatus, SlotStatus } from '../../model/status.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { statesOf } from './request-records.ts';

/** All that is needed to follow a request: its id, and by cluster the slots that it is for (null: all of them). */
export const ticketSchema = z.object({
  id: z.string(),
  scope: z.array(z.tuple([z.string(), z.array(z.string()).nullable()])),
});
export type Ticket = z.infer<typeof ticketSchema>;

export interface SlotOutcome extends SlotKey {
  outcome: 'done' | 'refused' | 'owed';
  /** Why it was refused, or what it is waiting for. */
  reason?: string | undefined;
}

export interface Answer {
  state: 'pending' | 'done' | 'failing';
  /** As the passes recorded them. */
  outcomes: SlotOutcome[];
  slots: SlotStatus[];
  deliveries: DeliveryStatus[];
  /** Clusters that it could not be done in yet, and why. It is finished when they return. */
  unreached: { cluster: string; reason: string }[];
  /** From a `resume` that names no credential: the revoked slots, which it leaves alone. */
  stillRevoked?: SlotKey[] | undefined;
}

export type RequestSpec = Omit<Request, 'id' | 'at' | 'credentials' | 'tried' | 'refused' | 'owed'>;

/** Records a request in each of its clusters and wakes them. Their passes do the work. */
export async function submitRequest(deps: StoreDeps, { id, scope }: Ticket, spec: RequestSpec): Promise<void> {
  const at = deps.clock.now();
  const shares = scope.map(([cluster, credentials]): [string, Request] => [
    cluster,
    { id, at, ...spec, credentials: credentials ?? undefined },
  ]);
  await submitRequests(deps, new Map(shares));
}

/** `stuck`: waiting a little longer will not help. */
type Verdict = Pick<SlotOutcome, 'outcome' | 'reason'> & { stuck?: boolean };

const LOST: Verdict = { outcome: 'owed', reason: 'the table no longer has the request. Ask again.', stuck: true };

function entryOf(map: Readonly<Record<string, string>> = {}, key: string): string | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

/** The outcome is the request's own. The slot's state only explains one that is owed. */
function verdictOf(
  request: Request,
  credential: string,
  open: boolean,
  slot: Pick<SlotStatus, 'state' | 'reason'> | undefined,
): Verdict {
  const [refusal, obstacle] = [entryOf(request.refused, credential), entryOf(request.owed, credential)];
  if (refusal !== undefined) return { outcome: 'refused', reason: refusal, stuck: true };
  if (obstacle) return { outcome: 'owed', reason: obstacle, stuck: true };
  if (!open && obstacle === undefined) return { outcome: 'done' };
  if (!request.tried) return { outcome: 'owed', reason: 'waiting for the next reconcile' };
  const stuck = slot?.state === 'failing' || slot?.state === 'offline';
  const stated = stuck || slot?.state === 'pending' ? slot.reason : undefined;
  return { outcome: 'owed', reason: stated ?? (open ? 'waiting for the next reconcile' : AWAITING_REFUSAL), stuck };
}

/**
 * How a request that `ask` has recorded stands, deliveries included. `mayBeOld`: its record may have been discarded,
 * which happens only once it is finished.
 */
export async function requestOutcome(
  deps: StoreDeps,
  { id, scope }: Ticket,
  { mayBeOld = false } = {},
): Promise<Answer> {
  const asked = new Map(scope);
  const concernedIn = (fleet: Inventory): string[] => {
    const targets = scope.flatMap(([cluster, credentials]) =>
      (credentials ?? [...fleet.config.credentials.keys()]).flatMap((credential) =>
        targetsOf(fleet, { cluster, credential }),
      ),
    );
    return [...new Set([...asked.keys(), ...targets.map(({ cluster }) => cluster)])];
  };
  const last = lastInventory(deps);
  // Read before the records: a pass writes them in the opposite order.
  const [shares, inventory, guessed] = await Promise.all([
    loadShares(deps, id, [...asked.keys()]),
    loadInventory(deps),
    last && loadSchedules(deps, concernedIn(last)),
  ]);
  const clusters = concernedIn(inventory);
  const schedules = (inventory === last ? guessed : undefined) ?? (await loadSchedules(deps, clusters));
  const records = { schedules, states: await statesOf(deps, inventory, asked, clusters) };
  const status = statusOf(deps, inventory, records, { clusters, everything: true });
  const bySlot = new Map(status.slots.map((slot) => [slotId(slot.cluster, slot.credential), slot]));
  const away = new Map(
    status.clusters.flatMap(({ name, state, reason = '' }) => {
      const out = state === 'failing' || state === 'offline' || records.states.get(name)?.record?.failure;
      return out ? [[name, reason] as const] : [];
    }),
  );
  if (status.aws) away.set(AWS_CLUSTER, status.aws.reason);

  const verdicts = scope.flatMap(([cluster, credentials]) => {
    const request = shares.get(cluster);
    const open = request?.credentials && new Set(request.credentials);
    const all = (): string[] =>
      status.slots.flatMap((slot) =>
        slot.cluster === cluster && !slot.credential.startsWith('@') ? slot.credential : [],
      );
    return (credentials ?? all()).map((credential) => {
      const slot = bySlot.get(slotId(cluster, credential));
      const standing = away.has(cluster) ? { state: 'failing' as const, reason: away.get(cluster) } : slot;
      const unrecorded: Verdict = mayBeOld ? { outcome: 'done' } : LOST;
      const verdict = request ? verdictOf(request, credential, open?.has(credential) ?? true, standing) : unrecorded;
      const reason = verdict.reason && namingSlot(verdict.reason, { cluster, credential });
      return { cluster, credential, slot, ...verdict, reason };
    });
  });
  const slots = verdicts.flatMap(({ slot, outcome, reason, stuck }): SlotStatus[] => {
    if (!slot || outcome === 'done' || (stuck && slot.state === 'offline')) return slot ? [slot] : [];
    return [{ ...slot, state: stuck ? 'failing' : 'pending', reason }];
  });
  const valued = (key: SlotKey): boolean =>
    records.states.get(key.cluster)?.slots.get(key.credential)?.current !== undefined;
  const filling = new Set(slots.filter(valued).map((slot) => slotId(slot.cluster, slot.credential)));
  const deliveries = status.deliveries.filter(
    ({ state, cluster, credential, sourceCluster }) =>
      state !== 'removing' &&
      (credential && sourceCluster ? filling.has(slotId(sourceCluster, credential)) : asked.get(cluster) === null),
  );
  const unreached = [...away].flatMap(([cluster, reason]) => {
    const request = shares.get(cluster);
    return request?.tried && (request.credentials?.length !== 0 || request.owed) ? [{ cluster, reason }] : [];
  });

  const isRetrying = ({ state, cluster, credential = '', sourceCluster = '', generation }: DeliveryStatus): boolean => {
    const schedule = records.schedules.get(cluster);
    const outdated = !asked.has(cluster) || generation !== bySlot.get(slotId(sourceCluster, credential))?.generation;
    return state === 'failing' && outdated && (schedule?.woken === true || isLeased(schedule, deps.clock.now()));
  };
  // To pause or revoke is to leave things not working. Any other request is done only once they do work.
  const halts = [...shares.values()].some((request) => request?.action === 'pause' || request?.action === 'revoke');
  const results = halts ? [] : [...slots, ...deliveries];
  const pending =
    [...shares.values()].some((request) => request && !request.tried) ||
    verdicts.some(({ outcome, stuck }) => outcome === 'owed' && !stuck) ||
    results.some(({ state }) => state === 'pending') ||
    (!halts && deliveries.some(isRetrying));
  const failing =
    unreached.length > 0 ||
    verdicts.some(({ stuck }) => stuck) ||
    results.some(({ state }) => state === 'failing') ||
    (!halts && slots.some(({ state }) => state === 'offline'));
  const outcomes = verdicts.map(({ cluster, credential, outcome, reason }) => ({
    cluster,
    credential,
    outcome,
    reason,
  }));
  // Safeguard: an answer follows the recorded outcome.
  return { state: pending ? 'pending' : failing ? 'failing' : 'done', outcomes, slots, deliveries, unreached };
}
