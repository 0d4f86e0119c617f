import pMap from 'p-map';
import type { V1RoleBinding } from '@kubernetes/client-node';
import * as z from 'zod';
import { digest } from '../../../lib/hash.ts';
import { isRefused, Unreachable } from '../../../model/errors.ts';
import {
  CLUSTER_ROLE_BINDING,
  type KubeObject,
  type ObjectRef,
  refText,
  type Resource,
  ROLE_BINDING,
  SERVICE_ACCOUNT,
  type Written,
} from '../../../model/kube.ts';
import { isOurs, ownerLabels, ownerSelector } from '../../../model/marks.ts';
import type { Team } from '../../../model/settings.ts';
import { teamMark } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import { isMadeFor, mayUse, othersAccountText, requireTeamsAccount } from '../teams/accounts.ts';
import { type Account, listedAccount, madeKey } from './anchors.ts';
import { isMissing, missingRoleError, missingRoleText, resourceOf, type RoleRef, roleText } from './roles.ts';

/** An account, and what tokenwheel is asked to make for it. */
export interface AccountSetup extends Account {
  create: boolean;
  bindings: { clusterRole?: string | undefined; role?: string | undefined; namespaces?: string[] | undefined }[];
  /** Whose credential it is for. Omitted: an administrator's. */
  team?: Team | undefined;
}

interface Binding extends ObjectRef {
  resource: Resource;
  role: RoleRef;
}

export const subjectsSchema = z.tuple([
  z.object({ kind: z.literal(SERVICE_ACCOUNT.kind), namespace: z.string(), name: z.string() }),
]);

/** Named for what they grant alone, so that they pass to whichever declaration or cluster name still wants them. */
export function bindingsOf(context: ClusterContext, account: AccountSetup): Binding[] {
  return account.bindings.flatMap(({ clusterRole = '', role, namespaces }): Binding[] => {
    // A binding's role cannot be changed, so one to a Role must not share the name of one to its namesake.
    const granted = role === undefined ? [clusterRole] : ['Role', role];
    const suffix = digest([context.deployment.owner, refText(account), ...granted]);
    const name = `tokenwheel-${account.name.slice(0, 40)}-${suffix}`;
    if (!namespaces) return [{ resource: CLUSTER_ROLE_BINDING, name, role: { name: clusterRole } }];
    return namespaces.map((namespace) => ({
      resource: ROLE_BINDING,
      namespace,
      name,
      role: role === undefined ? { name: clusterRole } : { namespace, name: role },
    }));
  });
}

async function listedBinding(
  context: ClusterContext,
  { resource, namespace, name }: Binding,
): Promise<KubeObject | undefined> {
  const bindings = await context.once(`${resource.plural} ${namespace ?? ''}`, async () => {
    const listed = await context.kube.list(resource, { namespace, labelSelector: ownerSelector(context.deployment) });
    return new Map(listed.map((binding) => [binding.metadata.name, binding]));
  });
  return bindings.get(name);
}

async function brokenBindings(context: ClusterContext, account: AccountSetup): Promise<Binding[]> {
  const check = async (binding: Binding): Promise<Binding[]> => {
    const [subject] = subjectsSchema.safeParse((await listedBinding(context, binding))?.subjects).data ?? [];
    return subject && refText(subject) === refText(account) ? [] : [binding];
  };
  return (await pMap(bindingsOf(context, account), check, { concurrency: 4 })).flat();
}

async function isAccountToMake(context: ClusterContext, account: AccountSetup): Promise<boolean> {
  return account.create && !(await listedAccount(context, account));
}

async function missingRoles(context: ClusterContext, account: AccountSetup): Promise<RoleRef[]> {
  const roles = bindingsOf(context, account).map(({ role }) => role);
  const missing = await Promise.all(roles.map((role) => isMissing(context, role)));
  return roles.filter((_role, index) => missing[index]);
}

export async function accountDrift(context: ClusterContext, account: AccountSetup): Promise<string | undefined> {
  // Each is read once, so this only starts them together.
  await Promise.allSettled([missingRoles(context, account), brokenBindings(context, account)]);
  const [role] = await missingRoles(context, account);
  if (role) return missingRoleText(role);
  if (await isAccountToMake(context, account)) return `the service account ${refText(account)} is missing`;
  const { team } = account;
  if (team && !mayUse(context, team, account, await listedAccount(context, account)))
    return othersAccountText(team, account);
  const [binding] = await brokenBindings(context, account);
  return (
    binding &&
    `the binding to ${binding.role.name}${binding.namespace ? ` in ${binding.namespace}` : ''} is missing or altered`
  );
}

function explainMissingNamespace(namespace: string | undefined): (error: unknown) => never {
  return (error) => {
    if (!isRefused(error, 404) || !error.message.includes(`namespaces "${namespace ?? ''}"`)) throw error;
    throw new Error(`the namespace ${namespace ?? ''} does not exist. Create it, or name another.`, { cause: error });
  };
}

export async function repairAccount(context: ClusterContext, account: AccountSetup): Promise<void> {
  const { namespace, name, team } = account;
  const marks = { labels: ownerLabels(context.deployment), ...(team && { annotations: teamMark(team.name) }) };
  if (await isAccountToMake(context, account)) {
    // Created, not applied: an account that someone else has just made must not become ours.
    const made = await context.kube
      .create(SERVICE_ACCOUNT, { metadata: { namespace, name, ...marks } })
      .catch((error: unknown) => {
        if (!isRefused(error, 409)) explainMissingNamespace(namespace)(error);
      });
    if (made) await context.once(madeKey(account), async () => made);
  }
  await requireTeamsAccount(context, team, account);
  const missing = await missingRoles(context, account);
  const faults: unknown[] = [];
  for (const { resource, role, ...ref } of await brokenBindings(context, account)) {
    // It would grant nothing now, and whatever anyone later puts under that name.
    if (missing.some((other) => roleText(other) === roleText(role))) continue;
    const manifest = {
      metadata: { ...ref, ...marks },
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: resourceOf(role).kind, name: role.name },
      subjects: [{ kind: SERVICE_ACCOUNT.kind, namespace, name }],
    } satisfies Written<V1RoleBinding>;
    try {
      await context.kube.apply(resource, manifest).catch(explainMissingNamespace(ref.namespace));
    } catch (error) {
      // One binding that is refused must not keep the others broken. A cluster that is silent would be so for each.
      if (error instanceof Unreachable) throw error;
      faults.push(error);
    }
  }
  const [role] = missing;
  if (role) {
    const binding = account.bindings.find(({ clusterRole }) => clusterRole === role.name);
    throw await missingRoleError(context, role, binding?.namespaces?.[0]);
  }
  if (faults.length > 0) throw faults[0];
}

export async function releaseAccount(
  context: ClusterContext,
  account: AccountSetup,
  others: readonly AccountSetup[],
): Promise<string[]> {
  const { team } = account;
  const sharing = others.filter((other) => refText(other) === refText(account));
  const found = [account, ...sharing].some((each) => each.team)
    ? await context.kube.get(SERVICE_ACCOUNT, { namespace: account.namespace, name: account.name })
    : undefined;
  // Naming someone else's account, in vain, must let a team neither keep nor delete it and its bindings.
  const kept = sharing.filter(
    (other) => !other.team || (!found && other.team === team) || mayUse(context, other.team, account, found),
  );
  const needed = new Set(kept.flatMap((other) => bindingsOf(context, other)).map(refText));
  const doomed: (ObjectRef & { resource: Resource })[] = bindingsOf(context, account).filter(
    (binding) => !needed.has(refText(binding)),
  );
  if (account.create && kept.length === 0) doomed.push({ ...account, resource: SERVICE_ACCOUNT });
  const mayDelete = (resource: Resource, object: KubeObject): boolean =>
    !team ||
    isMadeFor(context, team, object) ||
    (resource !== SERVICE_ACCOUNT && mayUse(context, team, account, found));
  const deleted: string[] = [];
  for (const { resource, namespace, name } of doomed) {
    const object = await context.kube.get(resource, { namespace, name });
    if (!object || !isOurs(object, context.deployment)) continue;
    if (!mayDelete(resource, object)) continue;
    // Safeguard: an account's deletion carries its UID.
    await context.kube.delete(resource, object.metadata);
    deleted.push(`${resource.kind} ${refText(object.metadata)}`);
  }
  return deleted;
}
