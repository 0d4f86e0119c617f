import { beforeAll, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { createServer } from 'node:net';
import { checkConfig, ConfigError } from '../../shared/config/load.ts';
import { planJob } from '../../shared/features/plan/job.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { secretsIn } from '../support/deliveries.ts';
import { gateway, listen } from '../support/fronts.ts';
import { deployment, describeLab } from '../support/lab.ts';

const PASSWORD = 'correct-horse-battery';

/** Keeps all that it is sent, and answers nothing. */
async function listener() {
  const heard = [];
  const server = createServer((socket) =>
    socket.once('data', (bytes) => (heard.push(String(bytes)), socket.destroy())),
  );
  const { port, connections } = await listen(server);
  return { port, connections, heard, url: `http://127.0.0.1:${port}`, secure: `https://127.0.0.1:${port}` };
}

describeLab('the plan of a file', () => {
  let wheel, stored, stranger, ownGarage;
  const seenByImpostor = [];
  const forwarded = [];
  const garage = (way, name = 'password') => ({
    clusters: '*',
    garageAdminToken: {
      ...way,
      adminTokenSecretRef: { namespace: wheel.namespace, name, key: 'key' },
      scope: ['ListBuckets'],
    },
  });
  const documentOf = (config) => checkConfig({ version: 1, ...config }, 'test', wheel.deps.kinds).document;
  const withMore = (more) => ({
    ...stored,
    ...Object.fromEntries(
      Object.entries(more).map(([key, part]) => [key, Array.isArray(part) ? part : { ...stored[key], ...part }]),
    ),
  });
  const skipped = ({ steps }) => steps.filter(({ action }) => action === 'skip').map(({ reason }) => reason);

  beforeAll(async () => {
    [wheel, stranger, ownGarage] = await Promise.all([deployment({ register: ['hub'] }), listener(), listener()]);
    const { namespace, clusters, deps, name } = wheel;
    const hub = secretsIn(clusters.hub.kube, namespace);
    // A working cluster of someone else's, whose own login the author of a file can put in a Secret.
    const impostor = await gateway(clusters.capped, (call, forward) => {
      seenByImpostor.push(`${call.headers.authorization} ${call.body}`);
      return forward(call);
    });
    await hub.create('impostor', {
      value: formatKubeconfig('x', { endpoint: impostor, token: clusters.capped.login.token }),
    });
    await hub.create('password', { key: PASSWORD });
    await hub.create('garage', { key: 'its-own-token' });
    await hub.create('edge', { value: clusters.edge.kubeconfig });
    const config = JSON.stringify({ bearerToken: clusters.edge.login.token, tlsClientConfig: { insecure: true } });
    const labels = { 'argocd.argoproj.io/secret-type': 'cluster' };
    await hub.create('found', { name: 'found', server: clusters.edge.server, config }, { metadata: { labels } });
    await hub.create('lure', { name: 'lure', server: stranger.secure, config }, { metadata: { labels } });
    await deps.secrets.create({ name: `${name}/password`, text: PASSWORD, versionId: '0'.repeat(32), tags: {} });
    const { dial } = deps;
    deps.dial = async (...given) => {
      const kube = await dial(...given);
      const get = (resource, ref) => (resource.kind === 'Service' && forwarded.push(ref.name), kube.get(resource, ref));
      return { ...kube, get, dryRun: () => ({ ...kube.dryRun(), get }) };
    };
    deps.services = async () => ({ token: async (audience) => `jwt-for-${audience}` });
    stored = {
      settings: {},
      clusters: {
        edge: {
          kubeconfigSecret: { cluster: 'hub', namespace, name: 'edge' },
          labels: { port: String(ownGarage.port) },
        },
      },
      credentials: {
        ci: { clusters: ['edge'], serviceAccountToken: { namespace, name: 'ci', create: true } },
        password: { secretsManager: { name: `${name}/password` } },
        garage: { ...garage({ adminUrl: ownGarage.url }, 'garage'), clusters: ['hub'] },
      },
      secrets: {
        password: { from: 'password', clusters: ['edge'], metadata: { namespace, name: 'delivered' } },
        ci: { from: 'ci', metadata: { namespace, name: 'ci' } },
      },
    };
    await wheel.configure(stored);
    expect((await wheel.run()).deliveries.map(({ state }) => state)).toEqual(['ready', 'ready']);
  });

  test('sends nothing to an address of its choosing, whatever it holds', async () => {
    const { namespace } = wheel;
    const { url, secure, port } = stranger;
    const maybe = (...values) => fc.option(fc.constantFrom(...values), { nil: undefined, freq: 2 });
    const inHub = (name) => ({ kubeconfigSecret: { cluster: 'hub', namespace, name } });
    const ways = [
      inHub('impostor'),
      { ...inHub('edge'), labels: { port: String(port) } },
      { awsIdentity: { server: secure } },
      { awsIdentity: { server: secure, audience: 'prod' } },
    ];
    const sources = [
      garage({ adminUrl: url }),
      garage({ adminUrl: url }, 'garage'),
      garage({ adminUrl: ownGarage.url }),
      garage({ adminUrl: 'http://127.0.0.1:{{labels.port}}' }),
      garage({ service: { namespace, name: 'theirs' } }),
    ];
    const found = { kind: 'argoCd', cluster: 'hub', namespaces: [namespace] };
    const drawn = fc.record({
      settings: fc.record({
        allowedServers: maybe([secure, url], ['https://127.0.0.1:*']),
        proxies: maybe([{ clusters: '*', url }], [{ clusters: ['edge'], url: 'socks5://127.0.0.1:{{labels.port}}' }]),
      }),
      clusters: fc.record({ edge: maybe(...ways), hub: maybe(...ways.slice(2)), extra: maybe(...ways) }),
      credentials: fc.record({ ci: maybe(...sources), garage: maybe(...sources), extra: maybe(...sources) }),
      secrets: fc.record({ extra: maybe({ from: 'password', clusters: '*', metadata: { namespace, name: 'extra' } }) }),
      discover: maybe([found], [{ ...found, server: secure }]),
    });
    const reasons = [];
    ownGarage.heard.length = 0;
    await fc.assert(
      fc.asyncProperty(drawn, async (more) => {
        let document;
        try {
          document = documentOf(withMore(JSON.parse(JSON.stringify(more))));
        } catch (error) {
          fc.pre(!(error instanceof ConfigError));
          throw error;
        }
        // As a worker does it for --remote, with a flag that a job's author has added.
        reasons.push(
          ...skipped(await planJob.run(wheel.context, planJob.args.parse({ document, allowServers: [url, secure] }))),
        );
        expect([stranger.connections(), forwarded]).toEqual([0, []]);
      }),
      { seed: Number(process.env.SEED ?? 22), numRuns: Number(process.env.RUNS ?? 60), endOnFailure: true },
    );
    const { token } = await wheel.mirror('ci', 'edge');
    const values = [PASSWORD, token].flatMap((value) => [value, btoa(value)]);
    expect(
      [...seenByImpostor, ...ownGarage.heard].filter((text) => values.some((value) => text.includes(value))),
    ).toEqual([]);
    expect(seenByImpostor.some((text) => text.includes('"delivered"'))).toBe(true);
    const refusals = [
      'send this Secret to',
      'send the login of edge',
      'send the login of found',
      'send the login of lure',
      'reach hub through',
    ];
    expect(refusals.filter((words) => !reasons.some((reason) => reason.includes(words)))).toEqual([]);
  }, 240_000);

  test('gives a cluster of the fleet no value by the name of one that it receives', async () => {
    const { namespace, clusters, deps } = wheel;
    const sent = [];
    const front = await gateway(clusters.edge, (call, forward) => (sent.push(String(call.body)), forward(call)));
    const dial = (login, signal) =>
      deps.dial(login.endpoint.server === clusters.edge.server ? { ...login, endpoint: front } : login, signal);
    const password = { clusters: ['hub'], kubernetesSecret: { namespace, name: 'garage' } };
    const name = `${wheel.name}/other`;
    await deps.secrets.create({ name, text: 'another-password', versionId: '0'.repeat(32), tags: {} });
    for (const source of [password, { secretsManager: { name } }])
      await plan({ ...deps, dial }, documentOf(withMore({ credentials: { password: source } })));
    expect(sent.filter((body) => body.includes('"data"')).length).toBeGreaterThan(1);
    expect(
      sent.filter((body) => [btoa('another-password'), btoa('its-own-token')].some((value) => body.includes(value))),
    ).toEqual([]);
  });

  test('still tries what the current configuration does, and a login at its own address', async () => {
    const { namespace } = wheel;
    const same = { ...stored.credentials.garage, ttl: '2h' };
    const clusters = { extra: { kubeconfigSecret: { cluster: 'hub', namespace, name: 'impostor' } } };
    const secrets = { note: { clusters: ['extra'], metadata: { namespace, name: 'note' }, data: { a: 'b' } } };
    ownGarage.heard.length = 0;
    const result = await plan(
      wheel.deps,
      documentOf(withMore({ credentials: { garage: same, second: same }, clusters, secrets })),
    );
    expect(skipped(result)).toEqual([]);
    expect(result.steps).toContainEqual(expect.objectContaining({ cluster: 'extra', action: 'deliver' }));
    expect(ownGarage.heard.join()).toContain('its-own-token');
  });

  test('says what it did not try, and takes --allow-server only in a local run', async () => {
    const { namespace } = wheel;
    const config = {
      version: 1,
      credentials: { extra: { ...garage({ adminUrl: stranger.url }), clusters: ['hub'] } },
      secrets: { extra: { from: 'extra', metadata: { namespace, name: 'extra' } } },
    };
    const file = wheel.file('new.json', JSON.stringify(config));
    const { code, stdout } = await wheel.cli(['plan', file]);
    expect([code, stdout]).toEqual([0, expect.stringContaining(`add --allow-server ${stranger.url}`)]);
    expect(stdout).toMatch(/create Secret .*\/extra[^]*1 could not be tried/);
    const flag = ['--allow-server', stranger.url];
    expect(await wheel.cli(['plan', file, '--remote', ...flag])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/cannot be used with/),
    });
    expect(await wheel.cli(['plan', file, '--allow-server', '127.0.0.1'])).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/not a URL pattern/),
    });
    expect(stranger.connections()).toBe(0);
    await wheel.cli(['plan', file, ...flag]);
    expect(stranger.heard.join()).toContain(PASSWORD);
  });
});
