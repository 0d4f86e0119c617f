import { ECRClient, GetAuthorizationTokenCommand } from '@aws-sdk/client-ecr';
import * as z from 'zod';
import { awsError, clientConfig, isAwsError } from '../../model/aws/calls.ts';
import { credentialsOf } from '../../model/aws/roles.ts';
import { InputError } from '../../model/errors.ts';
import { parseAs } from '../../model/schema.ts';
import type { ServiceEnvironment } from '../../model/service.ts';
import { USERNAME, type Ecr } from './api.ts';

const grantSchema = z.object({
  authorizationToken: z
    .base64()
    .transform((token) => Buffer.from(token, 'base64').toString())
    .pipe(z.string().startsWith(`${USERNAME}:`)),
  expiresAt: z.date(),
});
const replySchema = z.object({ authorizationData: z.tuple([grantSchema], z.unknown()) });

function explained(error: unknown, region: string, roleArn: string | undefined): Error {
  // STS says AccessDenied, and ECR says AccessDeniedException.
  const assuming = roleArn !== undefined && isAwsError(error, 'AccessDenied');
  const failure = awsError(error, assuming ? `AssumeRole on ${roleArn}` : `GetAuthorizationToken in ${region}`);
  if (!assuming && !isAwsError(error, 'AccessDeniedException')) return failure;
  const fix = assuming
    ? 'Let that role trust this identity'
    : `Allow ${roleArn ?? 'this identity'} ecr:GetAuthorizationToken`;
  const cause = failure.message.replace(/\.? Grant it to this identity.*/, '');
  return new InputError(`${cause}. ${fix}; the functions get their own rights by \`cdk deploy\`.`);
}

export function ecrClient({ aws }: ServiceEnvironment): Ecr {
  return {
    async login({ region, roleArn }) {
      const config = { ...clientConfig(aws), region };
      // A new session each time: after a leak, the role's earlier sessions may have been revoked.
      const client = new ECRClient({ ...config, credentials: credentialsOf(config, roleArn) });
      const reply = await client.send(new GetAuthorizationTokenCommand({})).catch((error: unknown) => {
        throw explained(error, region, roleArn);
      });
      const [{ authorizationToken, expiresAt }] = parseAs(replySchema, reply, "ECR's reply").authorizationData;
      return { password: authorizationToken.slice(USERNAME.length + 1), expiresAt: expiresAt.getTime() };
    },

    hostOf(account, region) {
      // The SDK knows each partition's domain.
      const { hostname } = new ECRClient({ region }).config.endpointProvider({ Region: region }).url;
      return `${account}.dkr.ecr.${hostname.slice(hostname.indexOf(region))}`;
    },
  };
}
