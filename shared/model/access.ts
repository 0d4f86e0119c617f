// Whom tokenwheel logs in as, and what its roles in a cluster are called.
import * as z from 'zod';
import { digest } from '../lib/hash.ts';
import { type KubeObject, SERVICE_ACCOUNT } from './kube.ts';
import { isOurs } from './marks.ts';
import { accessAccount, type Deployment } from './names.ts';

/** On the manifests that `rbac` prints: whoever applied them is in charge of them. */
export const EXTERNAL_MARK = 'tokenwheel.dev/external';

export const RBAC_GROUP = 'rbac.authorization.k8s.io';

export const modeSchema = z.enum(['minimal', 'full']);
export type Mode = z.infer<typeof modeSchema>;

/** Its own service account, the user of a keyless login, or the group that its cloud identity is put in. */
export const holderSchema = z.enum(['account', 'keyless', 'group']);
export type Holder = z.infer<typeof holderSchema>;

export const subjectSchema = z.object({
  apiGroup: z.string().optional(),
  kind: z.enum(['ServiceAccount', 'User', 'Group']),
  namespace: z.string().optional(),
  name: z.string(),
});
export type Subject = z.infer<typeof subjectSchema>;

/** Of the first ClusterRole, its binding and the policy. Each holder has its own, so that one can take over from another. */
export function accessRoleName(deployment: Deployment, holder: Holder = 'account'): string {
  return `${accessAccount(deployment).namespace}${holder === 'account' ? '' : `-${holder}`}`;
}

/** The ClusterRole that holds the rights within the namespaces of one name or glob, and its binding in each. */
export function placeRoleName(deployment: Deployment, holder: Holder, place: string): string {
  return `${accessRoleName(deployment, holder)}:${place.replaceAll('*', '_')}`;
}

/** The namespace that is the holder's own. */
export function homeNamespace(deployment: Deployment, holder: Holder): string {
  const owner = holder === 'account' ? deployment.owner : digest([deployment.owner, holder]);
  return accessAccount({ ...deployment, owner }).namespace;
}

export function accountSubject(deployment: Deployment): Subject {
  return { kind: 'ServiceAccount', ...accessAccount(deployment) };
}

export function groupSubject(deployment: Deployment): Subject {
  return { apiGroup: RBAC_GROUP, kind: 'Group', name: accessAccount(deployment).namespace };
}

export function userSubject(name: string): Subject {
  return { apiGroup: RBAC_GROUP, kind: 'User', name };
}

export function holderOf({ kind }: Subject): Holder {
  return ({ ServiceAccount: 'account', User: 'keyless', Group: 'group' } as const)[kind];
}

export function userNameOf({ kind, namespace = '', name }: Subject): string {
  return kind === SERVICE_ACCOUNT.kind ? `system:serviceaccount:${namespace}:${name}` : name;
}

/** Whether tokenwheel made this role, and nobody has taken charge of it since. */
export function isOwnRole(role: KubeObject, deployment: Deployment): boolean {
  return isOurs(role, deployment) && role.metadata.annotations?.[EXTERNAL_MARK] === undefined;
}
