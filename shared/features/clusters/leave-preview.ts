import type { Inventory } from '../../core/members/inventory.ts';
import { uidOf } from '../../core/members/states.ts';
import { mintedValues, mintsIrrevocably } from '../../core/requests/owed.ts';
import { holderOf } from '../../core/slots/mirror.ts';
import { livesUntilExpiry } from '../../core/slots/revoke-generation.ts';
import type { DeliveryRecord, SlotRecord } from '../../core/store/records.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { keepsLogin, type Cluster } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { refText } from '../../model/kube.ts';
import { MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, accessAccount, nameBehind } from '../../model/names.ts';
import { sourceOf } from '../../ports/integration.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import { isMinter } from '../../ports/source.ts';

/** One thing that leaving does. */
export interface LeaveStep {
  action: 'revoke' | 'delete' | 'keep' | 'release';
  kind: 'credential' | 'mirror' | 'delivery' | 'adopted' | 'access' | 'registration';
  cluster: string;
  name: string;
  detail?: string | undefined;
}

export type States = ReadonlyMap<string, ReadonlyState>;

export function slotsIn(states: States, cluster: string): [string, SlotRecord][] {
  return (states.get(cluster)?.slots.entries() ?? []).filter(([credential]) => credential !== ACCESS_CREDENTIAL);
}

/** These clusters, and those that their names once led to. */
export function withFormers(inventory: Inventory, states: States, names: readonly string[]): Set<string> {
  const lingering = [...states.keys()].filter((other) => names.includes(nameBehind(other) ?? ''));
  return new Set([...names, ...names.flatMap((name) => inventory.formersOf(name)), ...lingering]);
}

/** The deliveries that go with these clusters: those in them, and those that their slots fill elsewhere. */
export function deliveriesWith(
  states: States,
  leaving: ReadonlySet<string>,
): { cluster: string; key: string; record: DeliveryRecord }[] {
  return [...states].flatMap(([cluster, { deliveries }]) =>
    deliveries
      .entries()
      .filter(([, { from }]) => leaving.has(cluster) || (from && leaving.has(from.cluster)))
      .map(([key, record]) => ({ cluster, key, record })),
  );
}

function slotSteps(deps: StoreDeps, cluster: string, [name, record]: [string, SlotRecord], keep: boolean): LeaveStep[] {
  const values = mintedValues(deps.kinds, record, deps.clock.now());
  const lasting = mintsIrrevocably(deps.kinds, record);
  const live = values.map((value) => (lasting ? `${value.generation}: ${livesUntilExpiry(value)}.` : value.generation));
  const minted = record.origins.some(({ kind }) => isMinter(sourceOf(deps.kinds, kind)));
  const own = [...(record.current ? [record.mirror] : []), ...(record.retired ?? []).map((mirror) => mirror.name)];
  const mirrors = nameBehind(cluster) || record.removal?.stranded ? [] : own;
  const credential: LeaveStep = {
    action: keep || lasting ? 'keep' : 'revoke',
    kind: 'credential',
    cluster,
    name,
    detail: live.join(' ') || undefined,
  };
  return [
    ...(minted ? [credential] : []),
    ...mirrors.map((mirror): LeaveStep => ({
      action: keep ? 'keep' : 'delete',
      kind: 'mirror',
      cluster,
      name: mirror,
    })),
  ];
}

function clusterSteps(
  { deployment }: StoreDeps,
  { name: cluster, managed, origin, access }: Cluster,
  sharer: string | undefined,
): LeaveStep[] {
  const steps: LeaveStep[] = [];
  const about = { kind: 'access', cluster } as const;
  if (managed) {
    const detail = sharer
      ? `${sharer} uses it too. This name's tokens are revoked`
      : 'with its namespace, role and tokens';
    steps.push({ ...about, action: sharer ? 'keep' : 'delete', name: refText(accessAccount(deployment)), detail });
  } else {
    const detail = 'tokenwheel did not make this identity, and it goes on working';
    steps.push({ ...about, action: 'keep', name: keepsLogin(access) ? 'kubeconfig' : 'IAM', detail });
  }
  if (origin === 'registered')
    steps.push({ action: 'delete', kind: 'registration', cluster, name: access.secret ?? '' });
  return steps;
}

/** All that is left to do for these clusters to leave. Pure. */
function stepsOf(
  deps: StoreDeps,
  inventory: Inventory,
  states: States,
  leaving: ReadonlySet<string>,
  keep: boolean,
): LeaveStep[] {
  const deliveries = deliveriesWith(states, leaving)
    .filter(({ record }) => record.place.name !== '' && record.place.namespace !== '*')
    .map(({ cluster, record: { name, id, place, occupied } }): LeaveStep => {
      const action = keep || place.keep || occupied ? 'keep' : 'delete';
      return { action, kind: 'delivery', cluster, name, detail: id ?? refText(place) };
    });
  const sharerOf = (cluster: string): string | undefined =>
    [...inventory.clusters.values()].find(
      ({ name, managed }) =>
        managed && !leaving.has(name) && uidOf(inventory, states, name) === (uidOf(inventory, states, cluster) ?? ''),
    )?.name;
  const own = [...leaving].sort().flatMap((cluster) => {
    const { login } = inventory.seats.get(cluster)?.member ?? {};
    const member = inventory.clusters.get(cluster) ?? (login && inventory.clusterCalled(cluster));
    const adopted = (states.get(cluster)?.found.values() ?? []).filter(({ credential }) => credential);
    return [
      ...slotsIn(states, cluster).flatMap((slot) => slotSteps(deps, cluster, slot, keep)),
      ...adopted.map((found): LeaveStep => ({
        action: 'release',
        kind: 'adopted',
        cluster,
        name: refText(found),
        detail: found.kind,
      })),
      ...(member ? clusterSteps(deps, { ...member, managed: login?.own }, sharerOf(cluster)) : []),
    ];
  });
  return [...deliveries, ...own];
}

/** Removal goes by the records. After a lost table it would find nothing, and call that done. */
async function requireRecords(
  deps: EngineDeps,
  inventory: Inventory,
  states: States,
  leaving: ReadonlySet<string>,
): Promise<void> {
  for (const head of await deps.secrets.list({ tags: { [MARK.owner]: deps.deployment.owner } })) {
    const { cluster = '', credential = '' } = holderOf(head, deps.deployment) ?? {};
    if (!leaving.has(cluster) || inventory.isLeaving(cluster) || credential === ACCESS_CREDENTIAL) continue;
    if (!inventory.clusters.has(cluster) || states.get(cluster)?.record?.cluster) continue;
    if ((await deps.secrets.describe(head.arn))?.deleted !== false) continue;
    throw new InputError(
      `${head.name} is a mirror of ${cluster}, of which the table knows nothing. Run \`tokenwheel apply\` and \`tokenwheel run\` first, so that all that it has is found.`,
    );
  }
}

/** What leaving would do. Reads only. */
export async function preview(
  deps: EngineDeps,
  inventory: Inventory,
  states: States,
  leaving: ReadonlySet<string>,
  keep = false,
): Promise<LeaveStep[]> {
  await requireRecords(deps, inventory, states, leaving);
  return stepsOf(deps, inventory, states, leaving, keep);
}
