import type { PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { statementsFor, type Purpose } from '../shared/features/policy/policy.ts';
import { statementOf, type Permissions } from './permissions.ts';
import type { Blueprint } from './read-props.ts';

/** What `tokenwheel policy` prints for this purpose, with the stack's own key. */
export function readingStatements(
  { arn }: Permissions,
  { name, config }: Blueprint,
  defaultKey: IKey | undefined,
  purpose: Purpose,
): PolicyStatement[] {
  return statementsFor({ name, config, arn, defaultKey: defaultKey?.keyArn }, purpose).map(statementOf);
}
