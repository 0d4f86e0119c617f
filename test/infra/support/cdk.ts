import { join, resolve } from 'node:path';
import { runProgram, type RunOptions } from '../../../lab/servers/process.ts';

/** The CDK's own command line, kept from every network. */
export function cdk(args: string[], { cwd, env }: RunOptions) {
  const quiet = { CDK_DISABLE_CLI_TELEMETRY: 'true', CDK_DISABLE_VERSION_CHECK: 'true', CDK_HOME: join(cwd, '.cdk') };
  const program = resolve('node_modules/aws-cdk/bin/cdk');
  return runProgram(process.execPath, [program, ...args, '--no-notices'], { cwd, env: { ...env, ...quiet } });
}
