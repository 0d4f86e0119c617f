import { GetWebIdentityTokenCommand, STSClient } from '@aws-sdk/client-sts';
import * as z from 'zod';
import { awsError, clientConfig, isAwsError } from '../../model/aws/calls.ts';
import { credentialsOf } from '../../model/aws/roles.ts';
import { InputError } from '../../model/errors.ts';
import { parseAs } from '../../model/schema.ts';
import type { ServiceEnvironment } from '../../model/service.ts';
import { TOKEN_SECONDS, type WebIdentity } from './api.ts';

const replySchema = z.object({ WebIdentityToken: z.string().min(1) });

function explained(error: unknown, audience: string, roleArn: string | undefined): Error {
  if (isAwsError(error, 'OutboundWebIdentityFederationDisabledException')) {
    return new InputError(
      `outbound identity federation is off in ${roleArn ? `the account of ${roleArn}` : 'this AWS account'}. Turn it on with \`aws iam enable-outbound-web-identity-federation\`.`,
    );
  }
  if (isAwsError(error, 'SessionDurationEscalationException'))
    return new InputError(`this AWS session ends within ${TOKEN_SECONDS} s, before its token would. Log in again.`);
  const failure = awsError(error, `GetWebIdentityToken for the audience "${audience}"`);
  if (!isAwsError(error, 'AccessDenied')) return failure;
  const cause = failure.message.replace(/\.? Grant it to this identity.*/, '');
  return new InputError(
    `${cause}. Allow ${roleArn ?? 'this identity'} sts:GetWebIdentityToken for it; the functions are allowed by \`cdk deploy\`.`,
  );
}

export function webIdentityClient({ deployment, aws }: ServiceEnvironment): WebIdentity {
  const clients = new Map<string | undefined, STSClient>();
  // STS's global endpoint does not have this call.
  const config = { ...clientConfig(aws), region: deployment.region };
  return {
    async token(audience, roleArn) {
      const client = clients.get(roleArn) ?? new STSClient({ ...config, credentials: credentialsOf(config, roleArn) });
      clients.set(roleArn, client);
      const command = new GetWebIdentityTokenCommand({
        Audience: [audience],
        DurationSeconds: TOKEN_SECONDS,
        SigningAlgorithm: 'RS256',
      });
      const reply = await client.send(command).catch((error: unknown) => {
        throw explained(error, audience, roleArn);
      });
      return parseAs(replySchema, reply, "STS's reply").WebIdentityToken;
    },
  };
}
