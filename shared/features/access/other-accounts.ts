import type { SecretHead } from '../../ports/services/secrets.ts';
import type { Reader } from './result.ts';

/** The AWS accounts that have the secret's value in a secret of their own. One that is detached keeps the last value. */
export function readersByReplication({ inOtherAccounts = [] }: SecretHead, cluster: string | undefined): Reader[] {
  return inOtherAccounts.map(({ arn, role, status }) => {
    const [, partition = '', , , account = ''] = arn.split(':');
    return {
      via: 'iam',
      kind: 'AWS',
      subject: `arn:${partition}:iam::${account}:root`,
      can: 'read',
      cluster,
      verbs: ['secretsmanager:GetSecretValue'],
      on: `secret ${arn}`,
      through: `cross-account ${role} (${status}), for whomever that account allows`,
    };
  });
}
