// The rights of `rights: minimal` in one cluster. They follow from the administrators' entries and the teams' limits, so
// no change by a team, and no new cluster behind a hub, needs more. All pure.
import { groupBy } from '../../lib/group.ts';
import { isSameJson } from '../../lib/hash.ts';
import { type Holder, homeNamespace } from '../../model/access.ts';
import type { Cluster } from '../../model/cluster.ts';
import { parcelVariables } from '../../model/delivery.ts';
import { unlessInvalid } from '../../model/errors.ts';
import { CLUSTER_ROLE, NAMESPACE, permission, type Permission, READ_VERBS, SECRET } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL, TRIAL_PREFIX } from '../../model/names.ts';
import { isGlob, type Right, rightsOf } from '../../model/rights.ts';
import type { Origin } from '../../model/slot.ts';
import { teamFor } from '../../model/teams.ts';
import { placeholdersOf, type Variables } from '../../model/template.ts';
import type { DeliveryDeclaration } from '../../ports/config.ts';
import { deliveryKindOf, sourceOf } from '../../ports/integration.ts';
import type { Inventory } from '../members/inventory.ts';
import type { ReadonlyState } from '../store/state.ts';
import { expand, type Wanted } from './expand.ts';
import { fanOutOf } from './fan-out.ts';
import { droppedLinks } from './links.ts';
import type { Context } from './slots.ts';

/** A template may have rendered to something that no namespace can be called. */
const PLACE = /^[a-z\d*-]+$/;

export function sourcePermissions({ kinds, deployment }: Context, { kind, spec }: Origin, ttl?: number): Permission[] {
  const source = sourceOf(kinds, kind);
  return source.permissions(source.schema.parse(spec), deployment, ttl);
}

/** Undefined if the entry lands nothing here. What depends on another cluster, or on a namespace, is `*`. */
function variablesFor(
  { config }: Inventory,
  { spec, picks }: DeliveryDeclaration,
  host: Cluster,
): Variables | undefined {
  const isLocal = !picks && spec.from !== undefined;
  if ((isLocal ? config.credentials.get(spec.from ?? '')?.picks?.(host) : (picks?.(host) ?? true)) !== true)
    return undefined;
  const keys = placeholdersOf(JSON.stringify(spec)).map((name) => name.replace(/^sourceLabels\./, ''));
  const anywhere = { name: '*', labels: Object.fromEntries(keys.map((key) => [key, '*'])) };
  const source = spec.from === undefined ? undefined : isLocal ? host : anywhere;
  return { ...parcelVariables(spec, host, source), namespace: '*' };
}

/** The Secrets here by which configured clusters are reached. */
export function heldLoginPermissions({ config }: Inventory, name: string): Permission[] {
  return config.clusters.flatMap(({ access: { hub } }) =>
    hub?.cluster === name ? permission(SECRET, ['get'], { namespace: hub.namespace, resourceNames: [hub.name] }) : [],
  );
}

function declaredIn(context: Context, inventory: Inventory, cluster: Cluster): Permission[] {
  const { kinds } = context;
  const { credentials, deliveries, finders, settings } = inventory.config;
  const declared = [
    ...[...credentials.values()]
      .filter(({ name, picks }) => !teamFor(settings, name) && picks?.(cluster))
      .flatMap(({ source, ttl }) => sourcePermissions(context, source, ttl)),
    ...deliveries.flatMap((declaration) => {
      const variables = declaration.limits ? undefined : variablesFor(inventory, declaration, cluster);
      const kind = deliveryKindOf(kinds, declaration.section);
      const own = variables && unlessInvalid(() => kind.permissions({ ...declaration, variables }));
      return own && fanOutOf(kinds, declaration) ? [...own, permission(NAMESPACE, [...READ_VERBS])] : (own ?? []);
    }),
    ...finders
      .filter(({ finder, picks }) => picks(cluster) && (finder.section === 'adopt' || cluster.origin !== 'discovered'))
      .flatMap(({ finder, spec }) => finder.permissions(spec)),
    ...heldLoginPermissions(inventory, cluster.name),
    ...settings.teams
      .filter((team) => team.clusters(cluster))
      .flatMap((team) => [
        permission(NAMESPACE, [...READ_VERBS]),
        ...[...kinds.sources.filter(({ kind }) => team.sources.includes(kind)), ...kinds.deliveries].flatMap(
          (kind) => kind.teamPermissions?.(team) ?? [],
        ),
      ]),
  ];
  // Roles are no secret, and without them `plan` would take a mistyped one for a right that is missing.
  const binds = declared.some(({ verbs }) => verbs.includes('bind'));
  return binds ? [...declared, permission(CLUSTER_ROLE, [...READ_VERBS])] : declared;
}

/** Enough to try and to revoke what was minted, and not to mint or bind any more. */
function toRevoke(permissions: readonly Permission[]): Permission[] {
  return permissions.map((right) =>
    /reviews$|\/portforward$/.test(right.resource)
      ? right
      : { ...right, verbs: right.verbs.filter((verb) => verb !== 'create' && verb !== 'bind') },
  );
}

/** What it takes to remove all that is on record here and no longer wanted. */
export function removalPermissions(context: Context, wanted: Wanted, state: ReadonlyState): Permission[] {
  const origins = state.slots.entries().flatMap(([credential, record]) => {
    const declared = wanted.slots.get(credential)?.declaration.source;
    const former = record.origins.filter(({ kind, spec }) => !isSameJson({ kind, spec }, declared));
    return credential === ACCESS_CREDENTIAL ? [] : former;
  });
  // A key with a "?" never had a place of its own.
  const leaving = state.deliveries
    .entries()
    .filter(([key, record]) => !wanted.deliveries.has(key) || droppedLinks(wanted.deliveries.get(key), record).length)
    .flatMap(([key, record]) => (key.includes('?') ? [] : record));
  const alike = groupBy(leaving, ({ section, place, fannedBy }) =>
    [section, place.name, fannedBy === undefined || place.team ? place.key : ''].join(),
  );
  return [
    ...origins.flatMap((origin) => toRevoke(sourcePermissions(context, origin))),
    ...[...alike.values()].flatMap((records) => {
      const all = records.flatMap(({ section, place, memo, links = [] }) =>
        deliveryKindOf(context.kinds, section).removalPermissions(
          place,
          memo,
          links.map(({ name }) => name),
        ),
      );
      // A fan-out must not take a role for each of its namespaces.
      const namespace = records.map(({ place }) => place.namespace);
      const spread = new Map(all.map((right) => [JSON.stringify({ ...right, namespace: '' }), right]));
      return records.length === 1
        ? all
        : [...spread.values()].map((right) => ({ ...right, namespace: undefined, only: { ...right.only, namespace } }));
    }),
  ];
}

/** In its own namespace: renewing its own token, and the throwaway account and Secret of `selftest`. */
function atHome(context: Context, { config }: Inventory, holder: Holder): Permission[] {
  const { kinds, deployment } = context;
  const [namespace, name] = [homeNamespace(deployment, holder), `${TRIAL_PREFIX}*`];
  return [
    ...(holder === 'account' ? kinds.access.permissions({}, deployment, config.settings.accessTtl) : []),
    ...kinds.sources.flatMap((source) => source.trialPermissions?.({ namespace, name }) ?? []),
    permission(SECRET, ['create', 'patch', 'delete'], { namespace, resourceNames: [name] }),
  ];
}

/** One of a cluster's names, with its records if they are of this very cluster. */
export interface Tenant {
  name: string;
  state?: ReadonlyState | undefined;
}

/** A cluster with several names has one login for them all. */
export function wantedRights(
  context: Context,
  inventory: Inventory,
  holder: Holder,
  tenants: readonly Tenant[],
): Right[] {
  const permissions = tenants.flatMap(({ name, state }) => {
    const cluster = inventory.clusters.get(name);
    const wanted = state && expand(context, inventory, name, state.found.values());
    return [
      ...(cluster ? declaredIn(context, inventory, cluster) : []),
      ...(state && wanted ? removalPermissions(context, wanted, state) : []),
    ];
  });
  const valid = permissions.filter(({ namespace }) => namespace === undefined || PLACE.test(namespace));
  // A sweep and an emergency look in every namespace that a glob opens.
  const finding = valid.some(({ namespace }) => isGlob(namespace)) ? [permission(NAMESPACE, [...READ_VERBS])] : [];
  return rightsOf([...valid, ...finding, ...atHome(context, inventory, holder)]);
}
