import { Annotations, Stack } from 'aws-cdk-lib';
import { CompositePrincipal, Role, WebIdentityPrincipal, type IRole, type PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { Construct } from 'constructs';
import { trustsOf } from '../shared/features/policy/trust.ts';
import { InputError } from '../shared/model/errors.ts';
import { acknowledge } from './acknowledge.ts';

export interface PipelineRoleProps {
  /** The credential whose mirrors it reads. Give this or `plan`. */
  readonly credential?: string;
  /**
   * Just the mirror of this cluster.
   * @default - every cluster, with those that are added later
   */
  readonly cluster?: string;
  /**
   * It runs `plan --remote`, and reads no credential.
   * @default false
   */
  readonly plan?: boolean;
  /** `OWNER/REPO:ENVIRONMENT` or `OWNER/REPO:refs/...`. With neither, the branch `main`. */
  readonly github?: string;
  /** `GROUP/PROJECT:BRANCH` or `GROUP/PROJECT:refs/...`. With neither, the branch `main`. */
  readonly gitlab?: string;
  /**
   * A fixed name, so that a workflow can spell out the role's ARN.
   * @default - CloudFormation chooses one
   */
  readonly roleName?: string;
}

/** The identity provider is not made here: an account has one for each issuer, which other stacks share. */
export function addPipelineRole(
  scope: Construct,
  id: string,
  props: PipelineRoleProps,
  statements: readonly PolicyStatement[],
): IRole {
  const trusts = trustsOf((parts) => Stack.of(scope).formatArn(parts), props);
  if (trusts.length === 0) throw new InputError(`pipelineRole: nobody could assume "${id}". Give github or gitlab.`);
  const principals = trusts.map(({ provider, conditions }) => new WebIdentityPrincipal(provider, conditions));
  const role = new Role(scope, id, { roleName: props.roleName, assumedBy: new CompositePrincipal(...principals) });
  for (const statement of statements) role.addToPolicy(statement);
  for (const note of trusts.flatMap(({ notes }) => notes)) Annotations.of(role).addInfo(note);
  acknowledge(
    role,
    'IAM5',
    'Mirrors and clusters are made at run time, under fixed names; ListSecrets takes no resource; keys are limited by condition.',
  );
  return role;
}
