import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { randomBytes } from 'node:crypto';
import { cpSync, readFileSync, writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { parse, stringify } from 'yaml';
import { awsSettings } from '../../lab/servers/aws.ts';
import { AWS_CLI, installTools } from '../../lab/servers/install.ts';
import { attachLab } from '../../lab/servers/lab.ts';
import { runProgram } from '../../lab/servers/process.ts';
import { cdkSettings } from '../../lab/stack/cdk.ts';
import { startRunner } from '../../lab/stack/runner.ts';
import { copyRepository } from '../support/clone.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

const SLOW = 600_000;
const [DEPLOY, SUBSCRIBE, ADD, SELFTEST, ...more] = /## Deploy it\n[^]*?```sh\n([^]*?)\n```/
  .exec(readFileSync('README.md', 'utf8'))[1]
  .split('\n');

// One story, in an AWS account of its own. Nothing here starts a pass: only what the deployed template says does.
describeLab("the README's deployment, by the CDK's own command line", () => {
  let own, runner, helper, cwd, env, outputs;
  const complaints = [];
  const key = `whsec_${randomBytes(32).toString('base64')}`;
  const attempt = (line: string) => runProgram('sh', ['-c', line], { cwd, env });
  async function sh(line: string) {
    const { code, stdout, stderr } = await attempt(line);
    if (code !== 0) throw new Error(`${line} exited with ${code}:\n${stdout}${stderr.slice(-3000)}`);
    return { stdout, stderr };
  }
  const cli = async (args: string) => JSON.parse((await sh(`node dist/cli/main.js ${args} --json`)).stdout);
  const value = (credential: string) => cli(`get --mirror tokenwheel/credentials/${credential}/prod-eu`);
  const edit = (change) => {
    const config = parse(readFileSync(join(cwd, 'tokenwheel.yaml'), 'utf8'));
    change(config);
    writeFileSync(join(cwd, 'tokenwheel.yaml'), stringify(config));
  };

  beforeAll(async () => {
    [own, helper] = await Promise.all([attachLab(lab()), deployment({ table: false })]);
    cwd = join(own.state.folder, 'clone');
    const [aws] = await Promise.all([installTools(AWS_CLI), copyRepository(cwd)]);
    cpSync('dist', join(cwd, 'dist'), { recursive: true });
    // The user's own context, which the CDK reads beside the project's.
    writeFileSync(join(own.state.folder, '.cdk.json'), JSON.stringify({ context: { roleName: 'wheel-prod' } }));
    // Not whichever is on PATH: version 1 sends some calls to AWS, whatever `AWS_ENDPOINT_URL` says.
    const launcher = `#!/bin/sh\nexec '${join(aws, 'aws')}' --endpoint-url ${own.state.aws} "$@"\n`;
    writeFileSync(join(helper.folder, 'aws'), launcher, { mode: 0o700 });
    runner = await startRunner(own.state, { minute: 2000, complain: (line) => complaints.push(line) });
    env = {
      PATH: [helper.folder, process.env.PATH].join(delimiter),
      HOME: own.state.folder,
      KUBECONFIG: helper.clusters.edge.kubeconfigFile,
      ...awsSettings(own.state.aws, 'LAB'),
      ...cdkSettings(own.state),
      // The answer to its question.
      CDK_REQUIRE_APPROVAL: 'never',
      // `dist/` has just been built, and the test of the package has `npm` build it in a clone.
      CDK_BUILD: 'true',
      npm_config_ignore_scripts: 'true',
      npm_config_offline: 'true',
      npm_config_update_notifier: 'false',
    };
  }, SLOW);
  afterAll(async () => {
    await runner?.stop();
    await own?.stop();
  });

  test(
    'bootstraps and deploys, and passes selftest once someone has subscribed',
    async () => {
      expect(more).toEqual([]);
      const { stderr } = await sh(DEPLOY);
      outputs = Object.fromEntries([...stderr.matchAll(/^tokenwheel\.(\w+) = (.+)$/gm)].map((match) => match.slice(1)));
      const { Role } = JSON.parse((await sh('aws iam get-role --role-name wheel-prod')).stdout);
      expect(outputs.RoleArn).toBe(Role.Arn);
      await sh(SUBSCRIBE.replace('ALARM_TOPIC_ARN', outputs.AlarmTopicArn));
      await sh(ADD.replace('YOUR_ADMIN_CONTEXT', 'edge'));
      expect(await helper.accepts((await eventually(() => value('viewer'), { interval: 1000 })).kubeconfig)).toBe(true);
      expect((await sh(SELFTEST)).stdout).toMatch(/subscriber +passed/);
    },
    SLOW,
  );

  test(
    'takes a changed configuration, by which the schedule alone rotates a token and a signed webhook another',
    async () => {
      const before = await value('viewer');
      await sh(`aws secretsmanager create-secret --name tokenwheel/hooks/ci --secret-string '${key}'`);
      edit((config) => {
        Object.assign(config.settings, { settle: '1s', minInterval: '2s' });
        config.credentials.brisk = { ...structuredClone(config.credentials.viewer), renewAt: '10s' };
        config.webhooks = { ci: { secret: 'tokenwheel/hooks/ci', allow: ['rotate'] } };
      });
      await sh('npx cdk deploy');
      await eventually(
        async () => {
          const { events } = await cli('history --credential brisk');
          expect(events.map(({ action, actor }) => `${action} ${actor}`)).toEqual(
            expect.arrayContaining([
              expect.stringMatching(/^configured .*:stack\/tokenwheel\//),
              'minted schedule',
              'rotated schedule',
            ]),
          );
        },
        { interval: 2000 },
      );
      expect(await helper.accepts((await value('brisk')).kubeconfig)).toBe(true);
      expect((await value('viewer')).generation).toBe(before.generation);

      const body = JSON.stringify({ action: 'rotate', credential: 'viewer' });
      const send = async (signer: string) => {
        const now = new Date();
        const headers = {
          'webhook-id': 'first',
          'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
          'webhook-signature': new Webhook(signer).sign('first', now, body),
        };
        return fetch(`${outputs.ApiUrl}/v1/hooks/ci`, { method: 'POST', headers, body });
      };
      expect((await send(`whsec_${randomBytes(32).toString('base64')}`)).status).toBe(401);
      await eventually(async () => expect(await (await send(key)).json()).toMatchObject({ state: 'done' }), {
        interval: 1000,
      });
      expect((await value('viewer')).generation).not.toBe(before.generation);
    },
    SLOW,
  );

  test(
    'is uninstalled and destroyed, and leaves a dead token and its table',
    async () => {
      const { kubeconfig } = await value('viewer');
      await cli('uninstall --confirm');
      expect(await helper.accepts(kubeconfig)).toBe(false);
      await sh('npx cdk destroy --force --app cdk.out');
      expect((await sh('aws sqs list-queues')).stdout).not.toContain('tokenwheel');
      expect((await fetch(`${outputs.ApiUrl}/v1/hooks/ci`, { method: 'POST' })).status).toBe(404);
      expect((await cli('history --credential viewer')).events).toContainEqual(
        expect.objectContaining({ actor: 'webhook:ci' }),
      );
    },
    SLOW,
  );

  test('had every function run, with no call that its own role does not allow, and no key in its log', async () => {
    await runner.stop();
    const names = [...runner.judged].map((id) => /^Wheel([a-z]+)Function/.exec(id)[1]);
    expect(names.sort()).toEqual(['changed', 'configure', 'dispatch', 'reconcile', 'sweep', 'webhook']);
    expect(complaints).toEqual([]);
    const log = readFileSync(runner.logFile, 'utf8');
    expect([log.includes('"rotated"'), log.includes(key)]).toEqual([true, false]);
    runner = undefined;
  });
});
