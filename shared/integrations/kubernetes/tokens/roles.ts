import { CLUSTER_ROLE, permission, refText, type ObjectRef, type Resource, ROLE } from '../../../model/kube.ts';
import { typoHint } from '../../../model/typo.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';

// An API server accepts a binding to a role that does not exist, so only reading the role shows a typo.

const IN_EVERY_CLUSTER: readonly string[] = ['view', 'edit', 'admin', 'cluster-admin'];

/** A Role, or with no namespace, a ClusterRole. */
export type RoleRef = ObjectRef;

export function resourceOf({ namespace }: RoleRef): Resource {
  return namespace === undefined ? CLUSTER_ROLE : ROLE;
}

export function roleText(role: RoleRef): string {
  return `the ${resourceOf(role).kind} "${refText(role)}"`;
}

export function isMissing(context: ClusterContext, role: RoleRef): Promise<boolean> {
  // Safeguard: a slot whose role does not exist is failing.
  return context.once(roleText(role), async () => (await context.kube.get(resourceOf(role), role)) === undefined);
}

/** Only for a hint, so any trouble with the list is passed over. A minimal role may not list them. */
function namesBeside(context: ClusterContext, role: RoleRef): Promise<readonly string[]> {
  const { namespace } = role;
  const usual = namespace === undefined ? IN_EVERY_CLUSTER : [];
  return context.once(`role names ${namespace ?? ''}`, async () => {
    if (!(await context.may(permission(resourceOf(role), ['list'], { namespace })))) return usual;
    return context.kube.list(resourceOf(role), { namespace }).then(
      (roles) => roles.map(({ metadata }) => metadata.name),
      () => usual,
    );
  });
}

export function missingRoleText(role: RoleRef): string {
  return `${roleText(role)} does not exist`;
}

/** Says so if the name is that of the other kind of role. `boundIn` is a namespace in which it was to be bound. */
async function mixUpHint(
  context: ClusterContext,
  { namespace, name }: RoleRef,
  boundIn?: string,
): Promise<string | undefined> {
  if (namespace !== undefined)
    return IN_EVERY_CLUSTER.includes(name) ? `For the ClusterRole, write clusterRole: ${name}.` : undefined;
  const roles = boundIn === undefined ? [] : await namesBeside(context, { namespace: boundIn, name });
  return roles.includes(name) ? `For the Role, write role: ${name}.` : undefined;
}

export async function missingRoleError(context: ClusterContext, role: RoleRef, boundIn?: string): Promise<Error> {
  const others = (await namesBeside(context, role)).filter((other) => other !== role.name);
  const hint = (await mixUpHint(context, role, boundIn)) ?? typoHint(role.name, others);
  return new Error(`${missingRoleText(role)}. ${hint ?? 'Create it, or name another.'}`);
}
