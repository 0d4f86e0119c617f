import { PutSecretValueCommand, SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { sign } from '@octokit/webhooks-methods';
import { randomUUID } from 'node:crypto';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { openRemote } from '../../shared/wire/remote.ts';
import { newSigningKey, signed, startServe } from '../support/hooks.ts';
import { accessOf } from '../support/inventory.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

describeLab('serve', () => {
  const key = newSigningKey();
  let wheel, serving, config;
  const delivered = async () => {
    const secret = await wheel.clusters.edge.kube.get(SECRET, { namespace: wheel.namespace, name: 'ci' });
    return Buffer.from(secret.data.token, 'base64').toString();
  };
  const outcome = (hook, message) =>
    eventually(async () => {
      const reply = await serving.post(hook, message);
      return reply.status !== 202 && reply;
    });

  beforeAll(async () => {
    wheel = await deployment({ register: ['hub', 'edge'] });
    const { namespace } = wheel;
    const secret = `${wheel.name}/hooks/key`;
    await wheel.deps.secrets.create({ name: secret, text: key, versionId: randomUUID(), tags: {} });
    serving = await startServe(wheel);
    config = {
      credentials: { ci: { clusters: ['hub'], serviceAccountToken: { namespace, name: 'ci', create: true } } },
      secrets: { ci: { from: 'ci', clusters: ['edge'], metadata: { namespace, name: 'ci' } } },
      webhooks: {
        ci: { secret, allow: ['sync', 'rotate'] },
        repo: { secret, scheme: 'github', do: { action: 'sync', clusters: ['edge'] } },
      },
    };
    await wheel.configure(config);
  });
  afterAll(() => serving?.stop('SIGKILL'));

  test('acts on what another process has applied', async () => {
    expect(await wheel.accepts(await eventually(delivered), wheel.clusters.hub)).toBe(true);
  });

  test('takes a signed webhook to a new token in another cluster before it says done', async () => {
    const before = await eventually(delivered);
    const message = signed(key, { action: 'rotate', credential: 'ci' });
    expect(await serving.post('ci', message)).toMatchObject({ status: 202, body: { state: 'pending' } });
    const { body } = await outcome('ci', message);
    const { token, generation } = await wheel.mirror('ci');
    expect(body).toMatchObject({ state: 'done', slots: [{ credential: 'ci', cluster: 'hub', generation }] });
    expect(token).not.toBe(before);
    expect(await delivered()).toBe(token);
    expect(await wheel.accepts(token, wheel.clusters.hub)).toBe(true);
  });

  test("repairs drift on GitHub's word", async () => {
    await wheel.clusters.edge.kubectl(['delete', 'secret', 'ci', '--namespace', wheel.namespace]);
    const body = '{"ref": "refs/heads/main"}';
    const headers = { 'X-Hub-Signature-256': await sign(key, body), 'X-GitHub-Event': 'push' };
    expect((await outcome('repo', { headers, body })).body.state).toBe('done');
    expect(await delivered()).toBe((await wheel.mirror('ci')).token);
  });

  test('refuses what is too large, unsigned or nowhere', async () => {
    const status = async (hook, body) => (await serving.post(hook, { body })).status;
    expect([await status('ci', 'x'.repeat(3e6)), await status('ci', '{}'), await status('a/b', '')]).toEqual([
      413, 401, 404,
    ]);
  });

  test('takes the previous key during a change, and not the one before', async () => {
    const change = async (SecretString) => {
      const command = new PutSecretValueCommand({ SecretId: config.webhooks.ci.secret, SecretString });
      await new SecretsManagerClient(wheel.aws).send(command);
      await eventually(async () => (await status(SecretString)) === 202);
    };
    const status = async (signer) =>
      (await serving.post('ci', signed(signer, { action: 'sync', clusters: ['edge'] }))).status;
    await change(newSigningKey());
    expect(await status(key)).toBe(202);
    await change(newSigningKey());
    expect(await status(key)).toBe(401);
  });

  test('rotate --remote returns the new generation, and opens no connection to a cluster', async () => {
    const before = await wheel.mirror('ci');
    // Every connection that the command opens is written down, by its port.
    const spy = wheel.file(
      'spy.cjs',
      `const { Socket } = require('node:net');
       const { connect } = Socket.prototype;
       Socket.prototype.connect = function (...args) {
         console.error('port', args.flat()[0].port);
         return connect.apply(this, args);
       };`,
    );
    const rotateWith = async (...flags) => {
      const env = { NODE_OPTIONS: `--require ${spy}` };
      const { code, json, stderr } = await wheel.cli(['rotate', 'ci', '--json', ...flags], { env });
      return { code, json, ports: new Set(stderr.match(/(?<=^port )\d+/gm)) };
    };
    const remote = await rotateWith('--remote');
    const { generation, token } = await wheel.mirror('ci');
    expect(remote).toMatchObject({ code: 0, json: { state: 'done', slots: [{ generation }] } });
    expect(generation).not.toBe(before.generation);
    expect(await delivered()).toBe(token);
    expect(remote.ports).toEqual(new Set([new URL(wheel.aws.endpoint).port]));
    const local = await wheel.cli(['plan'], { env: { NODE_OPTIONS: `--require ${spy}` } });
    expect(local.stderr).toContain(`port ${new URL(wheel.clusters.hub.server).port}`);
  });

  test('plan, run, rollback, sweep and revoke work with --remote', async () => {
    const remote = (...words) => wheel.cli([...words, '--remote', '--json']);
    const more = { version: 1, ...config, credentials: { ...config.credentials, extra: config.credentials.ci } };
    const planned = await remote('plan', wheel.file('more.json', JSON.stringify(more)));
    expect(planned.json.steps).toContainEqual(expect.objectContaining({ credential: 'extra', action: 'publish' }));
    expect(await remote('rotate', 'nothing')).toMatchObject({ code: 2 });

    await wheel.clusters.edge.kubectl(['delete', 'secret', 'ci', '--namespace', wheel.namespace]);
    expect(await remote('run', '--resync')).toMatchObject({ code: 0, json: { deliveries: [{ state: 'ready' }] } });
    const before = await wheel.mirror('ci');
    expect(await delivered()).toBe(before.token);

    await rotate(await openRemote(wheel.context, wheel.aws), { credential: 'ci' });
    expect(await remote('rollback', 'ci')).toMatchObject({
      code: 0,
      json: { slots: [{ generation: before.generation }] },
    });
    expect(await remote('sweep')).toMatchObject({ code: 0, json: { held: [], slots: [{ state: 'ready' }] } });
    expect(await wheel.deps.table.query('requests')).toEqual([]);
    expect(await remote('revoke', 'ci')).toMatchObject({ code: 0, json: { slots: [{ state: 'paused' }] } });
    expect(await wheel.accepts(before.kubeconfig)).toBe(false);
  }, 240_000);

  test('resume, pause, clusters rotate and clusters remove work with --remote', async () => {
    const remote = (...words) => wheel.cli([...words, '--remote', '--json']);
    const slotIs = (state) => ({ code: 0, json: { state: 'done', slots: [{ credential: 'ci', state }] } });
    expect(await remote('resume', 'ci')).toMatchObject(slotIs('ready'));
    expect(await wheel.accepts(await delivered(), wheel.clusters.hub)).toBe(true);
    expect(await remote('pause')).toMatchObject(slotIs('paused'));

    await addCluster(wheel.context, 'edge', wheel.clusters.edge.login, {});
    await wheel.run();
    const before = await accessOf(wheel, 'edge');
    expect(await remote('clusters', 'rotate', 'edge')).toMatchObject({ code: 0, json: { state: 'done' } });
    const after = await accessOf(wheel, 'edge');
    expect(after).not.toBe(before);
    expect(await wheel.accepts(after)).toBe(true);
    expect(await remote('clusters', 'remove', 'edge', '--confirm')).toMatchObject({ code: 0, json: { state: 'done' } });
    expect(await wheel.accepts(after)).toBe(false);
  });

  test('listens on --host with a warning, and answers /healthz and /metrics there', async () => {
    const other = await startServe(await deployment(), ['serve', '--host', 'localhost']);
    const get = async (path) => (await fetch(other.url + path)).text();
    const answers = await Promise.all(['/healthz', '/metrics'].map(get)).finally(() => other.stop());
    expect(answers).toEqual(['ok\n', expect.stringContaining('\ntokenwheel_stalled 0\n')]);
    expect(other.url).toMatch(/^http:\/\/localhost:/);
    expect(other.output.stderr).toContain('TLS and authentication');
  });

  test('a port that is taken, or is none, is bad input', async () => {
    for (const port of [new URL(serving.url).port, '70000']) {
      expect(await wheel.cli(['serve', '--port', port])).toMatchObject({
        code: 2,
        stderr: expect.stringMatching(/or 0 for any/),
      });
    }
  });

  test('stops on a signal with no lease held, having printed just its address and logged no value', async () => {
    expect(await serving.stop('SIGINT')).toBe(0);
    const schedules = await wheel.deps.table.query('schedule');
    expect(schedules.map(({ body }) => JSON.parse(body).lease)).toEqual([undefined, undefined, undefined]);
    expect(JSON.parse(serving.output.stdout)).toEqual({ url: expect.stringMatching(/^http:\/\/127\.0\.0\.1:\d+$/) });
    expect(serving.output.stderr).toMatch(/rotated .*actor="webhook:ci"/);
    expect(serving.output.stderr).not.toMatch(/eyJ|whsec_/);
  });
});
