import { Agent as HttpAgent } from 'node:http';
import { Agent as HttpsAgent } from 'node:https';
import * as z from 'zod';
import { redact } from '../../lib/redact.ts';
import { SECOND } from '../duration.ts';
import { InputError, messageOf, Refused, Throttled } from '../errors.ts';
import { droppingStale } from './sockets.ts';

/** Overrides for the SDK's standard settings. */
export interface AwsOptions {
  region?: string;
  endpoint?: string;
  credentials?: { accessKeyId: string; secretAccessKey: string; sessionToken?: string };
}

interface Patience {
  maxAttempts: number;
  requestHandler: {
    requestTimeout: number;
    throwOnRequestTimeout: boolean;
    httpsAgent: HttpsAgent;
    httpAgent: HttpAgent;
  };
}

const POOL = { keepAlive: true, maxSockets: 256 };

/** The SDK has no time limit of its own, and gives up on throttling after three attempts. */
export function clientConfig(aws: AwsOptions = {}): AwsOptions & Patience {
  return {
    maxAttempts: 5,
    requestHandler: {
      requestTimeout: 10 * SECOND,
      throwOnRequestTimeout: true,
      httpsAgent: droppingStale(new HttpsAgent(POOL)),
      httpAgent: droppingStale(new HttpAgent(POOL)),
    },
    ...aws,
  };
}

// Not LimitExceededException, which the SDK also retries: from Secrets Manager it means a quota that waiting will not lift.
const THROTTLING: readonly string[] = [
  'Throttling',
  'ThrottlingException',
  'TooManyRequestsException',
  'RequestLimitExceeded',
  'RequestThrottled',
  'KmsThrottled',
  'ProvisionedThroughputExceededException',
];
const namedSchema = z
  .object({ name: z.string(), code: z.string().optional().catch(undefined) })
  .catch({ name: 'Error' });

/** After a retry, an earlier attempt may have gone through whatever the last one was told. */
const refusedOutright = z.object({
  $metadata: z.object({ httpStatusCode: z.literal([400, 403]), attempts: z.literal(1) }),
});

export function isAwsError(error: unknown, ...names: string[]): boolean {
  return names.includes(namedSchema.parse(error).name);
}

/** The error to throw for a failed call. It carries no cause: an SDK error holds the reply, and can quote the request. */
export function awsError(error: unknown, call: string, secret?: string): Error {
  const { name, code } = namedSchema.parse(error);
  if (THROTTLING.includes(name)) return new Throttled(`${call} is being throttled`);
  if (name === 'CredentialsProviderError') {
    return new InputError(`no AWS credentials were found (${messageOf(error)}). Set AWS_PROFILE, or log in again.`);
  }
  const fix = name.startsWith('AccessDenied')
    ? " Grant it to this identity; for the functions, see the construct's secretPrefixes and kmsKey."
    : '';
  const message = `${call} failed: ${name}: ${redact(messageOf(error) || (code ?? ''), [secret])}${fix}`;
  return refusedOutright.safeParse(error).success ? new Refused(400, message) : new Error(message);
}
