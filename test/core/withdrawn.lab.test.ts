import { expect, test } from '@jest/globals';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { secretsIn } from '../support/deliveries.ts';
import { deployment, describeLab } from '../support/lab.ts';

const [STAYS, GOES] = ['stays', 'goes'].map((name) => `arn:aws:iam::111122223333:role/${name}`);

describeLab('a reader that is dropped', () => {
  const missingRole = (namespace) => ({ bindings: [{ clusterRole: 'edti', namespaces: [namespace] }] });
  test.each([
    ['its slot cannot be repaired', ({ namespace }) => ({ account: missingRole(namespace) })],
    [
      'its slot cannot even be looked at',
      ({ namespace }) => ({ source: { kubernetesSecret: { namespace, name: 'none' } } }),
    ],
    [
      'its mirror is being renamed',
      ({ namespace, name }) => ({ account: missingRole(namespace), mirror: { name: `${name}/new` } }),
    ],
    ['its cluster is down', (_wheel, door) => (door.close(), {})],
  ])('goes in the next pass though %s', async (_title, breakIt) => {
    const wheel = await deployment();
    const { namespace, name, deps } = wheel;
    const door = await wheel.clusters.hub.proxy();
    await wheel.register('hub', door);
    const declare = (shared, { account = {}, source, mirror = {} } = {}) =>
      wheel.configure({
        credentials: {
          ci: {
            clusters: '*',
            ...(source ?? { serviceAccountToken: { namespace, name: 'ci', create: true, ...account } }),
            mirror: { ...shared, ...mirror },
          },
        },
      });
    const secret = `${name}/credentials/ci/hub`;
    const sharing = async () => {
      const { tags, replicas = [] } = await deps.secrets.describe(secret);
      return [(await deps.secrets.getPolicy(secret)).match(/arn:[^"]+/g), tags.team, replicas.length];
    };
    await declare({ readers: [GOES, STAYS], tags: { team: 'web' }, replicas: [{ region: 'eu-west-2' }] });
    await wheel.run();
    expect(await sharing()).toEqual([[GOES, STAYS], 'web', 1]);
    await declare({ readers: [STAYS] }, breakIt(wheel, door));
    expect((await wheel.run()).slots).toMatchObject([{ state: 'failing' }]);
    expect(await sharing()).toEqual([[STAYS], undefined, 0]);
  });
});

describeLab('a mistyped label', () => {
  test('stops new values at once, takes nothing until confirmed, and can be put back even after that', async () => {
    const wheel = await deployment();
    const { namespace, clusters, context } = wheel;
    await wheel.register('hub', clusters.hub, { role: 'hub' });
    await wheel.register('staging', clusters.edge, { role: 'workload' });
    const token = (name, role) => ({
      clusters: `role=${role}`,
      serviceAccountToken: { namespace, name, create: true },
    });
    await wheel.configure({
      settings: { removeAfter: '0s' },
      credentials: { argo: token('argo', 'workload'), lent: token('lent', 'hub') },
      secrets: {
        argo: {
          from: 'argo',
          clusters: 'role=hub',
          format: 'argoCd',
          metadata: { namespace, name: '{{sourceCluster}}' },
        },
        lent: { from: 'lent', clusters: 'role=workload', metadata: { namespace, name: 'lent' } },
      },
    });
    await wheel.run();
    const [hub, staging] = [clusters.hub, clusters.edge].map(({ kube }) => secretsIn(kube, namespace));
    const [{ kubeconfig }, before] = [await wheel.mirror('argo', 'staging'), (await staging.get('lent')).fields];

    const labelled = await wheel.cli(['clusters', 'label', 'staging', 'role=worklaod']);
    expect(labelled.stdout).toMatch(/3 only after `tokenwheel sweep --confirm/);
    await wheel.run();
    expect(await wheel.cli(['status'])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(
        /a change of labels takes 3 of staging's 3 slots and deliveries away. They get no new values/,
      ),
    });
    await rotate(context, { credential: 'lent' });
    expect(await sweep(context)).toMatchObject({ removed: [], held: [{}, {}, {}] });
    expect([await wheel.accepts(kubeconfig), (await staging.get('lent')).fields]).toEqual([true, before]);

    expect((await sweep(context, { confirm: true })).removed).toHaveLength(3);
    const kept = await hub.get('staging');
    expect([await wheel.accepts(kubeconfig), kept.metadata.labels['tokenwheel.dev/owner']]).toEqual([false, undefined]);

    await wheel.cli(['clusters', 'label', 'staging', 'role=workload']);
    expect((await wheel.run()).deliveries.map(({ state }) => state)).toEqual(['ready', 'ready']);
    const again = await hub.get('staging');
    expect([again.metadata.uid, again.metadata.annotations['tokenwheel.dev/kept']]).toEqual([
      kept.metadata.uid,
      undefined,
    ]);
    expect(await wheel.accepts(JSON.parse(again.fields.config).bearerToken, clusters.edge)).toBe(true);
  });

  test('does not make a copy of a kept Secret ours', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, context } = wheel;
    const hub = secretsIn(wheel.clusters.hub.kube, namespace);
    const declare = (secrets) => wheel.configure({ settings: { removeAfter: '0s' }, secrets });
    const note = { clusters: '*', metadata: { namespace, name: 'note' }, data: { a: 'ours' }, onRemove: 'keep' };
    await declare({ note });
    await wheel.run();
    await declare({});
    await sweep(context);
    const { annotations } = (await hub.get('note')).metadata;
    await hub.delete('note');
    await hub.create('note', { a: 'theirs' }, { metadata: { annotations } });
    await declare({ note });
    expect((await wheel.run()).deliveries).toMatchObject([
      { state: 'failing', reason: expect.stringMatching(/not ours/) },
    ]);
  });
});
