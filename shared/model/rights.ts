import { NAMESPACE, permission, type KubeObject, type Permission } from './kube.ts';
import { isOurs } from './marks.ts';
import { accessAccount, type Deployment } from './names.ts';

/** On the manifests that `rbac` prints: whoever applied them is in charge of them. */
export const EXTERNAL_MARK = 'tokenwheel.dev/external';

/** The name of every role and binding among the access objects. */
export function accessRoleName(deployment: Deployment): string {
  return accessAccount(deployment).namespace;
}

/** Whether tokenwheel made this role, and nobody has taken charge of it since. */
export function isOwnRole(role: KubeObject, deployment: Deployment): boolean {
  return isOurs(role, deployment) && role.metadata.annotations?.[EXTERNAL_MARK] === undefined;
}

/** Every pass reads this namespace's UID, which tells a rebuilt cluster from the one before. */
export const IDENTIFY_CLUSTER: Permission = permission(NAMESPACE, ['get'], { resourceNames: ['kube-system'] });

/** How to give tokenwheel a right that it lacks in this cluster. */
export function howToGrant(cluster: string): string {
  return `Run \`tokenwheel clusters add ${cluster}\` again or, if you apply its roles yourself, apply \`tokenwheel rbac ${cluster} --minimal\`.`;
}

/** One verb on one resource, as a cluster is asked about it. */
export interface Right {
  namespace?: string | undefined;
  apiGroup: string;
  resource: string;
  verb: string;
  name?: string | undefined;
}

/** The distinct rights in these permissions, sorted, less those that a wider one among them includes. */
export function rightsOf(permissions: readonly Permission[]): Right[] {
  const keyOf = ({ namespace, apiGroup, resource, name, verb }: Right): string =>
    [namespace, apiGroup, resource, name, verb].join('\0');
  const rights = new Map(
    permissions
      .flatMap(({ namespace, apiGroup, resource, verbs, resourceNames = [undefined] }) =>
        resourceNames.flatMap((name) => verbs.map((verb): Right => ({ namespace, apiGroup, resource, name, verb }))),
      )
      .map((right) => [keyOf(right), right]),
  );
  const isIncluded = (key: string, right: Right): boolean =>
    [{ namespace: undefined }, { name: undefined }, { namespace: undefined, name: undefined }]
      .map((wider) => keyOf({ ...right, ...wider }))
      .some((other) => other !== key && rights.has(other));
  return [...rights]
    .filter(([key, right]) => !isIncluded(key, right))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, right]) => right);
}
