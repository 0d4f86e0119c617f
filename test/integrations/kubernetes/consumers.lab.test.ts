import { AuthenticationV1Api, KubeConfig, Watch } from '@kubernetes/client-node';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { awsCalls } from '../../../lab/servers/aws.ts';
import { BUILT_CLI } from '../../../lab/servers/build.ts';
import { outputOf } from '../../../lab/servers/process.ts';
import { connect, mirrorReader } from '../../../library/index.ts';
import { kubeConfig } from '../../../library/kubernetes.ts';
import { deployment, describeLab, lab } from '../../support/lab.ts';

describeLab('consumers of a mirror', () => {
  let wheel;
  beforeAll(async () => {
    wheel = await deployment({ register: ['hub'] });
    const token = { clusters: '*', serviceAccountToken: { namespace: wheel.namespace, name: 'ci', create: true } };
    const field = (name: string) => ({ ...token, mirror: { field: name } });
    await wheel.configure({ credentials: { ci: token, plain: field('token'), file: field('kubeconfig') } });
    await wheel.run();
  });

  test('the reader gives a working token, and the next one after a rotation, by GetSecretValue alone', async () => {
    const accessKeyId = `${wheel.aws.credentials.accessKeyId}READER`;
    const aws = { ...wheel.aws, credentials: { ...wheel.aws.credentials, accessKeyId } };
    const reader = mirrorReader({ name: wheel.name, aws, credential: 'ci', cluster: 'hub' });
    const first = await reader.get();
    expect(await wheel.accepts(first.text('kubeconfig'))).toBe(true);

    const client = await connect({ name: wheel.name, aws: wheel.aws });
    const { state, slots } = await client.rotate('ci', { reason: 'from the library' });
    expect([state, (await reader.get()).generation]).toEqual(['done', first.generation]);
    const second = await reader.refresh(first);
    expect(second.generation).toBe(slots[0].generation);
    expect(await wheel.accepts(second.text('token'), wheel.clusters.hub)).toBe(true);
    expect((await awsCalls(aws.endpoint, accessKeyId)).map(({ action }) => action)).toEqual([
      'GetSecretValue',
      'GetSecretValue',
    ]);

    expect((await client.status()).slots).toContainEqual(expect.objectContaining({ generation: second.generation }));
    expect((await client.history({ credential: 'ci' })).at(-1)).toMatchObject({
      action: 'rotated',
      reason: 'from the library',
    });
  });

  test('client-node takes our kubeconfig as it is, and by kubeConfig also one that is the only field', async () => {
    const plain = new KubeConfig();
    plain.loadFromString((await wheel.mirror('ci')).kubeconfig);
    const following = await kubeConfig({ name: wheel.name, aws: wheel.aws, credential: 'file', cluster: 'hub' });
    for (const config of [plain, following]) {
      const { status } = await config.makeApiClient(AuthenticationV1Api).createSelfSubjectReview({ body: {} });
      expect(status.userInfo.username).toBe(`system:serviceaccount:${wheel.namespace}:ci`);
    }
  });

  test('a watch starts with the token in force, though the one at hand has been revoked', async () => {
    const config = await kubeConfig({ name: wheel.name, aws: wheel.aws, credential: 'file', cluster: 'hub' });
    expect((await wheel.cli(['rotate', 'file', '--revoke-now'])).code).toBe(0);
    const error = await new Promise((resolve) =>
      new Watch(config).watch('/api/v1/nodes', {}, () => undefined, resolve),
    );
    // It is let in, and has no right to nodes.
    expect(error.statusCode).toBe(403);
  });

  test('kubeConfig refuses a mirror with no kubeconfig, and one whose kubeconfig runs a program', async () => {
    const other = await deployment();
    const kubeconfig = other.clusters.hub.kubeconfig.replace(/token: .*/, 'exec: { command: sh, apiVersion: v1 }');
    for (const [name, text] of Object.entries({ runs: { kubeconfig }, none: { password: 'x' } }))
      await other.deps.secrets.create({
        name: `${other.name}/${name}`,
        text: JSON.stringify(text),
        versionId: randomUUID(),
        tags: {},
      });
    const copy = (name: string) => ({ secretsManager: { name: `${other.name}/${name}` } });
    await other.configure({ credentials: { runs: copy('runs'), none: copy('none') } });
    await other.run();
    const opening = (credential: string) => kubeConfig({ name: other.name, aws: other.aws, credential });
    await expect(opening('runs')).rejects.toThrow(/exec|program/);
    await expect(opening('none')).rejects.toThrow('the mirror has no kubeconfig, only password');
  });

  test("the reader knows a plain token's expiry, and says when a mirror is missing", async () => {
    const reading = (mirror: string) => mirrorReader({ aws: wheel.aws, mirror }).get();
    const value = await reading(`${wheel.name}/credentials/plain/hub`);
    // The server works out a token's `exp` and its reply's expiry from two readings of the clock.
    expect(Math.abs(value.expiresAt - Date.parse((await wheel.mirror('plain')).expiresAt))).toBeLessThanOrEqual(1000);
    expect(await wheel.accepts(value.text('value'), wheel.clusters.hub)).toBe(true);
    await expect(reading(`${wheel.name}/nothing`)).rejects.toThrow("holds no value of tokenwheel's");
    await expect(reading(`${wheel.name}/clusters/hub`)).rejects.toThrow("holds no value of tokenwheel's");
  });

  test.each([
    ['v1', () => ['ci', '--cluster', 'hub']],
    ['v1beta1', () => ['--mirror', `${wheel.name}/credentials/plain/hub`]],
  ])('kubectl signs in through get --exec-credential, as %s', async (version, which) => {
    const { server, caCert } = wheel.clusters.hub;
    const exec = {
      apiVersion: `client.authentication.k8s.io/${version}`,
      interactiveMode: 'Never',
      command: process.execPath,
      args: [BUILT_CLI, 'get', ...which(), '--exec-credential'],
    };
    const kubeconfig = {
      'current-context': 'hub',
      contexts: [{ name: 'hub', context: { cluster: 'hub', user: 'ci' } }],
      clusters: [{ name: 'hub', cluster: { server, 'certificate-authority': wheel.file('ca.pem', caCert) } }],
      users: [{ name: 'ci', user: { exec } }],
    };
    const flags = ['--kubeconfig', wheel.file('exec.json', JSON.stringify(kubeconfig)), '--cache-dir', wheel.folder];
    const whoami = await outputOf(join(lab().bin, 'kubectl'), [...flags, 'auth', 'whoami'], { env: wheel.env });
    expect(whoami).toContain(`system:serviceaccount:${wheel.namespace}:ci`);
  });

  test('trace finds each token in what kubectl prints of delivered Secrets', async () => {
    const own = await deployment({ register: ['hub'] });
    const { namespace } = own;
    const token = { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } };
    await own.configure({
      credentials: { bare: token, nested: token },
      secrets: {
        bare: { from: 'bare', metadata: { namespace, name: 'bare' } },
        nested: { from: 'nested', metadata: { namespace, name: 'nested' }, format: 'argoCd' },
      },
    });
    await own.run();
    const printed = (format) => own.clusters.hub.kubectl(['-n', namespace, 'get', 'secret', '-o', format]);
    const both = ['bare', 'nested'].map((credential) => ({ credential, accepted: true }));
    expect(await own.cli(['trace', '--json'], { input: await printed('yaml') })).toMatchObject({
      code: 0,
      json: { ...both[0], all: both },
    });
    const input = `${await printed('json')} twj.${'1'.repeat(16)}.${'2'.repeat(64)}`;
    const { code, stdout } = await own.cli(['trace'], { input });
    expect([code, stdout.match(/still accepted|Unknown|eyJ/g)]).toEqual([
      1,
      ['still accepted', 'still accepted', 'Unknown'],
    ]);
  });

  test('get refuses what is no bearer token, and a credential beside --mirror', async () => {
    const mirror = `${wheel.name}/credentials/file/hub`;
    const refusal = (stderr: string) => ({ code: 2, stdout: '', stderr: expect.stringContaining(stderr) });
    expect(await wheel.cli(['get', '--mirror', mirror, '--exec-credential'])).toMatchObject(
      refusal('not a bearer token'),
    );
    expect(await wheel.cli(['get', 'ci', '--mirror', mirror])).toMatchObject(refusal('name either'));
  });
});
