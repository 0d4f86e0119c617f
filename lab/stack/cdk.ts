import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { LabState } from '../servers/lab.ts';
import { runProgram, type Outcome, type RunOptions } from '../servers/process.ts';

const PROGRAM = fileURLToPath(new URL('../../node_modules/aws-cdk/bin/cdk', import.meta.url));

/** Beside `awsSettings`: what keeps the CDK's command line from every other network, and its cache out of the user's. */
export function cdkSettings({ aws, folder }: Pick<LabState, 'aws' | 'folder'>): Record<string, string> {
  return {
    CDK_DISABLE_CLI_TELEMETRY: 'true',
    CDK_DISABLE_VERSION_CHECK: 'true',
    CDK_NOTICES: 'false',
    CDK_HOME: join(folder, '.cdk'),
    // moto finds the bucket in a template's URL only after this host.
    AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION: aws.replace('127.0.0.1', 'localhost'),
  };
}

/** The CDK's own command line. `env` must hold `cdkSettings`. */
export function cdk(args: readonly string[], options: RunOptions): Promise<Outcome> {
  return runProgram(process.execPath, [PROGRAM, ...args], options);
}

/** The README's first step, with its question answered. */
export async function bootstrapAndDeploy(options: RunOptions): Promise<string> {
  let said = '';
  for (const args of [['bootstrap'], ['deploy', '--require-approval', 'never']]) {
    const { code, stderr } = await cdk(args, options);
    if (code !== 0) throw new Error(`cdk ${args.join(' ')} exited with ${code}: ${stderr.slice(-2000)}`);
    said = stderr;
  }
  return /^Outputs:\n(.+\n)+?(?=Stack ARN|\n)/m.exec(said)?.[0] ?? '';
}
