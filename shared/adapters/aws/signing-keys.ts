import { GetSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { LRUCache } from 'lru-cache';
import { awsError, clientConfig, isAwsError, type AwsOptions } from '../../model/aws/calls.ts';
import { CURRENT_STAGE, PREVIOUS_STAGE } from '../../model/aws/secrets.ts';
import { SECOND } from '../../model/duration.ts';
import type { SigningKeys } from '../../ports/services/deps.ts';

/** Long enough that unsigned requests cannot run up calls, and short enough that a withdrawn key soon stops working. */
const KEPT = 5 * SECOND;

/** The `SigningKeys` port. */
export function signingKeys(home: string, aws?: AwsOptions): SigningKeys {
  const clients = new LRUCache<string, SecretsManagerClient>({
    max: 50,
    memoMethod: (region) => new SecretsManagerClient({ ...clientConfig(aws), region }),
  });
  const read = (SecretId: string, VersionStage: string): Promise<string | undefined> =>
    clients
      .memo(SecretId.startsWith('arn:') ? (SecretId.split(':')[3] ?? home) : home)
      .send(new GetSecretValueCommand({ SecretId, VersionStage }))
      .then(
        ({ SecretString }) => SecretString,
        (error: unknown) => {
          // No such secret or label, or the secret is scheduled for deletion.
          if (isAwsError(error, 'ResourceNotFoundException', 'InvalidRequestException')) return undefined;
          throw awsError(error, `GetSecretValue on ${SecretId}`);
        },
      );
  const keys = new LRUCache<string, string[]>({
    max: 1000,
    ttl: KEPT,
    fetchMethod: async (id) =>
      (await Promise.all([read(id, CURRENT_STAGE), read(id, PREVIOUS_STAGE)])).filter((key) => key !== undefined),
  });
  return (id) => keys.forceFetch(id);
}
