import { GetAccountSettingsCommand, LambdaClient } from '@aws-sdk/client-lambda';
import * as z from 'zod';
import { awsError, clientConfig, type AwsOptions } from '../../model/aws/calls.ts';
import { parseAs } from '../../model/schema.ts';

const settingsSchema = z.object({ AccountLimit: z.object({ UnreservedConcurrentExecutions: z.number() }) });

/** How many invocations at once the account has left in this region for functions that reserve none. */
export async function unreservedConcurrency(aws?: AwsOptions): Promise<number> {
  const reply = await new LambdaClient(clientConfig(aws))
    .send(new GetAccountSettingsCommand())
    .catch((error: unknown) => {
      throw awsError(error, 'GetAccountSettings');
    });
  return parseAs(settingsSchema, reply, "Lambda's reply").AccountLimit.UnreservedConcurrentExecutions;
}
