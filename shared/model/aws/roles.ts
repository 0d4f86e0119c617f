import { fromTemporaryCredentials } from '@aws-sdk/credential-providers';
import type { AwsOptions } from './calls.ts';

/** The credentials of a role, assumed with those of this client configuration. With no role, its own. */
export function credentialsOf(
  clientConfig: AwsOptions,
  roleArn: string | undefined,
): ReturnType<typeof fromTemporaryCredentials> | AwsOptions['credentials'] {
  if (roleArn === undefined) return clientConfig.credentials;
  return fromTemporaryCredentials({
    masterCredentials: clientConfig.credentials,
    clientConfig,
    params: { RoleArn: roleArn, RoleSessionName: 'tokenwheel' },
  });
}
