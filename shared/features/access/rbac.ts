import * as z from 'zod';
import { groupBy } from '../../lib/group.ts';
import type { Exposure } from '../../ports/exposure.ts';
import { firstFew, type Reader } from './result.ts';

// Kubernetes' RBAC, turned round: not "may this subject?" but "which subjects may?". Pure.

const names = z
  .array(z.string())
  .nullish()
  .transform((list) => list ?? []);
const metadata = z.object({ name: z.string(), namespace: z.string().optional() });
const ruleSchema = z.object({ apiGroups: names, resources: names, resourceNames: names, verbs: names });
const subjectSchema = z.object({ kind: z.string(), name: z.string(), namespace: z.string().optional() });

/** An aggregated ClusterRole needs no care: a controller writes its rules, and the authorizer goes by those alone. */
export const roleSchema = z.object({ metadata, rules: z.array(ruleSchema).nullish() });
export const bindingSchema = z.object({
  metadata,
  roleRef: z.object({ kind: z.string(), name: z.string() }),
  subjects: z.array(subjectSchema).nullish(),
});

export type Rule = z.infer<typeof ruleSchema>;
export type Role = z.infer<typeof roleSchema>;
export type Binding = z.infer<typeof bindingSchema>;

/** Those with no namespace are ClusterRoles and ClusterRoleBindings. */
export interface Rbac {
  roles: readonly Role[];
  bindings: readonly Binding[];
}

export function includes(list: readonly string[], item: string): boolean {
  return list.includes(item) || list.includes('*');
}

export function isAbout(rule: Rule, { apiGroup, resource }: Pick<Exposure, 'apiGroup' | 'resource'>): boolean {
  const subresource = resource.split('/')[1];
  // A star stands for any resource's subresource, but never for any subresource of one.
  const ofAny = subresource !== undefined && rule.resources.includes(`*/${subresource}`);
  return includes(rule.apiGroups, apiGroup) && (ofAny || includes(rule.resources, resource));
}

/** A list or a watch that selects one object by `metadata.name` is judged by that name. Among names, a star is a name. */
function verbsOn(rules: readonly Rule[], { verbs, name = '' }: Exposure): string[] {
  const naming = rules.filter(({ resourceNames }) => resourceNames.length === 0 || resourceNames.includes(name));
  return verbs.filter((verb) => naming.some((rule) => includes(rule.verbs, verb)));
}

export function subjectsOf({ metadata: own, subjects }: Binding): Pick<Reader, 'kind' | 'subject'>[] {
  const all = (subjects ?? []).map(({ kind, name, namespace }) => ({
    kind,
    subject: kind === 'ServiceAccount' ? `system:serviceaccount:${namespace || (own.namespace ?? '')}:${name}` : name,
  }));
  return [...groupBy(all, ({ kind, subject }) => `${kind} ${subject}`).values()].map(([first]) => first);
}

export function throughOf({ metadata: { namespace, name }, roleRef }: Binding): string {
  return `${namespace ? 'RoleBinding' : 'ClusterRoleBinding'} ${name} to ${roleRef.kind} ${roleRef.name}`;
}

/** Exposures that differ only in their objects. */
type Alike = [Exposure, ...Exposure[]];

function alikeAmong(exposures: readonly Exposure[]): Alike[] {
  const keyOf = ({ gives, apiGroup, resource, verbs }: Exposure): string =>
    [gives, apiGroup, resource, verbs].join(' ');
  return [...groupBy(exposures, keyOf).values()];
}

/** One grant for each set of verbs, so that a cluster's administrators are not listed once for every namespace. */
function grantsOf(rules: readonly Rule[], alike: Alike): Pick<Reader, 'can' | 'namespace' | 'verbs' | 'on'>[] {
  const [{ gives, resource }] = alike;
  const about = rules.filter((rule) => isAbout(rule, alike[0]));
  if (about.length === 0) return [];
  const reached = alike
    .map((exposure) => ({ exposure, verbs: verbsOn(about, exposure) }))
    .filter(({ verbs }) => verbs.length > 0);
  return [...groupBy(reached, ({ verbs }) => verbs.join()).values()].map((group) => {
    const [{ exposure: first, verbs }] = group;
    const objects = new Set(group.map(({ exposure: { namespace, name = '*' } }) => `${namespace}/${name}`));
    const namespace = group.every(({ exposure }) => exposure.namespace === first.namespace)
      ? first.namespace
      : undefined;
    return { can: gives, namespace, verbs, on: `${resource} ${firstFew([...objects])}` };
  });
}

/** Looks up a binding's rules. A binding to a role that is missing grants nothing. */
export function rulesAmong(roles: readonly Role[]): (binding: Binding) => readonly Rule[] {
  const byRole = new Map(roles.map(({ metadata: { namespace = '', name }, rules }) => [`${namespace}/${name}`, rules]));
  return ({ metadata: { namespace = '' }, roleRef }) =>
    byRole.get(`${roleRef.kind === 'Role' ? namespace : ''}/${roleRef.name}`) ?? [];
}

/** Every subject that a binding lets use one of these exposures. */
export function readersByRbac(cluster: string, { roles, bindings }: Rbac, exposures: readonly Exposure[]): Reader[] {
  const rulesOf = rulesAmong(roles);
  const everywhere = alikeAmong(exposures);
  const byNamespace = new Map(
    [...groupBy(exposures, ({ namespace }) => namespace)].map(([namespace, here]) => [namespace, alikeAmong(here)]),
  );
  return bindings.flatMap((binding) => {
    const { namespace } = binding.metadata;
    const rules = rulesOf(binding);
    const inReach = namespace ? (byNamespace.get(namespace) ?? []) : everywhere;
    return inReach
      .flatMap((alike) => grantsOf(rules, alike))
      .flatMap((grant) =>
        subjectsOf(binding).map((who): Reader => ({
          via: 'kubernetes',
          ...who,
          cluster,
          ...grant,
          through: throughOf(binding),
        })),
      );
  });
}
