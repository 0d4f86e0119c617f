import { z } from 'zod';
import { AWS_HOST, type Cluster, type Host } from '../model/cluster.ts';
import { deliveryKindOf, sourceOf, type DeliveryDeclaration, type FinderDeclaration } from '../model/config.ts';
import { parcelVariables, type DeliveryKind, type DeliverySpec, type Parcel, type Place } from '../model/delivery.ts';
import { reasonOf } from '../model/errors.ts';
import { digest } from '../model/hash.ts';
import { inboxSecretName } from '../model/join.ts';
import { refText } from '../model/kube.ts';
import {
  ACCESS_CREDENTIAL,
  AWS_CLUSTER,
  clusterSecretName,
  defaultMirrorName,
  secretNameSchema,
} from '../model/names.ts';
import type { FoundRecord, SlotKey } from '../model/records.ts';
import type { SlotDeclaration } from '../model/slot.ts';
import type { Source } from '../model/source.ts';
import { render } from '../model/template.ts';
import type { Books } from '../model/world.ts';
import type { Fleet } from './fleet.ts';

export interface WantedSlot extends SlotKey {
  declaration: SlotDeclaration;
  source: Source;
  spec: unknown;
  mirror: string;
  /** Changes with anything that could change what the slot should do. */
  declared: string;
  /** Why it cannot be served as it is declared. */
  problem?: string | undefined;
}

export interface WantedDelivery extends Parcel<DeliverySpec> {
  key: string;
  kind: DeliveryKind;
  from?: SlotKey | undefined;
  declared: string;
  problem?: string | undefined;
}

/** All that should exist in one cluster. */
export interface Wanted {
  /** By credential. */
  slots: Map<string, WantedSlot>;
  /** By key. */
  deliveries: Map<string, WantedDelivery>;
  finders: FinderDeclaration[];
}

type Context = Pick<Books, 'deployment' | 'kinds'>;

/** tokenwheel's own access renews at a quarter of what is granted, which leaves time to notice trouble. */
const ACCESS_RENEWAL_SHARE = 0.25;

/** The clusters in which a configured credential has a slot. */
export function hostsOf(fleet: Fleet, credential: string): readonly Host[] {
  const declaration = fleet.config.credentials.get(credential);
  if (!declaration) return [];
  return declaration.picks ? fleet.picked(declaration.picks) : [AWS_HOST];
}

export function mirrorNameOf(context: Context, declaration: SlotDeclaration, host: Host): string {
  const template = declaration.mirror?.name;
  if (template === undefined) return defaultMirrorName(context.deployment.name, declaration.name, host.name);
  return render(template, { credential: declaration.name, cluster: host.name, labels: host.labels });
}

/** A mirror there would register a cluster, or be cleared away as an offer to join. */
function reservation({ deployment }: Context, declaration: SlotDeclaration, mirror: string): string | undefined {
  const prefix = [clusterSecretName, inboxSecretName]
    .map((nameOf) => nameOf(deployment.name, ''))
    .find((start) => mirror.startsWith(start));
  return prefix && declaration.name !== ACCESS_CREDENTIAL
    ? `mirror.name: names under ${prefix} are tokenwheel's own. Choose another.`
    : undefined;
}

function slotOf(context: Context, fleet: Fleet, declaration: SlotDeclaration, host: Host): WantedSlot {
  let mirror = defaultMirrorName(context.deployment.name, declaration.name, host.name);
  let problem: string | undefined;
  try {
    const name = mirrorNameOf(context, declaration, host);
    problem = secretNameSchema.safeParse(name).error?.issues[0]?.message ?? reservation(context, declaration, name);
    if (!problem) mirror = name;
  } catch (error) {
    problem = `mirror.name: ${reasonOf(error)}`;
  }
  const { minInterval, settle } = fleet.config.settings;
  return {
    credential: declaration.name,
    cluster: host.name,
    declaration,
    source: sourceOf(context.kinds, declaration.source.kind),
    spec: declaration.source.spec,
    mirror,
    declared: digest([declaration, mirror, problem, host.publish, minInterval, settle]),
    problem,
  };
}

function accessDeclaration(context: Context, fleet: Fleet, cluster: string): SlotDeclaration {
  return {
    name: ACCESS_CREDENTIAL,
    source: { kind: context.kinds.access.kind, spec: {} },
    ttl: fleet.config.settings.accessTtl,
    renewAt: { share: ACCESS_RENEWAL_SHARE },
    overlap: 0,
    mirror: { name: clusterSecretName(context.deployment.name, cluster), field: 'kubeconfig', import: true },
  };
}

function deliveryOf(
  context: Context,
  { section, name, spec }: Omit<DeliveryDeclaration, 'picks'>,
  host: Host,
  source: Host | undefined,
  fault?: string,
): WantedDelivery {
  const kind = deliveryKindOf(context.kinds, section);
  const from = source && spec.from !== undefined ? { cluster: source.name, credential: spec.from } : undefined;
  const variables = parcelVariables(spec, host, source);
  let place: Place;
  let problem: string | undefined;
  try {
    if (fault !== undefined) throw new Error(fault);
    place = kind.locate(name, spec, variables);
  } catch (error) {
    place = { key: `?${name}/${source?.name ?? ''}`, namespace: '', name: '', keep: true };
    problem = reasonOf(error);
  }
  const declared = digest([name, spec, variables]);
  return { key: `${section}/${place.key}`, kind, name, spec, place, variables, from, declared, problem };
}

const foundSpecSchema = z.looseObject({ from: z.string().optional() }).catch({});

/** A found credential's name is not one that the configuration could hold, so `from` is kept out of the schema's way. */
function foundDeliveryOf(
  context: Context,
  found: NonNullable<FoundRecord['deliveries']>[number],
  host: Host,
): WantedDelivery {
  const { from, ...rest } = foundSpecSchema.parse(found.spec);
  const { data, error } = deliveryKindOf(context.kinds, found.section).schema.safeParse(rest);
  const fault = error?.issues.map(({ path, message }) => `${path.join('.')}: ${message}`)[0];
  return deliveryOf(context, { ...found, spec: { ...data, from } }, host, from === undefined ? undefined : host, fault);
}

function sourcesFor(fleet: Fleet, { spec, picks }: DeliveryDeclaration, host: Cluster): readonly (Host | undefined)[] {
  if (picks && !picks(host)) return [];
  if (spec.from === undefined) return [undefined];
  if (picks) return hostsOf(fleet, spec.from);
  return fleet.config.credentials.get(spec.from)?.picks?.(host) ? [host] : [];
}

/** Writing over the Secret by which we reach a cluster would lock us out of it. */
function sparingLogins(fleet: Fleet, host: string, delivery: WantedDelivery): WantedDelivery {
  const logins = fleet.once(
    sparingLogins,
    () =>
      new Map(
        [...fleet.clusters.values()].flatMap(({ name, access }) =>
          'hub' in access ? [[`${access.hub.cluster} ${refText(access.hub)}`, name] as const] : [],
        ),
      ),
  );
  const cluster = logins.get(`${host} ${refText(delivery.place)}`);
  if (cluster === undefined) return delivery;
  const problem = `${refText(delivery.place)} is how tokenwheel itself reaches ${cluster}. Give it access of its own first, with \`tokenwheel clusters add ${cluster}\`, or deliver under another name.`;
  return { ...delivery, key: `${delivery.key}?`, problem };
}

/** The first to name a place has it. A later one fails under a key of its own, and touches nothing. */
function addDelivery(wanted: Wanted, delivery: WantedDelivery): void {
  const holder = wanted.deliveries.get(delivery.key);
  if (!holder) return void wanted.deliveries.set(delivery.key, delivery);
  const { namespace, name } = delivery.place;
  const key = `${delivery.key}?${delivery.name}/${delivery.from?.cluster ?? ''}`;
  const problem = `${namespace}/${name} is already named by "${holder.name}". Give each its own name, with {{sourceCluster}} for example.`;
  wanted.deliveries.set(key, { ...delivery, key, problem });
}

/** What the configuration, and what finders last found there, want in one cluster. Pure. */
export function expand(context: Context, fleet: Fleet, name: string, found: readonly FoundRecord[] = []): Wanted {
  const wanted: Wanted = { slots: new Map(), deliveries: new Map(), finders: [] };
  const cluster = fleet.clusters.get(name);
  const host = name === AWS_CLUSTER ? AWS_HOST : cluster;
  if (!host) return wanted;
  const addSlot = (declaration: SlotDeclaration): void => {
    if (!wanted.slots.has(declaration.name))
      wanted.slots.set(declaration.name, slotOf(context, fleet, declaration, host));
  };

  if (cluster?.managed) addSlot(accessDeclaration(context, fleet, name));
  if (fleet.isLeaving(name)) return wanted;
  for (const declaration of fleet.config.credentials.values()) {
    if (cluster ? declaration.picks?.(cluster) : !declaration.picks) addSlot(declaration);
  }
  for (const declaration of fleet.config.deliveries) {
    for (const source of cluster ? sourcesFor(fleet, declaration, cluster) : []) {
      addDelivery(wanted, sparingLogins(fleet, name, deliveryOf(context, declaration, host, source)));
    }
  }

  wanted.finders = fleet.config.finders.filter(
    ({ finder, picks }) => picks(host) && (finder.section === 'adopt' || cluster?.origin !== 'discovered'),
  );
  const active = new Set(wanted.finders.map(({ id }) => id));
  for (const object of found.filter(({ finder, deleting }) => active.has(finder) && !deleting)) {
    if (object.credential) addSlot(object.credential);
    for (const delivery of object.deliveries ?? []) addDelivery(wanted, foundDeliveryOf(context, delivery, host));
  }
  return wanted;
}

/** The configured deliveries that a slot fills, wherever they land. */
export function targetsOf(fleet: Fleet, slot: SlotKey): { name: string; cluster: string }[] {
  return fleet.config.deliveries
    .filter(({ spec }) => spec.from === slot.credential)
    .flatMap(({ name, picks }) =>
      (picks ? fleet.picked(picks) : [{ name: slot.cluster }]).map((target) => ({ name, cluster: target.name })),
    );
}

/** The configured slots that name each renamed mirror. A name under the default scheme has just one claimant. */
export function mirrorClaims(context: Context, fleet: Fleet): ReadonlyMap<string, SlotKey[]> {
  return fleet.once(mirrorClaims, () => {
    const claims = new Map<string, SlotKey[]>();
    for (const declaration of fleet.config.credentials.values()) {
      for (const host of declaration.mirror?.name === undefined ? [] : hostsOf(fleet, declaration.name)) {
        const { mirror, credential, cluster } = slotOf(context, fleet, declaration, host);
        claims.set(mirror, [...(claims.get(mirror) ?? []), { credential, cluster }]);
      }
    }
    return claims;
  });
}

/** Whether the configuration gives this slot a mirror of this name. */
export function namesMirror(context: Context, fleet: Fleet, slot: SlotKey, mirror: string): boolean {
  const declaration = fleet.config.credentials.get(slot.credential);
  const host = hostsOf(fleet, slot.credential).find(({ name }) => name === slot.cluster);
  return declaration !== undefined && host !== undefined && slotOf(context, fleet, declaration, host).mirror === mirror;
}
