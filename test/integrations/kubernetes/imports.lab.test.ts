import { expect, test } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { clusterSecret } from '../../support/argo-cd.ts';
import { deployment, describeLab } from '../../support/lab.ts';
import { byName, secretManifest, secretTexts } from '../../support/objects.ts';

/** tokenwheel reaches `edge` without checking its certificate, so its own kubeconfigs say so too. */
async function carelessFleet() {
  const wheel = await deployment({ register: ['hub'] });
  const { namespace, clusters } = wheel;
  const { server, login } = clusters.edge;
  await wheel.register('edge', { login: { ...login, endpoint: { server, insecure: true } } });
  const credentials = { ci: { clusters: ['edge'], serviceAccountToken: { namespace, name: 'ci', create: true } } };
  const entry = (name, rest) => ({
    from: 'ci',
    clusters: ['hub'],
    metadata: { namespace, name },
    import: true,
    ...rest,
  });
  return {
    ...wheel,
    hub: clusters.hub.kube,
    edge: clusters.edge,
    texts: (name) => secretTexts(clusters.hub.kube, namespace, name),
    token: async () => (await wheel.mirror('ci', 'edge')).token,
    rotate: () => rotate(wheel.context, { credential: 'ci' }),
    async deliver(entries) {
      const secrets = Object.fromEntries(Object.entries(entries).map(([name, rest]) => [name, entry(name, rest)]));
      await wheel.configure({ credentials, secrets });
      return wheel.run();
    },
  };
}

describeLab('an import changes only the login', () => {
  test('in an Argo CD Secret, through rotations, and when its entry says less', async () => {
    const { hub, edge, namespace, deliver, texts, token, rotate, deps } = await carelessFleet();
    const tlsClientConfig = { insecure: false, serverName: 'edge.lab.test', caData: btoa(edge.caCert) };
    const kept = { tlsClientConfig, disableCompression: true, proxyUrl: 'http://proxy.invalid', future: [1] };
    const theirs = { name: 'production', server: edge.server };
    const config = { ...kept, username: 'admin', password: 'old', execProviderConfig: { command: 'login' } };
    for (const name of ['bare', 'named'])
      await hub.create(SECRET, clusterSecret(namespace, name, { ...theirs, token: 'old', config }));

    const bare = { format: 'argoCd' };
    for (const step of [
      () => deliver({ bare, named: { ...bare, argoCd: theirs } }),
      rotate,
      () => deliver({ bare: { ...bare, import: false }, named: bare }),
      rotate,
    ]) {
      await step();
      for (const name of ['bare', 'named']) {
        const { config, ...rest } = await texts(name);
        expect([rest, JSON.parse(config)]).toEqual([theirs, { ...kept, bearerToken: await token() }]);
      }
    }
    expect((await plan(deps)).steps).toEqual([]);
  });

  test('an Argo CD Secret that is given another address does not stop checking certificates', async () => {
    const { hub, edge, namespace, deliver, texts } = await carelessFleet();
    const login = { name: 'edge', server: 'https://edge.invalid', caCert: 'their CA', token: 'old' };
    await hub.create(SECRET, clusterSecret(namespace, 'moved', login));
    const [before, argoCd] = [await texts('moved'), { server: edge.server }];
    expect(byName((await deliver({ moved: { format: 'argoCd', argoCd } })).deliveries).moved).toMatchObject({
      state: 'failing',
      reason: expect.stringContaining('argoCd.config'),
    });
    expect(await texts('moved')).toEqual(before);

    const config = { tlsClientConfig: { caData: btoa(edge.caCert) } };
    await deliver({ moved: { format: 'argoCd', argoCd: { ...argoCd, config } } });
    expect(JSON.parse((await texts('moved')).config)).toEqual({
      ...config,
      bearerToken: expect.stringMatching(/^eyJ/),
    });
  });

  test.each([
    ['YAML', stringify],
    ['JSON', JSON.stringify],
  ])('in a kubeconfig that is %s', async (_syntax, print) => {
    const { hub, edge, namespace, deliver, texts, token, rotate, accepts } = await carelessFleet();
    const cluster = {
      server: edge.server,
      'certificate-authority-data': btoa(edge.caCert),
      'disable-compression': true,
    };
    const kubeconfig = (user) => ({
      clusters: [{ name: 'prod', cluster }],
      users: [
        { name: 'other', user: { token: 'another' } },
        { user, name: 'flux' },
      ],
      contexts: [{ name: 'main', context: { cluster: 'prod', user: 'flux', namespace: 'apps' } }],
      'current-context': 'main',
    });
    const value = print(kubeconfig({ token: 'old', 'client-key-data': 'b2xk' }));
    await hub.create(SECRET, secretManifest(namespace, 'flux', { value }));
    for (const step of [() => deliver({ flux: { format: 'kubeconfig' } }), rotate]) {
      await step();
      expect(parse((await texts('flux')).value)).toEqual(kubeconfig({ token: await token() }));
    }
    expect(await accepts((await texts('flux')).value)).toBe(true);
  });

  test("in a pull Secret, whose other registries' logins stay", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    const { kube } = wheel.clusters.hub;
    const login = { username: 'u', password: 'new', registry: 'registry.invalid' };
    await kube.create(SECRET, secretManifest(namespace, 'login', login));
    const other = { 'other.invalid': { auth: 'dTpw' } };
    const auths = { ...other, 'https://registry.invalid/': { auth: 'b2xk' } };
    const data = { '.dockerconfigjson': JSON.stringify({ auths, HttpHeaders: { a: 'b' } }) };
    await kube.create(SECRET, secretManifest(namespace, 'pull', data, { type: 'kubernetes.io/dockerconfigjson' }));
    await wheel.configure({
      credentials: { login: { clusters: '*', kubernetesSecret: { namespace, name: 'login' } } },
      secrets: { pull: { from: 'login', metadata: { namespace, name: 'pull' }, format: 'dockerConfig', import: true } },
    });
    await wheel.run();
    expect(JSON.parse((await secretTexts(kube, namespace, 'pull'))['.dockerconfigjson'])).toEqual({
      auths: { ...other, 'registry.invalid': { username: 'u', password: 'new', auth: btoa('u:new') } },
      HttpHeaders: { a: 'b' },
    });
  });
});
