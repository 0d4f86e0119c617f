import { isSameJson } from '../../lib/hash.ts';
import { defaultMirrorName } from '../../model/names.ts';
import type { Matcher } from '../../model/selector.ts';
import type { Settings, Team } from '../../model/settings.ts';
import type { Origin } from '../../model/slot.ts';
import { hasNamespace, mayDeliver, teamFor } from '../../model/teams.ts';
import { sourceOf, type Kinds } from '../../ports/integration.ts';
import type { Inventory } from '../members/inventory.ts';
import type { DeliveryRecord, SlotKey, SlotRecord } from '../store/records.ts';
import type { ReadonlyState } from '../store/state.ts';
import { selectorsOf } from './doubts.ts';
import type { Wanted } from './expand.ts';
import type { Context } from './slots.ts';
import { sourcesOnRecord } from './sources.ts';

// What is unwanted because a right was taken away, and not because an entry was edited. All pure.

/** The team whose limits hold for what a slot has. */
export function teamOfSlot({ teams }: Settings, record: SlotRecord): Team | undefined {
  return teams.find(({ name }) => name === record.team);
}

/** As much of a slot's source as its team's limits allow now. Undefined: none of it. */
export function allowedPartOf(kinds: Kinds, team: Team | undefined, { kind, spec }: Origin): Origin | undefined {
  if (!team) return { kind, spec };
  const source = sourceOf(kinds, kind);
  const allowed = team.sources.includes(kind) ? source.within?.(source.schema.parse(spec), team) : undefined;
  return allowed === undefined ? undefined : { kind, spec: allowed };
}

export function exceedsLimits(kinds: Kinds, team: Team | undefined, { kind, spec }: Origin): boolean {
  return team !== undefined && !isSameJson(allowedPartOf(kinds, team, { kind, spec }), { kind, spec });
}

function hasLostCluster(inventory: Inventory, team: Team, cluster: string): boolean {
  const member = inventory.clusters.get(cluster);
  return member !== undefined && !team.clusters(member);
}

export function isMirrorBeyondLimits(
  { deployment }: Context,
  team: Team | undefined,
  credential: string,
  mirror: string,
): boolean {
  const prefixes = [defaultMirrorName(deployment.name, credential, ''), team?.secretPrefix ?? []].flat();
  return team !== undefined && !prefixes.some((prefix) => mirror.startsWith(prefix));
}

export function isSlotBeyondLimits(
  context: Context,
  inventory: Inventory,
  { cluster, credential }: SlotKey,
  record: SlotRecord,
): boolean {
  const team = teamOfSlot(inventory.config.settings, record);
  if (!team) return false;
  return (
    hasLostCluster(inventory, team, cluster) ||
    isMirrorBeyondLimits(context, team, credential, record.mirror) ||
    record.origins.some((origin) => !allowedPartOf(context.kinds, team, origin))
  );
}

/** Whether a team's delivery was filled from a credential that is no longer lent to it. */
export function hasLostCredential(settings: Settings, { name, place, from, formerly = [] }: DeliveryRecord): boolean {
  const team = place.team === undefined ? undefined : teamFor(settings, name);
  return team !== undefined && [from, ...formerly].some((slot) => slot && !mayDeliver(team, slot.credential));
}

export function isDeliveryBeyondLimits(inventory: Inventory, cluster: string, record: DeliveryRecord): boolean {
  const { settings } = inventory.config;
  const team = record.place.team === undefined ? undefined : teamFor(settings, record.name);
  if (!team) return false;
  const isFromLostCluster =
    record.from !== undefined &&
    teamFor(settings, record.from.credential) === team &&
    hasLostCluster(inventory, team, record.from.cluster);
  return (
    hasLostCluster(inventory, team, cluster) ||
    isFromLostCluster ||
    !hasNamespace(team, record.place.namespace) ||
    hasLostCredential(settings, record)
  );
}

function isPassedOver(inventory: Inventory, cluster: string, picks: Matcher | undefined): boolean {
  const member = inventory.clusters.get(cluster);
  return member !== undefined && !member.leaving && picks?.(member) === false;
}

/** If the selectors are as they were when they last chose it, only labels can have changed their answer. */
export function isSlotLostByLabels(
  inventory: Inventory,
  { cluster, credential }: SlotKey,
  { selectedBy, relabelled }: SlotRecord,
): boolean {
  return (
    (relabelled !== undefined || selectedBy === selectorsOf(inventory, 'credentials', credential)) &&
    isPassedOver(inventory, cluster, inventory.config.credentials.get(credential)?.picks)
  );
}

/** The cluster whose change of labels has left this delivery unwanted, if one has. */
export function relabelledFor(
  inventory: Inventory,
  cluster: string,
  { section, name, from, selectedBy, relabelled }: DeliveryRecord,
): string | undefined {
  if (relabelled === undefined && (selectedBy === undefined || selectedBy !== selectorsOf(inventory, section, name)))
    return undefined;
  const { deliveries, credentials } = inventory.config;
  const declaration = deliveries.find((one) => one.section === section && one.name === name);
  if ([declaration?.picks, declaration?.limits?.clusters].some((picks) => isPassedOver(inventory, cluster, picks)))
    return cluster;
  return from && isPassedOver(inventory, from.cluster, credentials.get(from.credential)?.picks)
    ? from.cluster
    : undefined;
}

/** Whether removing a delivery lets go of its objects, and does not delete them. A team cannot keep what it has lost. */
export function staysBehind(
  context: Context,
  inventory: Inventory,
  cluster: string,
  { slots }: Wanted,
  state: ReadonlyState,
  record: DeliveryRecord,
): boolean {
  const { settings } = inventory.config;
  const { removal, place, from } = record;
  if (removal?.keep) return true;
  const wasLentToFormerTeam =
    place.team !== undefined &&
    !teamFor(settings, record.name) &&
    from?.credential.startsWith(`${place.team}-`) === false;
  if (wasLentToFormerTeam || isDeliveryBeyondLimits(inventory, cluster, record)) return false;
  return place.keep || sourcesOnRecord(context, settings, slots, state).readerOf(record) !== undefined;
}
