import { devNull } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import * as z from 'zod';
import type { Ground } from './kubernetes.ts';
import { freePort, startServer, type Server } from './process.ts';

export const REGION = 'us-east-1';
export const ACCOUNT = '123456789012';
/** moto checks no signature. */
const SECRET_ACCESS_KEY = 'lab';

/** moto, a stand-in for AWS, behind `moto_front.py`. */
export async function startAws({ bin, folder }: Ground): Promise<Server & { url: string }> {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const args = ['-I', fileURLToPath(new URL('moto_front.py', import.meta.url)), String(port)];
  const ready = async (): Promise<boolean> => (await fetch(`${url}/_lab/calls`)).ok;
  const env = awsSettings(url, 'LAB');
  return { url, ...(await startServer(join(bin, 'python'), args, { folder, env, ready })) };
}

export interface AwsClientConfig {
  endpoint: string;
  region: string;
  credentials: { accessKeyId: string; secretAccessKey: string };
}

export function awsClientConfig(url: string, accessKeyId: string): AwsClientConfig {
  return { endpoint: url, region: REGION, credentials: { accessKeyId, secretAccessKey: SECRET_ACCESS_KEY } };
}

/** The variables that send every AWS client to the lab, and nowhere else. */
export function awsSettings(url: string, accessKeyId: string): Record<string, string> {
  return {
    AWS_ENDPOINT_URL: url,
    AWS_REGION: REGION,
    AWS_DEFAULT_REGION: REGION,
    AWS_ACCESS_KEY_ID: accessKeyId,
    AWS_SECRET_ACCESS_KEY: SECRET_ACCESS_KEY,
    AWS_CONFIG_FILE: devNull,
    AWS_SHARED_CREDENTIALS_FILE: devNull,
    AWS_EC2_METADATA_DISABLED: 'true',
  };
}

/** Whether a variable of the user's could lead a client away from the lab. */
export function leadsElsewhere(variable: string): boolean {
  return /^(AWS_.*|KUBECONFIG|TOKENWHEEL_NAME|(https?|all)_proxy)$/i.test(variable);
}

const awsCallSchema = z.object({
  /** As signed: `secretsmanager`, `dynamodb`, `sqs`, `sts`, `eks`, `events`, `s3`. */
  service: z.string(),
  /** `GetSecretValue`. For a REST call other than EKS's, the method and the path. */
  action: z.string(),
  region: z.string(),
  accessKeyId: z.string(),
  /** Less `SecretString` and `SecretBinary`. */
  parameters: z.record(z.string(), z.unknown()),
  status: z.number(),
});
export type AwsCall = z.infer<typeof awsCallSchema>;

/** The calls so far, oldest first: those signed with this key, or all. `from` counts them all. */
export async function awsCalls(url: string, accessKeyId: string = '', from: number = 0): Promise<AwsCall[]> {
  const reply = await fetch(`${url}/_lab/calls?key=${accessKeyId}&from=${from}`);
  return z.array(awsCallSchema).parse(await reply.json());
}

/** Makes DescribeCluster give this address and authority for an EKS cluster. Until then it gives neither. */
export async function pointEks(url: string, name: string, to: { server: string; caCert: string }): Promise<void> {
  const body = JSON.stringify({ name, server: to.server, caCert: to.caCert });
  const reply = await fetch(`${url}/_lab/eks`, { method: 'POST', body });
  if (!reply.ok) throw new Error(await reply.text());
}
