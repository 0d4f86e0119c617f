import { beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { createServer } from 'node:https';
import { text } from 'node:stream/consumers';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { send } from '../../shared/adapters/http/send.ts';
import { agentFor } from '../../shared/adapters/kube/transport.ts';
import { run } from '../../shared/features/apply/run.ts';
import { history } from '../../shared/features/history/history.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { matcherOf } from '../../shared/model/selector.ts';
import { deployment, describeLab, lab } from '../support/lab.ts';
import { labelSets, requirements, selectorText } from '../support/selectors.ts';

/** Stands before the real API server. `intercept` may answer in its place. */
async function frontOf(cluster, intercept) {
  const pair = await issueCertificate(
    lab().bin,
    { name: 'front', altNames: ['IP:127.0.0.1'] },
    { cert: cluster.caCert, key: lab().clusters.hub.caKey },
  );
  const agent = agentFor({ endpoint: cluster.login.endpoint });
  const heard: string[] = [];
  const server = createServer(pair, async (request, response) => {
    const {
      method,
      url,
      headers: { authorization, 'content-type': type = 'application/json' },
    } = request;
    const body = (await text(request)) || undefined;
    heard.push(authorization, body);
    if (intercept(url, response, heard)) return;
    const reply = await send(
      { method, url: cluster.server + url, headers: { authorization, 'content-type': type }, body },
      agent,
    );
    heard.push(reply.body);
    response.writeHead(reply.status).end(reply.body);
  }).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    heard,
    login: {
      ...cluster.login,
      endpoint: { ...cluster.login.endpoint, server: `https://127.0.0.1:${server.address().port}` },
    },
  };
}

describeLab('bad input', () => {
  let wheel;
  beforeAll(async () => {
    wheel = await deployment();
  });

  const credential = (extra) => ({
    credentials: { ci: { clusters: '*', serviceAccountToken: { namespace: 'ci', name: 'ci' }, ...extra } },
  });
  const applying = (config) => () => [
    'apply',
    wheel.file('f.json', JSON.stringify({ version: 1, ...config }, undefined, 2)),
  ];
  const adding = (edit) => () => [
    'clusters',
    'add',
    'x',
    '--as-is',
    '--kubeconfig',
    wheel.file('k.yaml', edit(wheel.clusters.hub.kubeconfig)),
  ];

  test.each([
    [
      'an unknown key',
      applying(credential({ overlpa: '1h' })),
      /f.json:\d+: credentials.ci.overlpa: Unknown key. Did you mean "overlap"/,
    ],
    ['a bad selector', applying(credential({ clusters: 'env in' })), /not a selector.*Write key=value/],
    [
      'a ttl too short for Kubernetes',
      applying({ settings: { minInterval: '1m', settle: '1s' }, ...credential({ ttl: '5m' }) }),
      /Use 10m or more/,
    ],
    ['a ttl too short for minInterval', applying(credential({ ttl: '20m' })), /twice minInterval.*at least 30m/],
    [
      'a kubeconfig that runs a program',
      adding((k) => k.replace(/token: .*/, 'exec: {command: touch, args: [ran]}')),
      /runs a program.*without --as-is/,
    ],
    [
      'a kubeconfig that names a file',
      adding((k) => k.replace(/token: .*/, 'tokenFile: token.txt')),
      /names a file.*--flatten/,
    ],
    ['a kubeconfig that is not YAML', adding((k) => k.replace('token: "', 'token: "x" "')), /not valid YAML.*line \d+/],
    ['a missing file', () => ['apply', 'nowhere.yaml'], /nowhere.yaml cannot be read/],
    ['a mistyped command', () => ['statsu'], /Did you mean status/],
  ])('%s exits 2 with cause and fix, and changes nothing', async (_name, args, message) => {
    const before = (await wheel.awsCalls()).length;
    const { code, stdout, stderr } = await wheel.cli(args());
    expect({ code, stdout, stderr }).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(message) });
    expect(stderr).not.toContain(wheel.clusters.hub.login.token);
    expect(
      (await wheel.awsCalls()).slice(before).filter(({ action }) => !/^(Get|List|Describe|Query)/.test(action)),
    ).toEqual([]);
    expect(existsSync(`${wheel.folder}/ran`)).toBe(false);
  });

  test('a missing secret, a stored program or a missing account fails alone, with cause and fix', async () => {
    const own = await deployment({ register: ['hub'] });
    const program = own.clusters.hub.kubeconfig.replace(
      /token: .*/,
      `exec: {command: touch, args: [${own.folder}/ran]}`,
    );
    await own.deps.secrets.create({
      name: `${own.name}/clusters/program`,
      text: program,
      versionId: '0'.repeat(32),
      tags: {},
    });
    await own.configure({
      clusters: { lost: { kubeconfigSecret: 'platform/nothing' } },
      ...credential({ serviceAccountToken: { namespace: own.namespace, name: 'nobody' } }),
    });
    const { clusters, slots } = await own.run();
    expect(clusters).toMatchObject([
      { name: 'hub', state: 'ready' },
      { name: 'lost', state: 'failing', reason: expect.stringMatching(/platform\/nothing is missing.*Create it/) },
      { name: 'program', state: 'failing', reason: expect.stringContaining('runs a program') },
    ]);
    expect(slots[0].reason).toMatch(/nobody does not exist. Create it, or set create: true/);
    expect(await own.clusters.hub.kubectl(['-n', own.namespace, 'get', 'secrets', '-o', 'name'])).toBe('');
    expect(existsSync(`${own.folder}/ran`)).toBe(false);
  });

  test('forced 401, 409 and 500 replies that quote tokens put none into a log, an error or the table', async () => {
    const own = await deployment();
    let forced;
    const front = await frontOf(own.clusters.hub, (url, response, heard) => {
      if (!forced?.path.test(url)) return false;
      const quoted = [heard.at(-2).slice('Bearer '.length), ...(heard.join(' ').match(/eyJ[\w.-]+/g) ?? []).slice(-1)];
      return response
        .writeHead(forced.status)
        .end(JSON.stringify({ kind: 'Status', code: forced.status, message: `no: ${quoted.join(' ')}` }));
    });
    await own.register('hub', front);
    const account = { namespace: own.namespace, name: 'ci', create: true };
    await own.configure({
      credentials: {
        ...credential({ serviceAccountToken: account }).credentials,
        other: { clusters: '*', serviceAccountToken: { ...account, audiences: ['x'] } },
      },
    });
    const said = [];
    const deps = { ...own.deps, log: { info: (...line) => said.push(line), warn: (...line) => said.push(line) } };
    for (const status of [401, 409, 500]) {
      for (const path of [/kube-system/, /\/token$/, /reviews$/]) {
        forced = { status, path };
        const { slots } = await run({ ...own.context, deps }, { resync: true });
        expect(slots).toMatchObject(
          Array(2).fill({ state: 'failing', reason: expect.stringContaining(String(status)) }),
        );
        said.push(slots, await plan(deps), await deps.table.query('state'));
      }
    }
    const everything = JSON.stringify([said, await history(deps), await own.cli(['run', '--resync'])]);
    const minted = front.heard.join(' ').match(/eyJ[\w.-]+/g);
    expect(everything).toContain('[redacted]');
    for (const token of [front.login.token, ...minted.flatMap((jwt) => jwt.split('.').slice(1))])
      expect(everything).not.toContain(token.slice(0, 24));
  });

  test('a reply that never ends is cut off at its limit', async () => {
    const own = await deployment();
    const front = await frontOf(own.clusters.hub, (url, response) => {
      if (!url.includes('kube-system')) return false;
      const more = () => response.write(Buffer.alloc(2 ** 20, ' '), (error) => error ?? more());
      return more() || true;
    });
    await own.register('hub', front);
    const outcome = await own.cli(['run'], { env: { NODE_OPTIONS: '--max-old-space-size=128' } });
    expect(outcome).toMatchObject({ code: 1, stdout: expect.stringContaining('over the limit of 4 MiB') });
  });

  test('a healthy cluster is served while another answers every list with a bomb', async () => {
    const own = await deployment({ register: ['edge'] });
    const bomb = Buffer.from(`{"kind":"SecretList","metadata":{},"items":[${'{},'.repeat(1e7)}{}]}`);
    await own.register(
      'hub',
      await frontOf(own.clusters.hub, (url, response) => url.includes('limit=') && response.end(bomb)),
    );
    await own.configure(credential({ serviceAccountToken: { namespace: own.namespace, name: 'ci', create: true } }));
    const { code, json } = await own.cli(['run', '--json'], { env: { NODE_OPTIONS: '--max-old-space-size=256' } });
    expect({ code, slots: json.slots }).toMatchObject({
      code: 1,
      slots: [
        { cluster: 'edge', state: 'ready' },
        { cluster: 'hub', state: 'failing', reason: expect.stringContaining('over the limit') },
      ],
    });
    expect(await own.accepts((await own.mirror('ci', 'edge')).kubeconfig)).toBe(true);
  });

  test("selectors pick what the API server's do", async () => {
    const {
      namespace,
      clusters: {
        hub: { kube },
      },
    } = wheel;
    const objects = fc
      .sample(labelSets, { seed: 1, numRuns: 30 })
      .map((labels, index) => ({ name: `s${index + 10}`, labels: { ...labels, probe: 'y' } }));
    for (const object of objects) await kube.create(SERVICE_ACCOUNT, { metadata: { namespace, ...object } });
    const spellings = [
      'env==a',
      'env>1',
      'env<30',
      'env in ()',
      'env in (a,)',
      ' env = a , ! region ',
      'env notin(a)',
      'env=a,',
      'env=a=b',
      'env in a',
      '!env=a',
      'env>a',
      'env a',
      '-env',
      'env=(a)',
    ];
    for (const selector of [...fc.sample(requirements, { seed: 2, numRuns: 80 }).map(selectorText), ...spellings]) {
      const theirs = await kube.list(SERVICE_ACCOUNT, { namespace, labelSelector: `probe,${selector}` }).then(
        (found) => found.map(({ metadata }) => metadata.name),
        ({ status }) => status,
      );
      const ours = await Promise.resolve()
        .then(() => objects.filter(matcherOf(selector)).map(({ name }) => name))
        .catch(() => 400);
      expect({ selector, picked: ours }).toEqual({ selector, picked: theirs });
    }
  });
});
