// What delivering a Secret takes. Reading is by name wherever the name is known beforehand.
import { digest } from '../../../lib/hash.ts';
import type { Place } from '../../../model/delivery.ts';
import {
  ANYONES,
  type Limits,
  permission,
  type Permission,
  POD,
  SECRET,
  SERVICE_ACCOUNT,
} from '../../../model/kube.ts';
import { isGlob } from '../../../model/rights.ts';
import type { Team } from '../../../model/settings.ts';
import { render, type Variables } from '../../../model/template.ts';
import type { Memo, Parcel } from '../../../ports/delivery.ts';
import { PULL_MARK } from './pull-accounts.ts';
import { RESTART_MARK, splitWorkload, WORKLOADS } from './rollout.ts';
import { ACCOUNT_ANNOTATION, ACCOUNT_TOKEN_TYPE, BOOTSTRAP_TOKEN_TYPE, type SecretSpec } from './schema.ts';
import { SPARE_PREFIX, spareName } from './write.ts';

/** Where RBAC gives a right, and where admission lets it be used. */
type Scope = Pick<Permission, 'namespace' | 'only'>;

const WRITING = ['get', 'create', 'patch', 'delete'];
const ANY_BOOTSTRAP_TOKEN = 'bootstrap:*';

export function nameOf(declaration: string, { metadata }: SecretSpec, variables: Variables): string {
  const { sourceCluster } = variables;
  // A random suffix would leave a second Secret behind whenever the reply to its creation was lost.
  const suffix = sourceCluster === '*' ? '*' : digest([declaration, sourceCluster]).slice(0, 10);
  return render(metadata.name ?? `${metadata.generateName ?? ''}${suffix}`, variables);
}

function on(
  { namespace, only }: Scope,
  resourceNames: string[],
  more: Limits = {},
): Omit<Permission, 'verbs' | 'apiGroup' | 'resource'> {
  return { namespace, resourceNames, only: { ...only, ...more } };
}

function secretPermissions(scope: Scope, name: string, limits: Limits): Permission[] {
  const spare = isGlob(name) ? `${SPARE_PREFIX}*` : spareName(name);
  // A list by name is how a fan-out is read at once.
  const listing = isGlob(name) || scope.namespace === undefined ? ['list'] : [];
  const verbs = [...WRITING, ...listing];
  // A spare is always Opaque, and bears our mark.
  return [permission(SECRET, verbs, on(scope, [name], limits)), permission(SECRET, verbs, on(scope, [spare]))];
}

function linkPermissions(scope: Scope, accounts: string[]): Permission[] {
  const changes = ['imagePullSecrets', `metadata.annotations.${PULL_MARK}*`];
  return [
    permission(SERVICE_ACCOUNT, ['list'], { namespace: scope.namespace }),
    ...accounts.map((name) => permission(SERVICE_ACCOUNT, ['patch'], on(scope, [name], { ...ANYONES, changes }))),
  ];
}

function restartPermissions(scope: Scope, entry: string): Permission[] {
  const { kind, name } = splitWorkload(entry);
  const changes = [`spec.template.metadata.annotations.${RESTART_MARK}*`];
  return [
    permission(WORKLOADS[kind], ['get', 'patch'], on(scope, [name], { ...ANYONES, changes })),
    // Admission sees no read, and a pod's spec may hold secrets.
    ...(scope.only?.namespace ?? [scope.namespace]).map((namespace) => permission(POD, ['list'], { namespace })),
  ];
}

function scopesOf({ namespaces, metadata }: SecretSpec, name: string, variables: Variables): Scope[] {
  if (namespaces === undefined) return [{ namespace: render(metadata.namespace, variables) }];
  const globs = Array.isArray(namespaces) ? namespaces : undefined;
  return isGlob(name) ? (globs ?? ['*']).map((namespace) => ({ namespace })) : [{ only: { namespace: globs } }];
}

export function deliveryPermissions(parcel: Pick<Parcel<SecretSpec>, 'name' | 'spec' | 'variables'>): Permission[] {
  const { spec } = parcel;
  const { annotations, literalAnnotations } = spec.metadata;
  const variables = { ...parcel.variables, namespace: '*', generation: '*' };
  const name = nameOf(parcel.name, spec, variables);
  const account = literalAnnotations?.[ACCOUNT_ANNOTATION] ?? render(annotations[ACCOUNT_ANNOTATION] ?? '', variables);
  const login = { [ACCOUNT_TOKEN_TYPE]: `token:${account}`, [BOOTSTRAP_TOKEN_TYPE]: ANY_BOOTSTRAP_TOKEN }[
    spec.type ?? ''
  ];
  // `kubectl replace` takes our marks off a Secret, so one that is named in full need not bear them.
  const limits = { ...((spec.import || !isGlob(name)) && ANYONES), ...(login && { secretKind: ['plain', login] }) };
  return scopesOf(spec, name, variables).flatMap((scope) => [
    ...secretPermissions(scope, name, limits),
    ...(spec.type === ACCOUNT_TOKEN_TYPE ? [permission(SERVICE_ACCOUNT, ['get'], on(scope, [account]))] : []),
    ...(spec.serviceAccounts?.length ? linkPermissions(scope, spec.serviceAccounts) : []),
    ...spec.restart.flatMap((entry) => restartPermissions(scope, render(entry, variables))),
  ]);
}

export function teamPermissions({ namespaces }: Team): Permission[] {
  return namespaces.flatMap((namespace) => [
    ...secretPermissions({ namespace }, '*', {}),
    ...linkPermissions({ namespace }, ['*']),
    ...Object.keys(WORKLOADS).flatMap((kind) => restartPermissions({ namespace }, `${kind}/*`)),
  ]);
}

/** One that is kept may first have to be made anew from its spare. */
export function removalPermissions({ namespace, name }: Place, memo: Memo | undefined, links: string[]): Permission[] {
  return [
    ...secretPermissions({ namespace }, name, {}),
    ...(memo?.accounts === undefined ? [] : linkPermissions({ namespace }, links)),
  ];
}
