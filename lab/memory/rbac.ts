import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  ROLE,
  ROLE_BINDING,
  type KubeObject,
  type Resource,
} from '../../shared/model/kube.ts';
import type { ObjectStore } from './objects.ts';

/** What a request asks for, in the terms of an access review. */
export interface Attributes {
  verb: string;
  group: string;
  resource: string;
  subresource?: string | undefined;
  namespace?: string | undefined;
  name?: string | undefined;
}

interface Rule {
  verbs?: string[];
  apiGroups?: string[];
  resources?: string[];
  resourceNames?: string[];
}

interface Binding {
  roleRef?: { kind: string; name: string };
  subjects?: { kind: string; namespace?: string; name: string }[];
}

export function groupOf({ apiVersion }: Resource): string {
  return apiVersion.includes('/') ? apiVersion.slice(0, apiVersion.indexOf('/')) : '';
}

function covers(rule: Rule, { verb, group, resource, subresource, name = '' }: Attributes): boolean {
  const has = (list: string[] | undefined, item: string): boolean =>
    list?.some((entry) => entry === item || entry === '*') ?? false;
  return (
    has(rule.verbs, verb) &&
    has(rule.apiGroups, group) &&
    has(rule.resources, subresource ? `${resource}/${subresource}` : resource) &&
    (!rule.resourceNames?.length || rule.resourceNames.includes(name))
  );
}

/** A binding to a role that does not exist grants nothing. */
function rulesFor(objects: ObjectStore, user: string, binding: KubeObject): Rule[] {
  const { roleRef, subjects = [] } = binding as Binding;
  const bound = subjects.some(
    ({ kind, namespace = '', name }) =>
      user === (kind === 'ServiceAccount' ? `system:serviceaccount:${namespace}:${name}` : name),
  );
  if (!bound || !roleRef) return [];
  const role =
    roleRef.kind === ROLE.kind
      ? objects.peek(ROLE, { namespace: binding.metadata.namespace, name: roleRef.name })
      : objects.peek(CLUSTER_ROLE, { name: roleRef.name });
  return (role?.rules as Rule[] | undefined) ?? [];
}

/** RBAC, less groups and aggregation. */
export function isGranted(objects: ObjectStore, user: string, asked: Attributes): boolean {
  const local = objects.peekAll(ROLE_BINDING).filter(({ metadata }) => metadata.namespace === asked.namespace);
  return [...objects.peekAll(CLUSTER_ROLE_BINDING), ...local].some((binding) =>
    rulesFor(objects, user, binding).some((rule) => covers(rule, asked)),
  );
}
