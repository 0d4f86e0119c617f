import { excessAt } from '../../core/cleanup/excess.ts';
import { Holds } from '../../core/cleanup/holds.ts';
import { allLeftovers, decideRemoval, type Leftover } from '../../core/cleanup/sweep.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import { isAlias } from '../../core/members/states.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { mintedValues, mintsIrrevocably } from '../../core/requests/owed.ts';
import { livesUntilExpiry } from '../../core/slots/revoke-generation.ts';
import type { DeliveryRecord, SlotRecord } from '../../core/store/records.ts';
import type { ClusterState } from '../../core/store/state.ts';
import type { Wanted } from '../../core/wanted/expand.ts';
import { partsOfLinkKey } from '../../core/wanted/links.ts';
import { mirrorClaims, withDeclaration } from '../../core/wanted/slots.ts';
import { allowedPartOf, exceedsLimits, staysBehind, teamOfSlot } from '../../core/wanted/withdrawn.ts';
import { refText } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL, nameBehind } from '../../model/names.ts';
import type { Origin, SlotDeclaration } from '../../model/slot.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { deliveryKindOf, sourceOf } from '../../ports/integration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { canRevoke, isMinter } from '../../ports/source.ts';
import { removalOf, type Removal } from '../sweep/sweep.ts';
import type { ObjectChange } from './result.ts';

// What sweeps would remove under a configuration, worked out from the records.

export type States = ReadonlyMap<string, ClusterState>;

export interface PendingRemoval {
  /** `support`: the bindings and account of a slot's former declaration. `excess`: those beyond its team's limits. */
  kind: Removal['kind'] | 'support' | 'excess';
  name: string;
  cluster: string;
  /** The earliest time at which a sweep may remove it. */
  after: number;
  hold?: Leftover['hold'];
  /** What only the records can tell: mirrors, tokens and adopted objects. */
  recorded: ObjectChange[];
  /** A delivery's object as the records have it, and the code that removes it. */
  delivery?: { object: ObjectChange; remove: (context: ClusterContext) => Promise<unknown> };
  /** Deletes the accounts and bindings that go with it, and names each as `KIND NAME`. */
  release?: (context: ClusterContext) => Promise<string[]>;
  /** Where only the cluster can tell all: does it there, and gives what takes the place of `recorded`. */
  exactly?: (pass: PassReader, context: ClusterContext) => Promise<ObjectChange[]>;
}

interface Scene {
  deps: StoreDeps;
  inventory: Inventory;
  states: States;
  /** By cluster: the credentials that are wanted there. */
  wanted: Map<string, SlotDeclaration[]>;
  wantedIn: (cluster: string) => Wanted;
}

/** Notes in the states, and not in the table, what the next pass would: a new mirror name, or a new source. */
function anticipate(deps: StoreDeps, inventory: Inventory, states: States): Scene {
  const wanted = new Map<string, SlotDeclaration[]>();
  const holds = new Holds(deps, inventory, states);
  const wantedIn = (cluster: string): Wanted => holds.wantedIn(cluster);
  for (const [cluster, state] of states) {
    const slots = [...wantedIn(cluster).slots.values()];
    wanted.set(
      cluster,
      slots.map(({ declaration }) => declaration),
    );
    for (const slot of slots) {
      const record = state.slots.get(slot.credential);
      if (record && record.declared !== slot.declared)
        state.slots.set(slot.credential, withDeclaration(record, slot, deps.clock.now()));
    }
  }
  return { deps, inventory, states, wanted, wantedIn };
}

function releaseOf(
  { deps, inventory, states, wanted }: Scene,
  cluster: string,
  credential: string,
  origins: readonly Origin[],
  staying: readonly Origin[] = [],
): PendingRemoval['release'] {
  return async (context) => {
    const needed = [...wanted].flatMap(([name, declarations]) =>
      name === cluster || isAlias(inventory, states, cluster, name) ? declarations : [],
    );
    needed.push(...staying.map((source) => ({ name: credential, source })));
    const deleted: string[] = [];
    for (const { kind, spec } of origins) {
      const source = sourceOf(deps.kinds, kind);
      if (!isMinter(source) || !source.support) continue;
      const kept = needed
        .filter((other) => other.source.kind === kind)
        .map((other) => ({ credential: other.name, spec: source.schema.parse(other.source.spec) }));
      deleted.push(...(await source.support.release(context, { credential, spec: source.schema.parse(spec) }, kept)));
    }
    return [...new Set(deleted)];
  };
}

function allowedParts({ deps, inventory }: Scene, record: SlotRecord, origins: readonly Origin[]): Origin[] {
  const team = teamOfSlot(inventory.config.settings, record);
  return origins.flatMap((origin) => allowedPartOf(deps.kinds, team, origin) ?? []);
}

/** What the next pass takes from teams, with no wait. */
function excesses(scene: Scene): PendingRemoval[] {
  const { deps, inventory, states } = scene;
  return [...states].flatMap(([cluster, { slots }]) =>
    slots.entries().flatMap(([name, record]): PendingRemoval[] => {
      const team = teamOfSlot(inventory.config.settings, record);
      const beyond = record.origins.filter((origin) => exceedsLimits(deps.kinds, team, origin));
      if (!team) return [];
      const release = releaseOf(scene, cluster, name, beyond, allowedParts(scene, record, beyond));
      const lost = beyond.some(
        (origin) => !allowedPartOf(deps.kinds, team, origin) && canRevoke(sourceOf(deps.kinds, origin.kind)),
      );
      const recorded = lost
        ? [{ action: 'revoke', kind: 'Token', name: '*', detail: 'each one for an account that it has lost' }]
        : [];
      const exactly: PendingRemoval['exactly'] = async (pass, context) => {
        const revoked = new Set<string>();
        for (const origin of record.origins) {
          const { allowed, toRelease, marks } = await excessAt(pass, name, team, origin, {
            confirmed: false,
            rollingOut: false,
          });
          for (const { generation } of await marks()) revoked.add(generation);
          if (toRelease) await releaseOf(scene, cluster, name, [origin], allowed ? [allowed] : [])?.(context);
        }
        return [...revoked].map((generation) => ({ action: 'revoke', kind: 'Token', name: generation }));
      };
      return [{ kind: 'excess', name, cluster, after: deps.clock.now(), recorded, release, exactly }];
    }),
  );
}

function mirrorChange({ deps, inventory }: Scene, name: string): ObjectChange {
  const [heir] = mirrorClaims(deps, inventory).get(name) ?? [];
  return heir
    ? { action: 'keep', kind: 'Mirror', name, detail: `it passes to ${heir.credential}` }
    : { action: 'delete', kind: 'Mirror', name };
}

function slotParts(scene: Scene, { cluster, key }: Leftover, record: SlotRecord): Partial<PendingRemoval> {
  const { kinds, clock } = scene.deps;
  const tokens = mintedValues(kinds, record, clock.now()).map((value) => ({
    ...(mintsIrrevocably(kinds, record) ? { action: 'keep', detail: livesUntilExpiry(value) } : { action: 'revoke' }),
    kind: 'Token',
    name: value.generation,
  }));
  // A former cluster's mirrors are its name's.
  const mirrors =
    nameBehind(cluster) !== undefined
      ? []
      : [...(record.current ? [record.mirror] : []), ...(record.retired ?? []).map(({ name }) => name)];
  return {
    recorded: [...mirrors.map((name) => mirrorChange(scene, name)), ...tokens],
    release: releaseOf(scene, cluster, key, allowedParts(scene, record, record.origins)),
  };
}

function deliveryParts(
  { deps, inventory, states, wantedIn }: Scene,
  { cluster, key }: Leftover,
  record: DeliveryRecord,
): Partial<PendingRemoval> {
  // A key with a "?" never had a place of its own.
  if (key.includes('?')) return {};
  const { section, place, id, memo } = record;
  const object = { kind: `${section.charAt(0).toUpperCase()}${section.slice(1, -1)}`, name: id ?? refText(place) };
  const heir = [...states.keys()].find(
    (name) => isAlias(inventory, states, cluster, name) && wantedIn(name).deliveries.has(key),
  );
  if (heir !== undefined)
    return { recorded: [{ action: 'keep', ...object, detail: `it passes to the cluster ${heir}` }] };
  if (record.occupied) return { recorded: [{ action: 'keep', ...object, detail: "it is someone else's" }] };
  const state = states.get(cluster);
  const keep = state !== undefined && staysBehind(deps, inventory, cluster, wantedIn(cluster), state, record);
  return {
    delivery: {
      // A write whose reply was lost leaves no trace in the record.
      object: {
        action: keep ? 'keep' : 'delete',
        ...object,
        detail: (id ?? record.holds) ? undefined : 'if tokenwheel wrote it',
      },
      remove: (context) => deliveryKindOf(deps.kinds, section).remove(context, { ...place, keep }, memo),
    },
  };
}

function linkParts({ deps, states }: Scene, { cluster, key }: Leftover): Partial<PendingRemoval> {
  const { delivery, name } = partsOfLinkKey(key);
  const record = states.get(cluster)?.deliveries.get(delivery);
  const links = record && deliveryKindOf(deps.kinds, record.section).links;
  if (!links) return {};
  const detail = `${record.place.name} leaves its ${links.field}`;
  return {
    recorded: [{ action: 'update', kind: links.resource.kind, name: refText({ ...record.place, name }), detail }],
  };
}

function partsOf(scene: Scene, leftover: Leftover): Partial<PendingRemoval> {
  const { cluster, list, key } = leftover;
  const state = scene.states.get(cluster);
  if (list === 'links') return linkParts(scene, leftover);
  if (list === 'mirrors') return { recorded: [mirrorChange(scene, key)] };
  const slot = list === 'credentials' && state?.slots.get(key);
  if (slot) return slotParts(scene, leftover, slot);
  const delivery = list === 'deliveries' && state?.deliveries.get(key);
  if (delivery) return deliveryParts(scene, leftover, delivery);
  const found = state?.found.get(key);
  return found ? { recorded: [{ action: 'delete', kind: found.kind, name: refText(found) }] } : {};
}

function formerSupport(scene: Scene, leftovers: readonly Leftover[]): PendingRemoval[] {
  const { removeAfter, settle } = scene.inventory.config.settings;
  const unwanted = new Set(
    leftovers.filter(({ list }) => list === 'credentials').map(({ cluster, key }) => `${cluster} ${key}`),
  );
  const hold = {
    until: 'replaced',
    reason: 'they stay until the slot is ready with the new configuration, and its earlier tokens are gone',
  } as const;
  return [...scene.states].flatMap(([cluster, { slots }]) =>
    slots.entries().flatMap(([name, record]): PendingRemoval[] => {
      const former = record.origins.slice(1);
      if (former.length === 0 || record.removal || unwanted.has(`${cluster} ${name}`)) return [];
      const after = Math.min(...former.map(({ supersededAt = 0 }) => supersededAt)) + Math.max(removeAfter, settle);
      return [
        {
          kind: 'support',
          name,
          cluster,
          after,
          hold,
          recorded: [],
          release: releaseOf(scene, cluster, name, allowedParts(scene, record, former)),
        },
      ];
    }),
  );
}

/** The states are changed in memory, and must not be committed afterwards. */
export function pendingRemovals(deps: StoreDeps, inventory: Inventory, states: States): PendingRemoval[] {
  const scene = anticipate(deps, inventory, states);
  const { settings } = inventory.config;
  const now = deps.clock.now();
  // An earlier login of our own goes whatever the configuration says.
  const leftovers = allLeftovers(deps, inventory, states).filter(
    ({ list, cluster, key }) =>
      list !== 'mirrors' ||
      !states
        .get(cluster)
        ?.slots.get(ACCESS_CREDENTIAL)
        ?.retired?.some(({ name }) => name === key),
  );
  const ripe = leftovers.map((leftover) => ({ ...leftover, since: now - settings.removeAfter }));
  const { held } = decideRemoval(ripe, settings, now, false);
  const braked = new Set(held.filter(({ hold }) => !hold));
  const brake = {
    until: 'confirmed',
    reason: `more than maxRemovals (${settings.maxRemovals}) would be removed`,
  } as const;
  return [
    ...excesses(scene),
    ...ripe.flatMap((leftover, index) =>
      leftover.unsure
        ? []
        : {
            ...removalOf(leftover),
            after: Math.max(now, (leftovers[index]?.since ?? now) + settings.removeAfter),
            hold: braked.has(leftover) ? brake : leftover.hold,
            recorded: [],
            ...partsOf(scene, leftover),
          },
    ),
    ...formerSupport(scene, leftovers),
  ];
}
