import type { V1RoleBinding } from '@kubernetes/client-node';
// The rights of `rights: minimal` as the admission policy holds them. What it enforces is also what we read back.
import * as z from 'zod';
import { matchesGlob } from '../lib/glob.ts';
import { groupBy } from '../lib/group.ts';
import {
  EXTERNAL_MARK,
  holderOf,
  homeNamespace,
  placeRoleName,
  RBAC_GROUP,
  type Subject,
  subjectSchema,
} from './access.ts';
import {
  CLUSTER_ROLE,
  type KubeObject,
  type Manifest,
  type ObjectRef,
  ownerReferenceTo,
  type Resource,
  type Written,
} from './kube.ts';
import type { Deployment, Labels } from './names.ts';
import type { Right } from './rights.ts';
import { jsonAs } from './schema.ts';

const ADMISSION = 'admissionregistration.k8s.io/v1';
export const POLICY: Resource = {
  apiVersion: ADMISSION,
  kind: 'ValidatingAdmissionPolicy',
  plural: 'validatingadmissionpolicies',
};
export const POLICY_BINDING: Resource = {
  apiVersion: ADMISSION,
  kind: 'ValidatingAdmissionPolicyBinding',
  plural: 'validatingadmissionpolicybindings',
};

/** The policy's variables that hold rows have a number after this. */
export const GRANTED = 'granted';
export const SUBJECT = 'subject';

/** How the policy refuses a token that would last too long. The seconds follow. */
export const LONGEST_TOKEN_TEXT = 'the most seconds that a token may last here are ';

export interface Grant {
  subject: Subject;
  rights: Right[];
}

export interface StoredGrant extends Grant {
  /** Someone applied it from `rbac`. */
  external: boolean;
  policy: KubeObject;
}

const list = z.array(z.string());
const one = z.tuple([z.string()]);

/** Lists of text throughout, since CEL wants one type for a map's values. */
export const rowSchema = z.object({
  apiGroup: one,
  resource: one,
  verbs: list,
  in: list.optional(),
  name: list.optional(),
  namespace: list.optional(),
  whose: list.optional(),
  secretKind: list.optional(),
  role: list.optional(),
  account: list.optional(),
  changes: list.optional(),
  seconds: one.optional(),
});
export type Row = z.infer<typeof rowSchema>;

function merged(rows: readonly Row[], key: 'verbs' | 'name' | 'in'): Row[] {
  const alike = groupBy(rows, (row) => JSON.stringify({ ...row, [key]: row[key] && [] }));
  return [...alike.values()].map((some) => ({
    ...some[0],
    ...(some[0][key] && { [key]: some.flatMap((row) => row[key] ?? []) }),
  }));
}

export function rowsOf(rights: readonly Right[]): Row[] {
  const rows = rights.map(({ apiGroup, resource, verb, namespace, name, only: { seconds, ...lists } = {} }): Row => ({
    apiGroup: [apiGroup],
    resource: [resource],
    verbs: [verb],
    ...(namespace !== undefined && { in: [namespace] }),
    ...(name !== undefined && { name: [name] }),
    ...lists,
    ...(seconds !== undefined && { seconds: [String(seconds)] }),
  }));
  return merged(merged(merged(rows, 'verbs'), 'name'), 'in');
}

export function rightsIn(rows: readonly Row[]): Right[] {
  return rows.flatMap(({ apiGroup: [apiGroup], resource: [resource], verbs, seconds, ...row }) => {
    const { in: places = [undefined], name: names = [undefined], ...lists } = row;
    const limits = { ...lists, ...(seconds && { seconds: Number(seconds[0]) }) };
    const only = Object.keys(limits).length > 0 ? limits : undefined;
    return places.flatMap((namespace) =>
      names.flatMap((name) => verbs.map((verb) => ({ namespace, apiGroup, resource, name, verb, only }))),
    );
  });
}

const variablesSchema = z.object({ variables: z.array(z.object({ name: z.string(), expression: z.string() })) });

/** Undefined for a policy that is not of our making. */
export function grantIn(policy: KubeObject | undefined): StoredGrant | undefined {
  const variables = variablesSchema.safeParse(policy?.spec).data?.variables ?? [];
  const subject = jsonAs(subjectSchema, variables.find(({ name }) => name === SUBJECT)?.expression);
  if (!policy || !subject) return undefined;
  const rows = variables.flatMap(({ name, expression }) =>
    name.startsWith(GRANTED) ? (jsonAs(z.array(rowSchema), expression) ?? []) : [],
  );
  const external = policy.metadata.annotations?.[EXTERNAL_MARK] !== undefined;
  return { subject, rights: rightsIn(rows), external, policy };
}

/** The names and globs of the namespaces in which the login takes up its rights by binding itself. */
export function placesIn(deployment: Deployment, { subject, rights }: Grant): string[] {
  const home = homeNamespace(deployment, holderOf(subject));
  return [...new Set(rights.flatMap(({ namespace = home }) => (namespace === home ? [] : namespace)))].sort();
}

/** The ClusterRoles that hold the login's rights in one namespace. */
export function rolesFor(deployment: Deployment, grant: Grant, namespace: string): string[] {
  return placesIn(deployment, grant)
    .filter((place) => matchesGlob(place, namespace))
    .map((place) => placeRoleName(deployment, holderOf(grant.subject), place));
}

/** It is owned by its role, so it goes when the rights there are taken away. */
export function placeBinding(
  role: KubeObject,
  namespace: string,
  subject: Subject,
  labels: Labels,
): Manifest & { metadata: ObjectRef } {
  const { name } = role.metadata;
  return {
    metadata: { namespace, name, labels, ownerReferences: [ownerReferenceTo(CLUSTER_ROLE, role)] },
    roleRef: { apiGroup: RBAC_GROUP, kind: CLUSTER_ROLE.kind, name },
    subjects: [subject],
  } satisfies Written<V1RoleBinding>;
}
