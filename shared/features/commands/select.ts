import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { requireRecovered } from '../../core/members/refresh.ts';
import { loadStates } from '../../core/members/states.ts';
import type { SlotKey, SlotRecord } from '../../core/store/records.ts';
import { expand } from '../../core/wanted/expand.ts';
import { hostsOf, type WantedSlot } from '../../core/wanted/slots.ts';
import type { Cluster } from '../../model/cluster.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL, AWS_CLUSTER, nameBehind } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Ticket } from './request.ts';

export interface SlotFilter {
  /** Omitted: every credential. */
  credential?: string | undefined;
  cluster?: string | undefined;
}

export type SelectedSlot = WantedSlot & { record: SlotRecord | undefined };

export function clusterNamed(inventory: Inventory, name: string): Cluster {
  const cluster = inventory.clusters.get(name);
  if (cluster) return cluster;
  requireRecovered(inventory);
  throw new InputError(`there is no cluster "${name}". ${suggest(name, [...inventory.clusters.keys()])}`);
}

/** The wanted slots that a command names, with their records. Naming none is bad input. */
export async function selectSlots(deps: StoreDeps, { credential, cluster }: SlotFilter): Promise<SelectedSlot[]> {
  const inventory = await loadInventory(deps);
  if (credential === ACCESS_CREDENTIAL)
    throw new InputError(
      `that is tokenwheel's own access. Use \`tokenwheel clusters rotate ${cluster ?? 'CLUSTER'}\`.`,
    );
  if (cluster !== undefined && cluster !== AWS_CLUSTER) clusterNamed(inventory, cluster);
  const configured = credential !== undefined && inventory.config.credentials.has(credential);
  const hosts = configured ? hostsOf(inventory, credential).map(({ name }) => name) : inventory.names;
  const names = cluster === undefined ? hosts : [cluster];
  const states = await loadStates(deps, names, inventory);
  const all = names.flatMap((name) =>
    [...expand(deps, inventory, name, states.get(name)?.found.values()).slots.values()]
      .filter((slot) => slot.credential !== ACCESS_CREDENTIAL)
      .map((slot) => ({ ...slot, record: states.get(name)?.slots.get(slot.credential) })),
  );
  const slots = all.filter((slot) => (credential ?? slot.credential) === slot.credential);
  if (slots.length > 0) return slots;
  requireRecovered(inventory);
  if (!inventory.applied) throw new InputError('no configuration has been applied. Run `tokenwheel apply FILE`.');
  if (credential === undefined) throw new InputError('there are no slots there. See `tokenwheel status`.');
  if (
    [...states.values()].some(({ slots: records }) => records.get(credential)?.unwantedSince !== undefined) &&
    !configured
  ) {
    const where = cluster === undefined ? '' : ` --cluster ${cluster}`;
    throw new InputError(
      `"${credential}" is no longer declared, and its values work until the sweep removes it. \`tokenwheel revoke ${credential}${where}\` ends them now.`,
    );
  }
  if (!configured) {
    const known = new Set([...inventory.config.credentials.keys(), ...all.map((slot) => slot.credential)]);
    throw new InputError(`there is no credential "${credential}". ${suggest(credential, [...known])}`);
  }
  if (cluster === undefined)
    throw new InputError(
      `"${credential}" selects no cluster. Check its selector against \`tokenwheel clusters list\`.`,
    );
  throw new InputError(`"${credential}" has no slot in ${cluster}. ${suggest(cluster, hosts)}`);
}

/** A credential's slots that are no longer wanted and not yet removed, in the fleet or out of it. */
export async function selectLingering(
  deps: StoreDeps,
  { credential, cluster }: SlotFilter & { credential: string },
): Promise<(SlotKey & { record: SlotRecord })[]> {
  const [inventory, states] = await Promise.all([loadInventory(deps), loadStates(deps)]);
  return [...states].flatMap(([name, { slots, found }]) => {
    const record = credential === ACCESS_CREDENTIAL ? undefined : slots.get(credential);
    if (!record || (cluster !== undefined && cluster !== name && cluster !== nameBehind(name))) return [];
    return expand(deps, inventory, name, found.values()).slots.has(credential)
      ? []
      : [{ cluster: name, credential, record }];
  });
}

/** The one slot that a command names. `--cluster` may be left out when there is only one. */
export async function selectSlot(deps: StoreDeps, filter: SlotFilter & { credential: string }): Promise<SelectedSlot> {
  const slots = await selectSlots(deps, filter);
  const [slot] = slots;
  if (slot && slots.length === 1) return slot;
  const clusters = slots.map(({ cluster }) => cluster);
  throw new InputError(`"${filter.credential}" is in several clusters, so add --cluster. ${suggest('', clusters)}`);
}

/** Clusters are woken in this order: the one with the value nearest expiry first. */
export function scopeOf(
  slots: readonly { cluster: string; credential: string; record?: SlotRecord | undefined }[],
): Ticket['scope'] {
  const expiry = ({ record }: (typeof slots)[number]): number => record?.current?.expiresAt ?? Number.MAX_SAFE_INTEGER;
  const byCluster = new Map<string, string[]>();
  for (const { cluster, credential } of slots.toSorted((a, b) => expiry(a) - expiry(b))) {
    const credentials = byCluster.get(cluster) ?? [];
    credentials.push(credential);
    byCluster.set(cluster, credentials);
  }
  return [...byCluster];
}
