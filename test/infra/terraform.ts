// `npm run terraform`: OpenTofu and the AWS provider apply the examples to moto, and `serve` then works within the policy.
// It is no part of `npm test`, since the provider is a download of 300 MB.
import assert from 'node:assert/strict';
import { mkdirSync, readFileSync, symlinkSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { DescribeContinuousBackupsCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { glob } from 'tinyglobby';
import { awsCalls } from '../../lab/servers/aws.ts';
import { build, BUILT_CLI } from '../../lab/servers/build.ts';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { eventually } from '../../lab/servers/eventually.ts';
import { installTools } from '../../lab/servers/install.ts';
import { openLab } from '../../lab/servers/lab.ts';
import { freePort, outputOf, runProgram, startServer } from '../../lab/servers/process.ts';
import { accessesOf } from '../../lab/stack/accesses.ts';
import { deniedAmong } from '../../lab/stack/iam.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = 'true';
const TOOLS = { name: 'opentofu', packages: ['opentofu=1.11.5', 'terraform-provider-aws=6.46.0'] };
const [bin, lab] = await Promise.all([installTools(TOOLS), openLab(), build('cli')]);
const wheel = await openDeployment(lab.state, { table: false });
const { name, namespace, folder, clusters } = wheel;

async function cli(...args: string[]) {
  const { code, stdout, stderr } = await wheel.cli(args);
  assert.equal(code, 0, stdout + stderr);
  return stdout;
}

const tofuEnv = {
  ...wheel.env,
  HOME: folder,
  TF_CLI_CONFIG_FILE: wheel.file('tofurc', ''),
  CHECKPOINT_DISABLE: '1',
  TF_VAR_kubeconfig: clusters.hub.kubeconfig,
};
const tofu = (...args: string[]) => outputOf(join(bin, 'tofu'), [...args, '-no-color'], { cwd: folder, env: tofuEnv });
// conda-forge files the provider under Terraform's registry, and OpenTofu looks under its own.
async function providerFolder(): Promise<string> {
  const mirror = join(folder, 'providers');
  const wanted = /provider\[([^/]+)\//.exec(await tofu('get').then(() => tofu('providers')))[1];
  const [installed] = await glob('plugins/*/hashicorp/aws/*/*', {
    cwd: dirname(bin),
    onlyDirectories: true,
    expandDirectories: false,
  });
  const link = join(mirror, wanted, ...installed.split('/').filter(Boolean).slice(2));
  mkdirSync(dirname(link), { recursive: true });
  symlinkSync(join(dirname(bin), installed), link);
  return mirror;
}

try {
  const token = { namespace, name: 'ci', create: true, bindings: [{ clusterRole: 'view', namespaces: [namespace] }] };
  const config = wheel.file(
    'tokenwheel.yaml',
    JSON.stringify({
      version: 1,
      settings: { settle: '1s', minInterval: '2s' },
      credentials: {
        ci: {
          clusters: 'env=prod',
          serviceAccountToken: token,
          overlap: '1s',
          mirror: { name: `ci-${name}/{{cluster}}` },
        },
      },
      secrets: {
        copy: { from: 'ci', clusters: 'role=hub', metadata: { namespace, name: 'ci' }, format: 'kubeconfig' },
      },
    }),
  );
  wheel.file('serve-policy.json', await cli('policy', '--serve', '--config', config));
  wheel.file(
    'main.tf',
    `provider "aws" {}
    variable "kubeconfig" { ephemeral = true }
    module "serve" {
      source      = "${resolve('examples/terraform/serve')}"
      name        = "${name}"
      policy_file = "serve-policy.json"
    }
    module "hub" {
      source     = "${resolve('examples/terraform/cluster')}"
      deployment = "${name}"
      name       = "hub"
      labels     = { role = "hub" }
      kubeconfig = var.kubeconfig
    }`,
  );
  await tofu('init', `-plugin-dir=${await providerFolder()}`);
  console.log(/Apply complete.*/.exec(await tofu('apply', '-auto-approve'))[0]);
  const state = readFileSync(join(folder, 'terraform.tfstate'), 'utf8');
  assert(!state.includes(clusters.hub.login.token), 'the state holds the kubeconfig');
  const { resources } = JSON.parse(state);
  const policy = JSON.parse(
    resources.find(({ type }) => type === 'aws_iam_role_policy').instances[0].attributes.policy,
  );
  const backups = await new DynamoDBClient(wheel.aws).send(new DescribeContinuousBackupsCommand({ TableName: name }));
  assert.equal(
    backups.ContinuousBackupsDescription.PointInTimeRecoveryDescription.PointInTimeRecoveryStatus,
    'ENABLED',
  );

  await cli('apply', config);
  await cli('clusters', 'add', 'edge', '--kubeconfig', clusters.edge.kubeconfigFile, '--label', 'env=prod');
  const [port, key] = [await freePort(), 'LABSERVE'];
  const server = await startServer(process.execPath, [BUILT_CLI, 'serve', '--port', String(port)], {
    folder,
    env: { ...wheel.env, AWS_ACCESS_KEY_ID: key },
    ready: async () => (await fetch(`http://127.0.0.1:${port}/healthz`)).ok,
  });
  const delivered = async () =>
    atob(await clusters.hub.kubectl(['get', 'secret', 'ci', '-n', namespace, '-o', 'jsonpath={.data.value}']));
  const first = await eventually(delivered);
  assert(await wheel.accepts(first));
  await cli('rotate', 'ci', '--revoke-now', '--remote');
  await cli('sweep', '--remote');
  assert.deepEqual([await wheel.accepts(first), await wheel.accepts(await delivered())], [false, true]);
  await server.stop();

  const accesses = (await awsCalls(lab.state.aws, key)).flatMap(accessesOf);
  assert(accesses.some(({ action }) => action === 'secretsmanager:UpdateSecretVersionStage'));
  assert.deepEqual(await deniedAmong(policy, accesses), []);
  console.log(
    `serve minted, delivered, rotated, revoked and swept in ${accesses.length} calls, all within the role's policy.`,
  );
  const drift = await runProgram(join(bin, 'tofu'), ['plan', '-detailed-exitcode', '-no-color'], {
    cwd: folder,
    env: tofuEnv,
  });
  assert.equal(drift.code, 0, drift.stdout + drift.stderr);
  console.log('A second plan finds nothing to change.');
  await cli('uninstall', '--confirm');
} finally {
  await lab.stop();
}
