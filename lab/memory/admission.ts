// ValidatingAdmissionPolicy for the twin. It runs the policy's own CEL, so a mistake in that shows here too.
import { Environment } from '@marcbachmann/cel-js';
import * as z from 'zod';
import { LacksRight } from '../../shared/model/errors.ts';
import { POLICY, POLICY_BINDING } from '../../shared/model/grant.ts';
import type { KubeObject, ObjectRef, Resource } from '../../shared/model/kube.ts';
import type { ObjectStore } from './objects.ts';
import { groupOf } from './rbac.ts';

/** What Kubernetes adds to CEL, as far as tokenwheel uses it. */
const cel = new Environment({
  unlistedVariablesAreDyn: true,
  homogeneousAggregateLiterals: false,
  enableOptionalTypes: true,
})
  .registerFunction('string.replace(string, string): string', (text: string, from: string, to: string) =>
    text.replaceAll(from, to),
  )
  .registerFunction('list.max(): int', (numbers: bigint[]) => numbers.reduce((a, b) => (a > b ? a : b)));

const named = z.array(z.object({ name: z.string(), expression: z.string() })).default([]);
const texts = z.array(z.string());
const specSchema = z.object({
  matchConstraints: z.object({ resourceRules: z.array(z.object({ apiGroups: texts, resources: texts })) }),
  matchConditions: named,
  variables: named,
  validations: z.array(
    z.object({ expression: z.string(), message: z.string().optional(), messageExpression: z.string().optional() }),
  ),
});

const programs = new Map<string, (context: object) => unknown>();
const specs = new WeakMap<KubeObject, z.infer<typeof specSchema>>();

function evaluate(expression: string, context: object): unknown {
  const program = programs.get(expression) ?? cel.parse(expression);
  programs.set(expression, program);
  return program(context);
}

export interface Write {
  resource: Resource;
  ref: ObjectRef;
  subresource?: string | undefined;
  /** Omitted for a deletion. */
  object?: object | undefined;
  /** Omitted for a creation. */
  oldObject?: object | undefined;
}

function judge(policy: KubeObject, user: string, dryRun: boolean, write: Write): string | undefined {
  const { resource, ref, subresource, object = null, oldObject = null } = write;
  const spec = specs.get(policy) ?? specSchema.parse(policy.spec);
  specs.set(policy, spec);
  const [group, path] = [groupOf(resource), subresource ? `${resource.plural}/${subresource}` : resource.plural];
  if (
    !spec.matchConstraints.resourceRules.some(
      ({ apiGroups, resources }) => apiGroups.includes(group) && resources.includes(path),
    )
  )
    return undefined;
  const request = {
    operation: object ? (oldObject ? 'UPDATE' : 'CREATE') : 'DELETE',
    resource: { group, resource: resource.plural },
    ...(subresource && { subResource: subresource }),
    ...(ref.namespace && { namespace: ref.namespace }),
    name: ref.name,
    dryRun,
    userInfo: { username: user, groups: [] },
    options: { propagationPolicy: 'Background' },
  };
  const variables = {};
  const context = { request, object, oldObject, variables };
  if (!spec.matchConditions.every(({ expression }) => evaluate(expression, context))) return undefined;
  for (const { name, expression } of spec.variables) {
    let value: unknown;
    Object.defineProperty(variables, name, { enumerable: true, get: () => (value ??= evaluate(expression, context)) });
  }
  const broken = spec.validations.find(({ expression }) => !evaluate(expression, context));
  return broken && (broken.message ?? String(evaluate(broken.messageExpression ?? "''", context)));
}

/** Throws what the adapter makes of a refusal by tokenwheel's policy. */
export function admit(objects: ObjectStore, user: string, dryRun: boolean, write: Write): void {
  for (const { spec } of objects.peekAll(POLICY_BINDING)) {
    const policy = objects.peek(POLICY, { name: (spec as { policyName: string }).policyName });
    const refusal = policy && judge(policy, user, dryRun, write);
    if (refusal) throw new LacksRight(`403 from tokenwheel's policy: ${refusal}`, true);
  }
}
