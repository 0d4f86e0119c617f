import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { installCrds } from '../../../lab/crds.ts';
import { startGarageOperator } from '../../../lab/integrations/garage/operator-stand-in.ts';
import { startGarage } from '../../../lab/integrations/garage/server.ts';
import { startKubelet } from '../../../lab/stand-ins/kubelet.ts';
import { history } from '../../../shared/features/history/history.ts';
import { needsAttention } from '../../../shared/features/monitor/attention.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import {
  GARAGE_ADMIN_TOKEN,
  GARAGE_ADMIN_TOKEN_BETA,
  GARAGE_CLUSTER,
} from '../../../shared/integrations/garage/resources.ts';
import { timestamp } from '../../../shared/model/duration.ts';
import { NAMESPACE, SECRET } from '../../../shared/model/kube.ts';
import { confine } from '../../support/confine.ts';
import { deployment, describeLab, eventually, lab } from '../../support/lab.ts';
import { byName, secretManifest, secretTexts } from '../../support/objects.ts';

const inSeconds = (seconds) => timestamp((Math.floor(Date.now() / 1000) + seconds) * 1000);

function garageCluster(namespace, name, rest) {
  return { metadata: { namespace, name }, spec: { replicas: 1, replication: { factor: 1 }, ...rest } };
}

describeLab('adopted GarageAdminTokens', () => {
  let garage, kubelet;

  beforeAll(async () => {
    const { hub, edge } = (await deployment()).clusters;
    garage = await startGarage(lab());
    kubelet = await startKubelet(lab().bin, edge.kube);
    await Promise.all([
      installCrds(hub.kube, GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER),
      installCrds(edge.kube, GARAGE_ADMIN_TOKEN_BETA, GARAGE_CLUSTER),
    ]);
  });
  afterAll(() => Promise.all([garage?.stop(), kubelet?.stop()]));

  async function addGarage(kube, namespace) {
    await kube.create(SECRET, secretManifest(namespace, 'root', { root: garage.adminToken }));
    const admin = { adminTokenSecretRef: { name: 'root', key: 'root' } };
    await kube.create(GARAGE_CLUSTER, garageCluster(namespace, 'garage', { admin }));
  }

  async function managing(register = ['hub']) {
    const wheel = await deployment({ register });
    const { namespace } = wheel;
    const { kube } = wheel.clusters.hub;
    const entry = { kind: 'GarageAdminToken', clusters: '*', namespaces: [namespace], mode: 'manage' };
    return {
      ...wheel,
      kube,
      adopt: (keys, settings = {}) =>
        wheel.configure({ settings, adopt: [{ ...entry, scope: ['ListBuckets'], ...keys }] }),
      add: (name, spec = {}) =>
        kube.create(GARAGE_ADMIN_TOKEN, {
          metadata: { namespace, name },
          spec: { clusterRef: { name: 'garage' }, ...spec },
        }),
      object: (name) => kube.get(GARAGE_ADMIN_TOKEN, { namespace, name }),
    };
  }

  test.each([true, false])(
    'one whose Secret its GarageCluster starts with says what to do (it exists: %s)',
    async (exists) => {
      const wheel = await managing();
      const { namespace, kube } = wheel;
      await addGarage(kube, namespace);
      if (!exists) await kube.delete(SECRET, (await kube.get(SECRET, { namespace, name: 'root' })).metadata);
      await wheel.add('bootstrap', { secretTemplate: { name: 'root', tokenKey: 'root' } });
      await wheel.adopt({});
      const reason = expect.stringMatching(
        /GarageCluster garage itself starts with.*Leave this object to garage-operator/,
      );
      expect(await wheel.run()).toMatchObject({ slots: [], deliveries: [], findings: [{ state: 'failing', reason }] });
      expect((await wheel.object('bootstrap')).metadata.finalizers).toBeUndefined();
    },
  );

  test('one whose GarageCluster is in another cluster works, expires on time, and is revoked when deleted', async () => {
    const wheel = await managing();
    const { namespace, kube } = wheel;
    const { edge } = wheel.clusters;
    await addGarage(edge.kube, namespace);
    await kubelet.expose({ namespace, name: 'garage', port: 3903 }, [{ target: garage.port }]);
    await kube.create(SECRET, secretManifest(namespace, 'edge', { value: edge.kubeconfig }));
    const clusterRef = { name: 'garage', kubeConfigSecretRef: { name: 'edge', key: 'value' } };
    await wheel.add('app', { clusterRef, name: 'Nightly backup', expiration: '2099-01-01T00:00:00Z' });
    await wheel.adopt({}, { allowedServers: [edge.server] });
    await confine(wheel, 'hub');

    expect((await wheel.run()).slots).toMatchObject([
      { credential: `GarageAdminToken/${namespace}/app`, state: 'ready' },
    ]);
    const secret = await secretTexts(kube, namespace, 'app');
    const token = secret['admin-token'];
    expect(secret['admin-endpoint']).toBe(`http://garage.${namespace}.svc.cluster.local:3903`);
    expect([await garage.statusOf(token), await garage.statusOf(token, 'ListKeys')]).toEqual([200, 403]);
    const listed = (await garage.tokens()).find(({ name }) => name.endsWith(' Nightly backup'));
    const served = await wheel.object('app');
    expect(served.status).toEqual({
      phase: 'Ready',
      observedGeneration: 1,
      secretRef: { namespace, name: 'app' },
      tokenId: listed.id,
      expiration: '2099-01-01T00:00:00Z',
      expired: false,
      conditions: [
        expect.objectContaining({ type: 'Ready', status: 'True', reason: 'TokenReady', observedGeneration: 1 }),
      ],
    });
    await wheel.run({ resync: true });
    expect((await wheel.object('app')).metadata.resourceVersion).toBe(served.metadata.resourceVersion);

    const expiration = inSeconds(5);
    await kube.patch(GARAGE_ADMIN_TOKEN, served.metadata, { spec: { expiration } });
    // No resync after this one: the expiration itself has to bring the next pass.
    await wheel.run({ resync: true });
    const { status } = await wheel.object('app');
    expect(status).toMatchObject({ phase: 'Expired', expired: true, expiration, conditions: [{ status: 'False' }] });
    expect(status.conditions[0].lastTransitionTime >= expiration).toBe(true);
    const last = (await secretTexts(kube, namespace, 'app'))['admin-token'];
    expect([await garage.statusOf(token), await garage.statusOf(last)]).toEqual([403, 403]);

    await kube.patch(GARAGE_ADMIN_TOKEN, served.metadata, { spec: { expiration: null, neverExpires: true } });
    await wheel.run({ resync: true });
    const lasting = (await secretTexts(kube, namespace, 'app'))['admin-token'];
    const revived = (await wheel.object('app')).status;
    expect([revived.phase, revived.expired, revived.expiration]).toEqual(['Ready', false, undefined]);
    expect(byName(await garage.tokens(), 'id')[revived.tokenId].expiration).toBeNull();
    expect(await garage.statusOf(lasting)).toBe(200);

    await kube.delete(GARAGE_ADMIN_TOKEN, served.metadata);
    expect(await wheel.run({ resync: true })).toMatchObject({ slots: [], deliveries: [] });
    expect(await garage.statusOf(lasting)).toBe(403);
    expect([await wheel.object('app'), await secretTexts(kube, namespace, 'app')]).toEqual([undefined, undefined]);
  });

  test('honours secretTemplate, and keeps its text as text', async () => {
    const wheel = await managing();
    const { namespace, kube } = wheel;
    const apps = `${namespace}-apps`;
    await kube.create(NAMESPACE, { metadata: { name: apps } });
    await addGarage(kube, namespace);
    const metadata = { labels: { team: 'web' }, annotations: { note: '{{fields.token}} and {{ .Other }}' } };
    const secretTemplate = { ...metadata, name: 'garage', namespace: apps, tokenKey: 'key', endpointKey: 'url' };
    await wheel.add('full', { secretTemplate });
    const kubeConfigSecretRef = { name: 'absent', key: 'value', optional: true };
    await wheel.add('bare', {
      clusterRef: { name: 'garage', kubeConfigSecretRef },
      secretTemplate: { includeEndpoint: false },
    });
    await wheel.adopt({ adminUrl: garage.url, allowNamespaces: [apps] });
    await confine(wheel, 'hub');
    expect(needsAttention(await wheel.run())).toBe(false);

    const full = await secretTexts(kube, apps, 'garage');
    expect(full).toEqual({ key: expect.any(String), url: garage.url });
    expect(await garage.statusOf(full.key)).toBe(200);
    expect(await kube.get(SECRET, { namespace: apps, name: 'garage' })).toMatchObject({ type: 'Opaque', metadata });
    expect((await wheel.object('full')).status.secretRef).toEqual({ namespace: apps, name: 'garage' });
    expect(Object.keys(await secretTexts(kube, namespace, 'bare'))).toEqual(['admin-token']);
  });

  test('a bad object fails alone, with the cause in its status, and reaches no other namespace or address', async () => {
    const wheel = await managing(['hub', 'capped']);
    const { namespace, kube } = wheel;
    const other = `${namespace}-other`;
    await kube.create(NAMESPACE, { metadata: { name: other } });
    await Promise.all([addGarage(kube, namespace), addGarage(kube, other)]);
    const trap = await wheel.clusters.edge.proxy();
    const allowed = wheel.clusters.edge;
    await kube.create(
      SECRET,
      secretManifest(namespace, 'kubeconfigs', {
        unlisted: trap.kubeconfig,
        proxied: allowed.kubeconfig.replace('      server:', `      proxy-url: ${trap.url}\n      server:`),
        program: `${allowed.kubeconfig}      exec: {command: "true"}\n`,
      }),
    );
    const connectTo = (adminApiEndpoint) => ({
      connectTo: { adminApiEndpoint, adminTokenSecretRef: { name: 'root', key: 'root' } },
    });
    await kube.create(GARAGE_CLUSTER, garageCluster(namespace, 'external', connectTo(garage.url)));
    await kube.create(GARAGE_CLUSTER, garageCluster(namespace, 'unlisted', connectTo(trap.url)));
    const remote = (key) => ({ clusterRef: { name: 'garage', kubeConfigSecretRef: { name: 'kubeconfigs', key } } });
    const external = { clusterRef: { name: 'external' } };
    const faults = {
      'foreign-cluster': [
        { clusterRef: { name: 'garage', namespace: other } },
        /clusterRef.namespace.*allowNamespaces/,
      ],
      'foreign-secret': [
        { ...external, secretTemplate: { namespace: other } },
        /secretTemplate.namespace.*allowNamespaces/,
      ],
      'path-in-name': [{ clusterRef: { name: `../../${other}/garageclusters/garage` } }, /clusterRef.name/],
      'unlisted-server': [remote('unlisted'), /not in settings.allowedServers/],
      'unlisted-garage': [{ clusterRef: { name: 'unlisted' } }, /not in settings.allowedServers/],
      proxied: [remote('proxied'), /proxy-url/],
      program: [remote('program'), /runs a program/],
      'no-key': [remote('absent'), /has no text under "absent"/],
      'bad-time': [{ ...external, expiration: 'next Tuesday' }, /RFC 3339/],
      'both-ends': [{ ...external, expiration: inSeconds(3600), neverExpires: true }, /exclude each other/],
      'template-label': [{ ...external, secretTemplate: { labels: { a: '{{fields.token}}' } } }, /labels.a/],
      'taken-secret': [{ ...external, secretTemplate: { name: 'root' } }, /\broot\b/],
    };
    await Promise.all([
      wheel.add('good', external),
      wheel.add('early', { clusterRef: { name: 'not-yet' } }),
      ...Object.entries(faults).map(([name, [spec]]) => wheel.add(name, spec)),
    ]);
    await wheel.adopt({}, { allowedServers: [allowed.server, garage.url] });
    const status = await wheel.run();

    expect(await garage.statusOf((await secretTexts(kube, namespace, 'good'))['admin-token'])).toBe(200);
    for (const [name, [, cause]] of Object.entries(faults)) {
      expect([name, (await wheel.object(name)).status]).toMatchObject([
        name,
        { phase: 'Error', conditions: [{ status: 'False', message: expect.stringMatching(cause) }] },
      ]);
    }
    expect((await wheel.object('early')).status).toMatchObject({
      phase: 'Pending',
      conditions: [{ reason: 'ClusterNotReady' }],
    });
    expect(trap.connections()).toBe(0);
    expect((await kube.list(SECRET, { namespace: other })).map(({ metadata }) => metadata.name)).toEqual(['root']);
    expect(await secretTexts(kube, namespace, 'root')).toEqual({ root: garage.adminToken });
    expect(status.clusters).toMatchObject([{ state: 'ready' }, { state: 'ready' }]);
    expect(status.findings.filter(({ cluster }) => cluster === 'capped')).toMatchObject([
      { state: 'paused', reason: expect.stringContaining('garageadmintokens.garage.rajsingh.info is not installed') },
    ]);

    for (const { metadata } of await kube.list(GARAGE_ADMIN_TOKEN, { namespace }))
      await kube.delete(GARAGE_ADMIN_TOKEN, metadata);
    await wheel.run({ resync: true });
    expect(await kube.list(GARAGE_ADMIN_TOKEN, { namespace })).toEqual([]);
    expect(await secretTexts(kube, namespace, 'root')).toEqual({ root: garage.adminToken });
  });

  test('one that garage-operator controls is reported and left alone', async () => {
    const wheel = await managing();
    const { namespace, kube } = wheel;
    await addGarage(kube, namespace);
    await wheel.add('theirs');
    const operator = startGarageOperator(kube, namespace, GARAGE_ADMIN_TOKEN);
    await eventually(async () => (await wheel.object('theirs')).status?.phase === 'Ready').finally(operator.stop);
    const snapshot = async () => [await wheel.object('theirs'), await kube.get(SECRET, { namespace, name: 'theirs' })];
    const before = await snapshot();
    await wheel.adopt({ adminUrl: garage.url });
    expect(await wheel.run()).toMatchObject({
      slots: [],
      findings: [{ name: 'theirs', state: 'failing', reason: expect.stringContaining('garage-operator controls it') }],
    });
    expect(await snapshot()).toEqual(before);
  });

  test.each([
    ['v1alpha1', 'hub', GARAGE_ADMIN_TOKEN, 'expiration'],
    ['v1beta1', 'edge', GARAGE_ADMIN_TOKEN_BETA, 'expiresAt'],
  ])(
    'read mode, %s: mirrors, warns, and sweeps what has expired and is unused',
    async (_version, cluster, resource, key) => {
      const wheel = await deployment({ register: [cluster] });
      const { namespace } = wheel;
      const { kube } = wheel.clusters[cluster];
      const ends = { lasting: undefined, soon: inSeconds(86_400), spent: inSeconds(-60), used: inSeconds(-60) };
      for (const [name, end] of Object.entries(ends)) {
        const spec = { clusterRef: { name: 'garage' }, [key]: end, secretTemplate: { name: `${name}-secret` } };
        await kube.create(resource, { metadata: { namespace, name }, spec });
      }
      const admin = { adminTokenSecretRef: { name: 'used-secret', key: 'admin-token' } };
      await kube.create(GARAGE_CLUSTER, garageCluster(namespace, 'garage', { admin }));
      const names = async () => (await kube.list(resource, { namespace })).map(({ metadata }) => metadata.name);
      const operator = startGarageOperator(kube, namespace, resource);
      try {
        await eventually(async () => (await kube.list(resource, { namespace })).every(({ status }) => status?.phase));
        await wheel.configure({
          adopt: [{ kind: 'GarageAdminToken', clusters: '*', namespaces: [namespace], sweep: true }],
        });
        await confine(wheel, cluster);
        const status = await wheel.run();
        expect(byName(status.findings)).toMatchObject({
          lasting: { state: 'ready' },
          soon: { state: 'failing', reason: expect.stringContaining('nothing renews it'), expiresAt: ends.soon },
          spent: { state: 'removing' },
          used: { state: 'failing', reason: expect.stringContaining('still uses it') },
        });
        const secret = await secretTexts(kube, namespace, 'lasting-secret');
        expect(await wheel.mirror(`GarageAdminToken/${namespace}/lasting`, cluster)).toMatchObject(secret);
        expect(JSON.stringify([status, await history(wheel.deps, {})])).not.toContain(
          secret['admin-token'].slice(0, 8),
        );
        expect(await names()).toContain('spent');

        await sweep(wheel.context);
        await eventually(async () => expect(await names()).toEqual(['lasting', 'soon', 'used']));
      } finally {
        await operator.stop();
      }
    },
  );
});
