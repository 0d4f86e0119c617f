import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import pMap from 'p-map';
import { plan } from '../../../shared/features/plan/plan.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { NAMESPACE, SECRET, SERVICE_ACCOUNT } from '../../../shared/model/kube.ts';
import { recording, resync } from '../../support/deliveries.ts';
import { deployment, describeLab } from '../../support/lab.ts';

/** An entry for the namespaces of edge that have a label of this deployment's own. */
async function fanningOut(entry) {
  const wheel = await deployment({ register: ['edge'] });
  const { name } = wheel;
  const { kube } = wheel.clusters.edge;
  const text = JSON.stringify({ username: 'u', password: 'p', registry: 'registry.example' });
  await wheel.deps.secrets.create({ name: `${name}-login`, text, versionId: randomUUID(), tags: {} });
  const pull = { from: 'login', clusters: '*', namespaces: name, metadata: { name }, format: 'dockerConfig' };
  const each = (indexes, work) => pMap(indexes, (index) => work(`${name}-${index}`), { concurrency: 16 });
  return {
    ...wheel,
    kube,
    declare: (secrets = { pull: { ...pull, ...entry } }) =>
      wheel.configure({
        settings: { removeAfter: '1ms' },
        credentials: { login: { secretsManager: { name: `${name}-login` } } },
        secrets,
      }),
    add: (indexes) =>
      each(indexes, (one) => kube.create(NAMESPACE, { metadata: { name: one, labels: { [name]: '' } } })),
    unlabel: (indexes) =>
      each(indexes, (one) => kube.patch(NAMESPACE, { name: one }, { metadata: { labels: { [name]: null } } })),
    secrets: () => kube.list(SECRET, { fieldSelector: `metadata.name=${name}` }),
  };
}

describeLab('a fan-out', () => {
  test('reaches 500 namespaces, then a 501st with no other write, and the brake holds a relabelling of all', async () => {
    const wheel = await fanningOut();
    await wheel.add(Array(500).keys());
    await wheel.declare();
    expect((await wheel.run()).deliveries).toMatchObject([{ state: 'ready', namespaces: { total: 500, ready: 500 } }]);
    const versions = async () => (await wheel.secrets()).map(({ metadata }) => metadata.resourceVersion);
    const before = await versions();

    await wheel.add([500]);
    const { calls, deps } = recording(wheel.deps);
    await resync(deps, 'edge');
    expect(calls.sort().join()).toBe(
      'create secrets,get configmaps,get namespaces,list namespaces,list secrets,list secrets',
    );
    expect([before.length, (await versions()).filter((version) => !before.includes(version)).length]).toEqual([500, 1]);

    await wheel.unlabel(Array(501).keys());
    await resync(wheel.deps, 'edge');
    const { held, removed, status } = await sweep(wheel.context);
    expect([held.length, removed.length, status.heldRemovals, (await versions()).length]).toEqual([501, 0, 501, 501]);
    expect(status.deliveries).toMatchObject([{ state: 'removing', namespaces: { removing: 501 } }]);
  });

  test('joins accounts, skips a terminating namespace, fails only where it conflicts, and takes back just its own', async () => {
    const wheel = await fanningOut({ serviceAccounts: ['default'] });
    const { name, kube } = wheel;
    const [, , , ending] = await wheel.add(['a', 'b', 'taken', 'ending']);
    await kube.create(SECRET, { metadata: { namespace: `${name}-taken`, name } });
    await kube.create(SECRET, {
      metadata: { namespace: `${name}-ending`, name: 'x', finalizers: ['example.com/hold'] },
    });
    await kube.delete(NAMESPACE, ending.metadata);
    await wheel.declare();
    const account = (one) => ({ namespace: `${name}-${one}`, name: 'default' });
    const entries = (one) => kube.get(SERVICE_ACCOUNT, account(one)).then((found) => found.imagePullSecrets);

    expect((await plan(wheel.deps)).steps.filter(({ action }) => action === 'fail')).toMatchObject([
      { reason: expect.stringContaining(`${name}-taken/${name} exists and is not ours`) },
    ]);
    expect((await wheel.run()).deliveries).toMatchObject([
      { state: 'failing', namespaces: { total: 3, ready: 2, failing: 1 } },
      { namespace: `${name}-taken`, state: 'failing' },
    ]);
    await kube.patch(SERVICE_ACCOUNT, account('a'), { imagePullSecrets: [{ name: 'theirs' }] });
    await resync(wheel.deps, 'edge');
    expect(await Promise.all(['a', 'b', 'taken'].map(entries))).toEqual([
      [{ name: 'theirs' }, { name }],
      [{ name }],
      undefined,
    ]);

    await wheel.declare({});
    await wheel.run();
    expect((await sweep(wheel.context)).status.deliveries).toEqual([]);
    expect(await Promise.all(['a', 'b'].map(entries))).toEqual([[{ name: 'theirs' }], undefined]);
    expect((await wheel.secrets()).map(({ metadata }) => metadata.namespace)).toEqual([`${name}-taken`]);
    await kube.patch(SECRET, { namespace: `${name}-ending`, name: 'x' }, { metadata: { finalizers: null } });
  });
});
