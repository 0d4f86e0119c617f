import { createRequire } from 'node:module';
import type * as Simulate from '@cloud-copilot/iam-simulate';
import { ACCOUNT } from '../servers/aws.ts';
import type { Access } from './accesses.ts';

// IAM's evaluation by @cloud-copilot/iam-simulate. Its CommonJS build has no way to fetch: it reads its data from files.
//
// In 0.1.173, `runSimulation` drops or throws on context keys whose names vary (tags, encryption contexts, OIDC claims),
// and `runUnsafeSimulation` throws on any resource policy. So it judges each statement in two halves: the first judges
// its principal, action and resource, and the second its condition.

const { runSimulation, runUnsafeSimulation } = createRequire(import.meta.url)(
  '@cloud-copilot/iam-simulate',
) as typeof Simulate;

const ROLE = `arn:aws:iam::${ACCOUNT}:role/judged`;

export interface Statement {
  Effect: string;
  Condition?: unknown;
  [key: string]: unknown;
}

export interface Policy {
  Statement: readonly Statement[];
}

type Policies = Partial<Simulate.Simulation>;

function policyOf(statement: object): object {
  return { Version: '2012-10-17', Statement: [statement] };
}

function asIdentity(statement: object): Policies {
  return { identityPolicies: [{ name: 'judged', policy: policyOf(statement) }] };
}

function simulation(
  principal: string,
  { action, resource, context = {} }: Access,
  policies: Policies,
): Simulate.Simulation {
  const request = { principal, action, resource: { resource, accountId: ACCOUNT }, contextVariables: context };
  return { identityPolicies: [], serviceControlPolicies: [], resourceControlPolicies: [], ...policies, request };
}

function holds(Condition: unknown, { context }: Access): boolean {
  if (Condition === undefined) return true;
  const anything = asIdentity({ Effect: 'Allow', Action: '*', Resource: '*', Condition });
  return (
    runUnsafeSimulation(simulation(ROLE, { action: 'sqs:ListQueues', resource: '*', context }, anything), {}) ===
    'Allowed'
  );
}

async function isAllowed(
  policy: Policy,
  principal: string,
  access: Access,
  policiesWith: (statement: object) => Policies,
): Promise<boolean> {
  const anyApplies = async (effect: string): Promise<boolean> => {
    for (const { Condition, ...statement } of policy.Statement) {
      if (statement.Effect !== effect || !holds(Condition, access)) continue;
      const policies = policiesWith({ ...statement, Effect: 'Allow' });
      const response = await runSimulation(simulation(principal, { ...access, context: {} }, policies), {});
      // A malformed statement or an unknown action must not pass for a denial.
      if (response.resultType === 'error') throw new Error(JSON.stringify(response.errors));
      if (response.overallResult === 'Allowed') return true;
    }
    return false;
  };
  return (await anyApplies('Allow')) && !(await anyApplies('Deny'));
}

/** Whether a role with just this policy may do that. A KMS key has the default policy, which leaves it to IAM. */
export function permits(policy: Policy, access: Access): Promise<boolean> {
  const toIam = { Effect: 'Allow', Principal: { AWS: `arn:aws:iam::${ACCOUNT}:root` }, Action: 'kms:*', Resource: '*' };
  const onKey = access.action.startsWith('kms:') && { resourcePolicy: policyOf(toIam) };
  return isAllowed(policy, ROLE, access, (statement) => ({ ...asIdentity(statement), ...onKey }));
}

/** Those that it may not do, each once. */
export async function deniedAmong(policy: Policy, accesses: readonly Access[]): Promise<Access[]> {
  const denied = [];
  for (const access of new Map(accesses.map((each) => [JSON.stringify(each), each])).values())
    if (!(await permits(policy, access))) denied.push(access);
  return denied;
}

/** Whether a role with this trust policy can be assumed with an OIDC token that has these claims. */
export function trusts(
  policy: Policy,
  { issuer, sub, aud = 'sts.amazonaws.com' }: { issuer: string; sub: string; aud?: string },
): Promise<boolean> {
  const context = { [`${issuer}:sub`]: sub, [`${issuer}:aud`]: aud };
  return isAllowed(
    policy,
    `arn:aws:iam::${ACCOUNT}:oidc-provider/${issuer}`,
    { action: 'sts:AssumeRoleWithWebIdentity', resource: ROLE, context },
    (statement) => ({ resourcePolicy: policyOf(statement) }),
  );
}
