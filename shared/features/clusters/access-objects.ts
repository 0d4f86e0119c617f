import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  NAMESPACE,
  permission,
  ROLE_BINDING,
  SERVICE_ACCOUNT,
  type Manifest,
  type ObjectRef,
  type Permission,
  type Resource,
} from '../../model/kube.ts';
import { accessAccount, type Deployment } from '../../model/names.ts';
import { accessRoleName, IDENTIFY_CLUSTER, rightsOf, type Right } from '../../model/rights.ts';
import type { Kinds } from '../../ports/integration.ts';

// The objects that give tokenwheel its own way into a cluster.

const ROLE: Resource = { ...CLUSTER_ROLE, kind: 'Role', plural: 'roles' };
const RBAC = 'rbac.authorization.k8s.io';

export interface AccessObject {
  resource: Resource;
  manifest: Manifest & { metadata: ObjectRef };
}

/** All that any configuration can need, so that a new one needs no administrator. */
export function fixedPermissions(deployment: Deployment, { rights }: Pick<Kinds, 'rights'>): Permission[] {
  return [
    IDENTIFY_CLUSTER,
    permission(CLUSTER_ROLE, ['get', 'delete'], { resourceNames: [accessRoleName(deployment)] }),
    ...rights,
  ];
}

/** One rule for each resource, and for each named object. */
function rulesOf(rights: readonly Right[]): object[] {
  const rules = new Map<string, { verbs: string[] }>();
  for (const { apiGroup, resource, name, verb } of rights) {
    const on = { apiGroups: [apiGroup], resources: [resource], ...(name !== undefined && { resourceNames: [name] }) };
    const key = JSON.stringify(on);
    rules.set(key, { ...on, verbs: [...(rules.get(key)?.verbs ?? []), verb] });
  }
  return [...rules.values()];
}

/**
 * The account, and the roles and bindings that give it just these permissions. The ClusterRole comes first. A keyless
 * `user` needs no account, and has roles of another name, so that they can stand beside the account's.
 */
export function accessObjects(
  deployment: Deployment,
  permissions: readonly Permission[],
  user?: string,
): [AccessObject, ...AccessObject[]] {
  const account = accessAccount(deployment);
  const name = `${accessRoleName(deployment)}${user === undefined ? '' : '-keyless'}`;
  const subject =
    user === undefined ? { kind: SERVICE_ACCOUNT.kind, ...account } : { apiGroup: RBAC, kind: 'User', name: user };
  const own: AccessObject[] = [
    { resource: NAMESPACE, manifest: { metadata: { name: account.namespace } } },
    { resource: SERVICE_ACCOUNT, manifest: { metadata: account, automountServiceAccountToken: false } },
  ];
  const rights = rightsOf(permissions);
  const grant = (namespace?: string): [role: AccessObject, binding: AccessObject] => {
    const [role, binding] = namespace ? [ROLE, ROLE_BINDING] : [CLUSTER_ROLE, CLUSTER_ROLE_BINDING];
    const metadata = { name, ...(namespace && { namespace }) };
    const roleRef = { apiGroup: RBAC, kind: role.kind, name };
    return [
      { resource: role, manifest: { metadata, rules: rulesOf(rights.filter((on) => on.namespace === namespace)) } },
      { resource: binding, manifest: { metadata, roleRef, subjects: [subject] } },
    ];
  };
  return [
    ...grant(),
    ...(user === undefined ? own : []),
    ...[...new Set(rights.flatMap(({ namespace }) => namespace ?? []))].flatMap((namespace) => grant(namespace)),
  ];
}
