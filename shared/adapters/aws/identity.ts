import { GetCallerIdentityCommand, STSClient } from '@aws-sdk/client-sts';
import * as z from 'zod';
import { awsError, clientConfig, type AwsOptions } from '../../model/aws/calls.ts';
import { InputError } from '../../model/errors.ts';
import { parseAs } from '../../model/schema.ts';

/** Who we are and where, by the SDK's standard settings. */
export async function callerIdentity(aws?: AwsOptions): Promise<{ account: string; region: string; arn: string }> {
  const client = new STSClient(clientConfig(aws));
  const region = await client.config.region().catch(() => {
    throw new InputError('no AWS region is set. Set AWS_REGION, or AWS_PROFILE to a profile that has one.');
  });
  const reply = await client.send(new GetCallerIdentityCommand()).catch((error: unknown) => {
    throw awsError(error, 'GetCallerIdentity');
  });
  const { Account, Arn } = parseAs(z.object({ Account: z.string(), Arn: z.string() }), reply, "STS's reply");
  return { account: Account, region, arn: Arn };
}
