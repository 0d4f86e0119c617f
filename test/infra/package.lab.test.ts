import { mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Ajv } from 'ajv';
import { parse } from 'yaml';
import { cdk, cdkSettings } from '../../lab/stack/cdk.ts';
import { copyRepository } from '../support/clone.ts';
import { outputOf, runProgram, scratchFolder } from '../../lab/servers/process.ts';
import { deployment, describeLab } from '../support/lab.ts';

const manifest = JSON.parse(readFileSync('package.json', 'utf8'));
const SLOW = 1_200_000;
const CDK_APP = `
import { App, Stack } from 'aws-cdk-lib';
import { AccountRootPrincipal, Role } from 'aws-cdk-lib/aws-iam';
import { Tokenwheel } from 'tokenwheel/cdk';

const app = new App({ outdir: 'cdk.out' });
const stack = new Stack(app, 'Mine');
const wheel = new Tokenwheel(stack, 'Wheel', { configFile: 'tokenwheel.yaml' });
wheel.grantRead(new Role(stack, 'Ci', { assumedBy: new AccountRootPrincipal() }), 'ci');
app.synth();
`;
/** It throws at the first call that fails. Its cache outlasts the test, so only a 401 can make it read again. */
const CALLING = `
import { AuthenticationV1Api } from '@kubernetes/client-node';
import { execFile } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';
import { kubeConfig } from 'tokenwheel/kubernetes';
const api = (await kubeConfig({ credential: 'ci', cluster: 'hub', maxAge: 3_600_000 })).makeApiClient(AuthenticationV1Api);
const ids = [];
const call = async () => ids.push((await api.createSelfSubjectReview({ body: {} })).status.userInfo.extra['authentication.kubernetes.io/credential-id'][0]);
let revoked;
promisify(execFile)('node_modules/.bin/tokenwheel', ['rotate', 'ci', '--revoke-now']).then(() => (revoked = true));
for (; !revoked; await sleep(100)) await call();
await call();
console.log(JSON.stringify({ made: ids.length, tokens: new Set(ids).size }));
`;

const TYPED = `
import { CoreV1Api } from '@kubernetes/client-node';
import { kubeConfig } from 'tokenwheel/kubernetes';
export const pods = async () => (await kubeConfig({ mirror: 'ci' })).makeApiClient(CoreV1Api).listPodForAllNamespaces();
import type { Stack } from 'aws-cdk-lib';
import { connect, mirrorReader } from 'tokenwheel';
import { Tokenwheel } from 'tokenwheel/cdk';

export async function use(stack: Stack): Promise<[string, Date | undefined]> {
  const serviceAccountToken = { namespace: 'ci', name: 'ci' };
  new Tokenwheel(stack, 'A', { config: { version: 1, credentials: { ci: { clusters: '*', serviceAccountToken } } } });
  // @ts-expect-error A source's own keys are typed.
  new Tokenwheel(stack, 'B', { config: { version: 1, credentials: { ci: { serviceAccountToken: { nam: 'ci' } } } } });
  const [slot] = (await (await connect()).status()).slots;
  // @ts-expect-error So is a slot's state.
  if (slot.state === 'fine') throw new Error();
  return [slot.cluster, (await mirrorReader({ credential: 'ci', cluster: 'hub' }).get()).expiresAt];
}
`;

const scratch = scratchFolder();
afterAll(() => scratch.remove());

test('the JSON Schema takes the sample configuration, and marks a mistyped key of a source', () => {
  const validate = new Ajv({ strict: false, validateFormats: false, unicodeRegExp: true }).compile(
    JSON.parse(readFileSync('dist/schema.json', 'utf8')),
  );
  const sample = readFileSync('tokenwheel.yaml', 'utf8');
  expect([validate(parse(sample)), validate.errors]).toEqual([true, null]);
  expect(validate(parse(sample.replace('create:', 'creat:')))).toBe(false);
  expect(validate.errors[0].params).toEqual({ additionalProperty: 'creat' });
});

test("the webhook's bundle carries no Kubernetes client, and the command line no CDK", () => {
  const holds = (folder: string, text: string) =>
    readdirSync(folder).some((file) => readFileSync(join(folder, file), 'utf8').includes(text));
  const client = 'v4.channel.k8s.io';
  expect([holds('dist/functions/reconcile', client), holds('dist/functions/webhook', client)]).toEqual([true, false]);
  const cdkClass = 'jsii.rtti';
  expect(readFileSync('node_modules/aws-cdk-lib/core/lib/stack.js', 'utf8')).toContain(cdkClass);
  expect(holds('dist/cli', cdkClass)).toBe(false);
});

describeLab('a copy of the repository', () => {
  const clone = join(scratch.path, 'clone');

  beforeAll(async () => {
    await copyRepository(clone);
  }, SLOW);

  test(
    'synthesizes with no AWS identity and no finding of cdk-nag, and names the line of a bad configuration',
    async () => {
      const env = {
        PATH: process.env.PATH,
        HOME: scratch.path,
        AWS_EC2_METADATA_DISABLED: 'true',
        ...cdkSettings({ aws: 'http://127.0.0.1:1', folder: scratch.path }),
      };
      const context = ['--context', 'nag=true', '--context', 'concurrency=5'];
      expect(await cdk(['synth', '--quiet', ...context], { cwd: clone, env })).toMatchObject({ code: 0 });
      const template = readFileSync(join(clone, 'cdk.out/tokenwheel.template.json'), 'utf8');
      expect(template).toContain('Custom::TokenwheelConfiguration');
      expect(template).toContain('"MaximumConcurrency": 5\n');
      writeFileSync(join(clone, 'tokenwheel.yaml'), 'version: 1\nsetings: {}\n');
      const refusal = await cdk(['synth', '--build', 'true'], { cwd: clone, env });
      expect(refusal).toMatchObject({
        code: 1,
        stderr: expect.stringMatching(/tokenwheel.yaml:2: .*Did you mean "settings"/),
      });
    },
    SLOW,
  );

  describe('packed, and installed in another project', () => {
    const cwd = join(scratch.path, 'user');

    beforeAll(async () => {
      // The rest of `prepare`: the CDK has just run the build.
      await outputOf('npx', ['tsx', 'scripts/declarations.ts'], { cwd: clone });
      const tarball = (await outputOf('npm', ['pack', '--silent', '--ignore-scripts'], { cwd: clone })).trim();
      mkdirSync(cwd);
      writeFileSync(join(cwd, 'package.json'), '{}');
      await outputOf('npm', ['install', '--prefer-offline', '--no-audit', join(clone, tarball)], { cwd });
      // The user's own CDK. Unpacking it anew would take longer than all the rest.
      for (const peer of Object.keys(manifest.peerDependencies))
        symlinkSync(resolve('node_modules', peer), join(cwd, 'node_modules', peer));
    }, SLOW);

    test('loads client-node only for tokenwheel/kubernetes', () => {
      const folder = join(cwd, 'node_modules/tokenwheel/dist/library');
      const naming = readdirSync(folder).filter((file) =>
        readFileSync(join(folder, file), 'utf8').includes('@kubernetes/client-node'),
      );
      expect(naming).toEqual(['kubernetes.js']);
    });

    test(
      'mints a token, reads it from CommonJS, calls a cluster through its revocation, and synthesizes an app',
      async () => {
        const wheel = await deployment({ table: false });
        const settings = { cwd, env: wheel.env };
        const cli = (...args: string[]) => outputOf(join(cwd, 'node_modules/.bin/tokenwheel'), args, settings);
        const credential = `{clusters: "*", serviceAccountToken: {namespace: ${wheel.namespace}, name: ci, create: true}}`;
        writeFileSync(
          join(cwd, 'tokenwheel.yaml'),
          `version: 1\nsettings: {settle: 1s}\ncredentials:\n  ci: ${credential}\n`,
        );
        await cli('init');
        await cli('clusters', 'add', 'hub', '--as-is', '--kubeconfig', wheel.clusters.hub.kubeconfigFile);
        await cli('apply', 'tokenwheel.yaml');
        await cli('run');
        const kubeconfig = await cli('get', 'ci', '--field', 'kubeconfig');
        expect(await wheel.accepts(kubeconfig)).toBe(true);

        const reading = `const { connect, mirrorReader } = require('tokenwheel');
        connect().then((client) => client.rotate('ci')).then(() => mirrorReader({ credential: 'ci', cluster: 'hub' }).get())
          .then((value) => console.log(value.text('kubeconfig')))`;
        const next = await outputOf(process.execPath, ['--eval', reading], settings);
        expect([next.trim() === kubeconfig.trim(), await wheel.accepts(next)]).toEqual([false, true]);

        writeFileSync(join(cwd, 'calling.mjs'), CALLING);
        const calls = JSON.parse(await outputOf(process.execPath, ['calling.mjs'], settings));
        expect([calls.made > 5, calls.tokens, await wheel.accepts(next)]).toEqual([true, 2, false]);

        writeFileSync(join(cwd, 'app.mjs'), CDK_APP);
        await outputOf(process.execPath, ['app.mjs'], { cwd });
        expect(readFileSync(join(cwd, 'cdk.out/Mine.template.json'), 'utf8')).toContain('tokenwheel/credentials/ci/*');
      },
      SLOW,
    );

    test(
      'has its types',
      async () => {
        writeFileSync(join(cwd, 'typed.ts'), TYPED);
        const args = ['typed.ts', '--noEmit', '--strict', '--skipLibCheck', '--module', 'nodenext'];
        expect(await runProgram(resolve('node_modules/.bin/tsc'), args, { cwd })).toMatchObject({
          code: 0,
          stdout: '',
        });
      },
      SLOW,
    );
  });
});
