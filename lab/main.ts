import { Command } from 'commander';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createTable } from '../shared/adapters/aws/create-table.ts';
import { messageOf } from '../shared/model/errors.ts';
import { awsClientConfig, awsSettings, leadsElsewhere } from './servers/aws.ts';
import { BUILT_CLI } from './servers/build.ts';
import { CLUSTER_NAMES, startLab, type LabState } from './servers/lab.ts';
import { bootstrapAndDeploy, cdkSettings } from './stack/cdk.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

const NAME = 'tokenwheel';
const ACCESS_KEY = 'LAB';

function quoted(text: string): string {
  return /^[\w./:=-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** For a POSIX shell: puts `tokenwheel` and `kubectl` on PATH, and points both at the lab. */
function environment({ aws, bin, clusters, folder }: LabState): string {
  const launcher = (name: string, ...command: string[]): void =>
    writeFileSync(join(folder, name), `#!/bin/sh\nexec ${command.map(quoted).join(' ')} "$@"\n`, { mode: 0o700 });
  launcher('tokenwheel', process.execPath, BUILT_CLI);
  launcher('kubectl', join(bin, 'kubectl'));
  const variables = {
    ...awsSettings(aws, ACCESS_KEY),
    TOKENWHEEL_NAME: NAME,
    KUBECONFIG: CLUSTER_NAMES.map((name) => clusters[name].kubeconfigFile).join(':'),
    LAB: folder,
    ...cdkSettings({ aws, folder }),
  };
  const inherited = Object.keys(process.env).filter((name) => leadsElsewhere(name) && !(name in variables));
  return [
    `unset ${[...new Set(['AWS_PROFILE', 'AWS_SESSION_TOKEN', ...inherited])].join(' ')}`,
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quoted(value)}`),
    'export PATH="$LAB:$PATH"',
    '',
  ].join('\n');
}

/** Gives what is to be said of it, and how to stop it. */
async function deployStack(state: LabState): Promise<{ text: string; stop: () => Promise<void> }> {
  const { startRunner } = await import('./stack/runner.ts');
  const { logFile, stop } = await startRunner(state, { complain: (line) => console.error(`warning: ${line}`) });
  const inherited = Object.entries(process.env).filter(([name]) => !leadsElsewhere(name));
  const env = { ...Object.fromEntries(inherited), ...awsSettings(state.aws, ACCESS_KEY), ...cdkSettings(state) };
  console.error('Running `cdk bootstrap` and `cdk deploy` against moto.');
  const outputs = await bootstrapAndDeploy({ env });
  const text = `  npx cdk deploy      # after a change to tokenwheel.yaml
  tokenwheel clusters add edge --context edge --label env=prod
  tokenwheel run --remote && tokenwheel status
  tokenwheel selftest

The stack is deployed. Stand-ins run its functions, which log to ${logFile}.
${outputs}`;
  return { text, stop };
}

const WITHOUT_STACK = `  tokenwheel apply tokenwheel.yaml
  tokenwheel clusters add edge --kubeconfig "$LAB/edge/kubeconfig" --label env=prod
  tokenwheel run && tokenwheel status
  tokenwheel get viewer --field kubeconfig

Nothing runs on a schedule here, and --remote has no worker, until you start \`tokenwheel serve\`.
`;

async function serve({ state: stateFile, stack }: { state?: string; stack?: boolean }): Promise<void> {
  const { state, stop } = await startLab();
  const deployed = stack ? await deployStack(state) : undefined;
  if (!deployed) await createTable(NAME, awsClientConfig(state.aws, ACCESS_KEY));
  const settings = environment(state);
  const settingsFile = join(state.folder, 'env');
  writeFileSync(settingsFile, settings);
  if (stateFile) writeFileSync(stateFile, JSON.stringify(state), { mode: 0o600 });
  const stopped = new Promise((resolve) => process.on('SIGINT', resolve).on('SIGTERM', resolve).on('SIGHUP', resolve));
  console.log(settings);
  console.error(`The lab is up: the clusters ${CLUSTER_NAMES.join(', ')}, and moto in place of AWS. "capped" grants tokens for an hour at most.
In another terminal, in this folder, try these. The first line sets the variables above.

  . ${quoted(settingsFile)}
  kubectl --context edge get namespaces
${deployed?.text ?? WITHOUT_STACK}Ctrl-C stops the lab and removes its data.`);
  await stopped;
  if (stateFile) rmSync(stateFile, { force: true });
  await deployed?.stop();
  await stop();
}

await new Command('npm run lab --')
  .description('Runs three kube-apiservers and moto on loopback, until it is stopped.')
  .option('--state <file>', 'write what TOKENWHEEL_LAB=<file> needs, so that tests and benches share these clusters')
  .option('--stack', 'deploy the CDK stack to moto, and run its functions')
  .action(serve)
  .parseAsync()
  .catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    process.exit(1);
  });
