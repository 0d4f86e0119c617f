// `npm run upgrade`: deploys the release of format 2 to moto, and then this tree over it. It needs the repository's history.
import assert from 'node:assert/strict';
import { mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { eventually } from '../../lab/servers/eventually.ts';
import { openLab } from '../../lab/servers/lab.ts';
import { outputOf } from '../../lab/servers/process.ts';
import { bootstrapAndDeploy, cdkSettings } from '../../lab/stack/cdk.ts';
import { startRunner } from '../../lab/stack/runner.ts';
import { copyRepository } from '../support/clone.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
const [RELEASE = 'ef03966'] = process.argv.slice(2);
const lab = await openLab();
const { env: settings, clusters, namespace, accepts, folder } = await openDeployment(lab.state, { table: false });
const env = { ...settings, ...cdkSettings(lab.state), TOKENWHEEL_NAME: 'tokenwheel' };
const complaints = [];
const runner = await startRunner(lab.state, { minute: 3000, complain: (line) => complaints.push(line) });
const [before, after] = [join(folder, 'before'), join(folder, 'after')];
const cli = async (cwd: string, ...args: string[]) =>
  JSON.parse(await outputOf(process.execPath, ['dist/cli/main.js', ...args, '--json'], { cwd, env }));
const config = JSON.stringify({
  version: 1,
  settings: { settle: '2s' },
  credentials: { ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } } },
  secrets: { copy: { from: 'ci', clusters: ['hub'], metadata: { namespace, name: 'ci-{{sourceCluster}}' } } },
});

async function deploy(cwd: string) {
  writeFileSync(join(cwd, 'tokenwheel.yaml'), config);
  return /RoleArn = (.+)/.exec(await bootstrapAndDeploy({ cwd, env }))[1];
}

/** Every token's anchor, own access included, and each delivered Secret, as the clusters have them. */
async function inClusters() {
  const list = [
    'get',
    'secrets',
    '-A',
    '-o',
    'jsonpath={range .items[*]}{.metadata.namespace} {.metadata.uid} {.data.token}{"\\n"}{end}',
  ];
  const lines = await Promise.all([clusters.hub, clusters.edge].map(({ kubectl }) => kubectl(list)));
  return lines.flatMap((text) =>
    text.split('\n').filter((line) => line.startsWith(`${namespace} `) || line.startsWith('tokenwheel ')),
  );
}

async function settled(cwd: string) {
  const { slots, deliveries } = await cli(cwd, 'status');
  assert.deepEqual(
    [...slots, ...deliveries].map(({ state }) => state),
    Array(4).fill('ready'),
  );
  return slots.map(({ generation }) => generation);
}

try {
  mkdirSync(before);
  await outputOf('sh', ['-c', 'git archive "$1" | tar -x -C "$2"', 'sh', RELEASE, before]);
  symlinkSync(resolve('node_modules'), join(before, 'node_modules'));
  const role = await deploy(before);
  for (const name of ['hub', 'edge'])
    await cli(before, 'clusters', 'add', name, '--kubeconfig', clusters[name].kubeconfigFile);
  const generations = await eventually(() => settled(before), { interval: 2000 });
  await sleep(10_000);
  const objects = await inClusters();
  console.log(
    `${RELEASE} is deployed, with ${generations.length} tokens, and ${objects.length} Secrets in its clusters.`,
  );

  await copyRepository(after);
  assert.equal(await deploy(after), role);
  await cli(after, 'run', '--resync', '--remote');
  await cli(after, 'sweep', '--remote');
  await sleep(10_000);
  assert.deepEqual(await settled(after), generations);
  assert.deepEqual(await inClusters(), objects);
  assert(await accepts((await cli(after, 'get', 'ci', '--cluster', 'edge')).kubeconfig));
  console.log(
    'This tree is deployed over it, and has resynced and swept. The role, the tokens and the Secrets are the same.',
  );
  await cli(after, 'uninstall', '--confirm');
} finally {
  await runner.stop();
  await lab.stop();
}
assert.deepEqual(complaints, []);
