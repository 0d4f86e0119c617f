import { expect, test } from '@jest/globals';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { confine } from '../support/confine.ts';
import { secretsIn } from '../support/deliveries.ts';
import { kindsOwned } from '../support/inventory.ts';
import { deployment, describeLab } from '../support/lab.ts';

describeLab('a delivered Secret that no record names', () => {
  test('is found, is held while its entry looks mistyped, and goes as its onRemove said', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters, deps, context } = wheel;
    const hub = secretsIn(clusters.hub.kube, namespace);
    const note = (name, more = {}) => ({ clusters: ['hub'], metadata: { namespace, name }, data: { a: 'b' }, ...more });
    const declare = (secrets) => wheel.configure({ settings: { removeAfter: '0s' }, secrets });
    await declare({ gone: note('gone'), kept: note('kept', { onRemove: 'keep' }), typo: note('typo') });
    await wheel.run();
    await declare({ typo: note('typo', { clusters: ['hbu'] }) });
    for (const row of await deps.table.query('state')) await deps.table.delete(row);

    expect((await wheel.run()).deliveries.map(({ name, state }) => `${name} ${state}`)).toEqual([
      'gone removing',
      'kept removing',
      'typo removing',
    ]);
    expect(await sweep(context)).toMatchObject({ removed: [{}, {}], held: [{ name: 'typo' }] });
    expect(await hub.names()).toEqual(['kept', 'typo']);
    expect((await hub.get('kept')).metadata.labels?.['tokenwheel.dev/owner']).toBeUndefined();
  });

  test('is found under a minimal role too, in a namespace that it may list', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters, deps, context } = wheel;
    const note = (name) => ({ clusters: ['hub'], metadata: { namespace, name }, data: { a: 'b' } });
    const teams = { web: { clusters: '*', namespaces: [namespace] } };
    const declare = (secrets) => wheel.configure({ settings: { removeAfter: '0s' }, teams, secrets });
    await declare({ 'web-gone': note('gone'), 'web-stays': note('stays') });
    await wheel.run();
    await declare({ 'web-stays': note('stays') });
    await confine(wheel, 'hub');
    for (const row of await deps.table.query('state')) await deps.table.delete(row);

    await wheel.run();
    await sweep(context);
    expect(await secretsIn(clusters.hub.kube, namespace).names()).toEqual(['stays']);
  });

  test("is no replicator's copy, and a forged one holds up no revocation", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters, context } = wheel;
    const hub = secretsIn(clusters.hub.kube, namespace);
    await wheel.configure({
      settings: { settle: '1ms' },
      credentials: {
        ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true }, overlap: '0s' },
      },
      secrets: { ci: { from: 'ci', metadata: { namespace, name: 'ci' } } },
    });
    await wheel.run();
    const { labels, annotations } = (await hub.get('ci')).metadata;
    await hub.create('copy', { a: 'b' }, { metadata: { labels, annotations } });
    const forged = JSON.parse(JSON.stringify(annotations).replace(`${namespace}/ci`, `${namespace}/forged`));
    await hub.create('forged', { a: 'b' }, { metadata: { labels, annotations: forged } });
    expect((await sweep(context)).status.deliveries.map(({ id, state }) => [id, state])).toEqual([
      [`${namespace}/ci`, 'ready'],
      [`${namespace}/forged`, 'removing'],
    ]);
    const { generation } = await wheel.mirror('ci', 'hub');
    await rotate(context, { credential: 'ci' });
    await wheel.run();
    expect(await hub.get(`tokenwheel-${generation}`)).toBeUndefined();
  });
});

describeLab('a token, an account and a binding that no record names', () => {
  test('wait for removeAfter and for the brake, and then go', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, deps, context } = wheel;
    const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
    const token = (name) => ({ clusters: '*', serviceAccountToken: { namespace, name, create: true, bindings } });
    const declare = (settings, credentials = {}) =>
      wheel.configure({ settings, credentials: { stays: token('stays'), ...credentials } });
    await declare({}, { gone: token('gone'), too: token('too') });
    await wheel.run();
    const values = await Promise.all(['gone', 'stays'].map((name) => wheel.mirror(name)));
    const working = () => Promise.all(values.map(({ kubeconfig }) => wheel.accepts(kubeconfig)));
    await declare({ removeAfter: '1h' });
    for (const name of ['gone', 'too']) await deps.secrets.destroy(`${wheel.name}/credentials/${name}/hub`);
    for (const row of await deps.table.query('state')) await deps.table.delete(row);

    await wheel.run();
    expect((await sweep(context)).status.slots.map(({ state }) => state)).toEqual(['removing', 'ready', 'removing']);
    expect(await sweep(context)).toMatchObject({ removed: [], waiting: [{}, {}] });
    await declare({ removeAfter: '0s', maxRemovals: 1 });
    expect(await sweep(context)).toMatchObject({ removed: [], held: [{}, {}] });
    expect(await working()).toEqual([true, true]);
    await sweep(context, { confirm: true });
    expect(await working()).toEqual([false, true]);
    expect(await kindsOwned(wheel, 'hub')).toEqual(['RoleBinding', 'Secret', 'ServiceAccount']);
  });

  test('need no sweep when the token is to be revoked, though its slot now has another account', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, deps } = wheel;
    const declare = (name) =>
      wheel.configure({
        credentials: { ci: { clusters: '*', serviceAccountToken: { namespace, name, create: true } } },
      });
    await declare('former');
    await wheel.run();
    const leaked = await wheel.mirror('ci');
    await declare('present');
    for (const row of await deps.table.query('state')) await deps.table.delete(row);
    await wheel.run();

    const { stdout } = await wheel.cli(['trace', '--revoke', '--json'], { input: leaked.kubeconfig });
    expect(JSON.parse(stdout)).toMatchObject({ generation: leaked.generation, revoked: true });
    const present = await wheel.mirror('ci');
    expect([await wheel.accepts(leaked.kubeconfig), await wheel.accepts(present.kubeconfig)]).toEqual([false, true]);
  });
});
