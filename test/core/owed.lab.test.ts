import { expect, test } from '@jest/globals';
import { dial } from '../../shared/adapters/kube/client.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { revoke, rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { trace } from '../../shared/features/leaks/trace.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { formatKubeconfig, parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { gateway } from '../support/fronts.ts';
import { killedAfter } from '../support/interrupt.ts';
import { accessOf, kindsOwned } from '../support/inventory.ts';
import { clusterAt, kubeconfigOf, putSecret } from '../support/kubeconfigs.ts';
import { describeLab, eventually, deployment as open } from '../support/lab.ts';
import { secretTexts } from '../support/objects.ts';

// Most of these wait out an API server's ten-second cache, so they run side by side.

/** With nothing left to load on first use: jest refuses an import while any of these tests is ending. */
async function deployment({ register = [] } = {}) {
  const wheel = await open();
  Object.assign(wheel.deps, { dial, events: undefined });
  for (const name of register) await wheel.register(name, wheel.clusters[name]);
  return wheel;
}

const confirmed = { confirm: async () => true };
const ci = ({ namespace }, clusters = '*') => ({
  clusters,
  serviceAccountToken: { namespace, name: 'ci', create: true },
});
const copy = ({ namespace }, more = {}) => ({ from: 'ci', metadata: { namespace, name: 'copy' }, ...more });
const accessAnchors = ({ deps }, { kube }) => kube.list(SECRET, { namespace: `tokenwheel-${deps.deployment.owner}` });
const through = (front, { login }) => parseKubeconfig(kubeconfigOf(clusterAt(front), { token: login.token }));

/** The name `edge` leads to the cluster `edge`, with a token and a copy of it. */
async function served(settings = {}, addressOf = async (edge) => edge) {
  const wheel = await deployment();
  const door = await addressOf(wheel.clusters.edge);
  await addCluster(wheel.context, 'edge', door.login, {});
  await wheel.configure({ settings, credentials: { ci: ci(wheel) }, secrets: { copy: copy(wheel) } });
  expect((await wheel.run()).deliveries).toMatchObject([{ state: 'ready' }]);
  const direct = (kubeconfig) => wheel.accepts(parseKubeconfig(kubeconfig).token, wheel.clusters.edge);
  const [access, { kubeconfig: token }] = [await accessOf(wheel, 'edge'), await wheel.mirror('ci', 'edge')];
  return { ...wheel, door, access, token, alive: () => Promise.all([access, token].map(direct)) };
}

describeLab('a name that moves to another cluster', () => {
  test.concurrent('owes what the first issued, which trace knows and an emergency ends', async () => {
    const wheel = await served();
    const { edge, hub } = wheel.clusters;
    const added = await wheel.cli(['clusters', 'add', 'edge', '--kubeconfig', hub.kubeconfigFile]);
    expect(added).toMatchObject({ code: 0, stderr: expect.stringContaining(`before, at ${edge.server}`) });
    const { owed, clusters } = await wheel.run();
    expect(clusters).toMatchObject([{ name: 'edge', state: 'ready' }]);
    expect(owed.map(({ credential, cluster, server }) => [credential, cluster, server]).sort()).toEqual([
      ['@access', 'edge', edge.server],
      ['ci', 'edge', edge.server],
    ]);
    expect(await trace(wheel.context, { value: wheel.access })).toMatchObject({ found: true, accepted: true });

    const emergency = await wheel.cli(['rotate', '--all', '--revoke-now', '--json']);
    expect(emergency).toMatchObject({ code: 0, json: { notYet: [] } });
    expect(await wheel.alive()).toEqual([false, false]);
    expect(await wheel.accepts((await wheel.mirror('ci', 'edge')).kubeconfig)).toBe(true);
    expect((await loadStatus(wheel.deps)).owed).toEqual([]);
    await eventually(async () => expect(await kindsOwned(wheel, 'edge')).toEqual([]), { timeout: 120_000 });
  });

  test.concurrent('is not confirmed dead while the first is out of reach, whatever UID the second claims', async () => {
    const wheel = await served({}, (edge) => edge.proxy());
    const { edge, hub } = wheel.clusters;
    const claimed = await edge.kubectl(['get', 'namespace', 'kube-system', '-o', 'json']);
    const impostor = await gateway(hub, (call, forward) =>
      call.path.endsWith('/namespaces/kube-system') ? { status: 200, body: claimed } : forward(call),
    );
    await wheel.door.set('refuse');
    expect((await addCluster(wheel.context, 'edge', through(impostor, hub), {})).former).toMatchObject({
      server: wheel.door.server,
    });
    const emergency = await wheel.cli(['rotate', '--all', '--revoke-now', '--json']);
    expect(emergency.code).toBe(1);
    expect(emergency.json.notYet).toContainEqual(
      expect.objectContaining({ credential: '@access', reason: expect.stringContaining('refused the connection') }),
    );
    expect(await wheel.alive()).toEqual([true, true]);

    await wheel.door.set('open');
    await eventually(async () => expect((await wheel.run({ resync: true })).owed).toEqual([]), { timeout: 120_000 });
    expect(await wheel.alive()).toEqual([false, false]);
  });

  test.concurrent('asks first, and changes nothing on a no; one cluster under two names gets a warning', async () => {
    const wheel = await served();
    const { edge, hub } = wheel.clusters;
    const asked = [];
    const confirm = async (move) => !asked.push(move);
    await expect(addCluster(wheel.context, 'edge', hub.login, {}, { confirm })).rejects.toThrow('Nothing was changed');
    expect(await kindsOwned(wheel, 'hub')).toEqual([]);
    const [repair, alias] = [
      await addCluster(wheel.context, 'edge', edge.login, {}, { confirm }),
      await addCluster(wheel.context, 'other', edge.login, {}, { confirm }),
    ];
    expect(asked).toEqual([{ from: edge.server, to: hub.server }]);
    expect([repair.warnings, alias.warnings]).toEqual([[], [expect.stringContaining('also in the fleet as edge')]]);
  });

  test.concurrent('keeps everything when it is only the address that changed', async () => {
    const wheel = await served({ removeAfter: '0s' });
    const { edge } = wheel.clusters;
    expect((await addCluster(wheel.context, 'edge', (await edge.proxy()).login, {})).former).toBeUndefined();
    await wheel.run();
    const { removed, status } = await sweep(wheel.context);
    expect([removed, status.owed, status.clusters.length]).toEqual([[], [], 1]);
    expect(await wheel.accepts(wheel.token)).toBe(true);
    expect(await secretTexts(edge.kube, wheel.namespace, 'copy')).toBeDefined();
  });
});

describeLab('clusters add', () => {
  test.concurrent('twice, or killed after minting, leaves one token once `settle` has passed', async () => {
    const wheel = await deployment();
    const { edge } = wheel.clusters;
    await wheel.configure({});
    const dying = killedAfter(wheel.context, 'kube', 'ask', (_resource, _body, on) => on?.subresource === 'token');
    await expect(addCluster(dying, 'edge', edge.login, {})).rejects.toThrow('killed');
    await addCluster(wheel.context, 'edge', edge.login, {});
    const first = await accessOf(wheel, 'edge');
    await addCluster(wheel.context, 'edge', edge.login, {});
    expect(await accessAnchors(wheel, edge)).toHaveLength(3);
    await wheel.run();
    expect(await accessAnchors(wheel, edge)).toHaveLength(1);
    await eventually(async () => expect(await wheel.accepts(first)).toBe(false));
    expect(await wheel.accepts(await accessOf(wheel, 'edge'))).toBe(true);
  });

  test.concurrent(
    'of a removed name has only the labels given, even if it is killed after storing its login',
    async () => {
      const wheel = await deployment();
      const { edge, hub } = wheel.clusters;
      await wheel.configure({ credentials: { ci: ci(wheel, 'env=prod') } });
      await wheel.register('edge', edge, { env: 'prod' });
      await removeCluster(wheel.context, 'edge', confirmed);
      const dying = killedAfter(wheel.context, 'secrets', 'put');
      await expect(addCluster(dying, 'edge', hub.login, { env2: 'test' })).rejects.toThrow('killed');
      expect((await wheel.run({ resync: true })).slots).toEqual([]);
      await addCluster(wheel.context, 'edge', hub.login, { env2: 'test' });
      const { clusters, slots } = await wheel.run({ resync: true });
      expect([clusters.map(({ labels }) => labels), slots]).toEqual([[{ env2: 'test' }], []]);
    },
  );

  test.concurrent('has changed nothing when it exits with 2 for a context over 64 KiB', async () => {
    const wheel = await deployment();
    const { login } = wheel.clusters.edge;
    const endpoint = { ...login.endpoint, caCert: login.endpoint.caCert.repeat(120) };
    const file = wheel.file('large', formatKubeconfig('large', { ...login, endpoint }));
    expect(await wheel.cli(['clusters', 'add', 'edge', '--kubeconfig', file])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('64 KiB'),
    });
    expect(await kindsOwned(wheel, 'edge')).toEqual([]);
  });
});

describeLab('removal', () => {
  test.concurrent('finishes when it is repeated after it deleted the login', async () => {
    const wheel = await served();
    const dying = killedAfter(wheel.context, 'secrets', 'destroy', (arn) => arn.includes('/logins/'));
    await expect(removeCluster(dying, 'edge', confirmed)).rejects.toThrow('killed');
    expect(await wheel.alive()).toEqual([false, false]);
    // The dead command's lease would hold the next one up for a minute.
    const { partition, key } = (await wheel.deps.table.query('schedule')).find((row) => row.key === 'edge');
    await wheel.deps.table.delete({ partition, key });
    expect(await removeCluster(wheel.context, 'edge', confirmed)).toMatchObject({ state: 'done', unfinished: [] });
    expect(await wheel.run()).toMatchObject({ clusters: [], slots: [], owed: [] });
  });

  test.concurrent('with --keep, killed before any pass has heard of it, loses nothing to the sweep', async () => {
    const wheel = await deployment({ register: ['hub', 'edge'] });
    const secrets = { copy: copy(wheel, { clusters: '*' }) };
    await wheel.configure({ settings: { removeAfter: '0s' }, credentials: { ci: ci(wheel, ['edge']) }, secrets });
    await wheel.run();
    const { kubeconfig } = await wheel.mirror('ci', 'edge');
    const dying = killedAfter(wheel.context, 'table', 'put', ({ partition }) => partition === 'documents');
    await expect(removeCluster(dying, 'edge', { ...confirmed, keep: true })).rejects.toThrow('killed');
    await wheel.run({ resync: true });
    expect((await sweep(wheel.context)).status).toMatchObject({
      clusters: [{ name: 'hub' }],
      slots: [],
      deliveries: [],
    });
    for (const { kube } of [wheel.clusters.hub, wheel.clusters.edge])
      expect(await secretTexts(kube, wheel.namespace, 'copy')).toMatchObject({ kubeconfig });
    expect(await history(wheel.deps, { credential: 'ci' })).toContainEqual(expect.objectContaining({ action: 'kept' }));
    expect(await wheel.accepts(kubeconfig)).toBe(true);
  });

  const emptyList = JSON.stringify({ kind: 'SecretList', apiVersion: 'v1', metadata: {}, items: [] });
  const lies = {
    "Go's 404": ({ method }) => method === 'DELETE' && { status: 404, body: '404 page not found\n' },
    'a page of HTML': ({ method }) => method === 'DELETE' && { status: 200, body: '<html>Sign in</html>' },
    'a short list': ({ path }) => path.includes('anchor') && { status: 200, body: emptyList },
  };
  test.concurrent.each(Object.keys(lies))(
    'says "removed" only of a token that is refused, behind a proxy that gives %s',
    async (lie) => {
      const wheel = await deployment();
      const { edge } = wheel.clusters;
      let lying = false;
      const front = await gateway(edge, (call, forward) => (lying && lies[lie](call)) || forward(call));
      await wheel.register('edge', { login: through(front, edge) });
      const settings = { removeAfter: '0s' };
      const serviceAccountToken = { namespace: wheel.namespace, name: 'theirs' };
      await edge.kubectl(['create', 'serviceaccount', 'theirs', '--namespace', wheel.namespace]);
      await wheel.configure({ settings, credentials: { ci: { clusters: '*', serviceAccountToken } } });
      await wheel.run();
      const { token, generation } = await wheel.mirror('ci', 'edge');
      lying = true;
      await wheel.configure({ settings });
      const { removed, unfinished, status } = await sweep(wheel.context);
      const works = lie !== 'a short list';
      expect([removed.length, unfinished.length, await wheel.accepts(token, edge)]).toEqual(
        works ? [0, 1, true] : [1, 0, false],
      );
      expect(status.owed).toMatchObject(works ? [{ generation }] : []);
    },
  );
});

describeLab('a request', () => {
  test.concurrent('to revoke a read source is refused, and --all lists it apart as before', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    await putSecret(wheel.clusters.hub.kube, namespace, 'theirs', { password: 'one' });
    await wheel.configure({
      credentials: { read: { clusters: '*', kubernetesSecret: { namespace, name: 'theirs' } } },
    });
    await wheel.run();
    expect(await wheel.cli(['rotate', 'read', '--revoke-now'])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/refused .*not ours to revoke/),
    });
    const all = await wheel.cli(['rotate', '--all', '--revoke-now', '--json']);
    expect([all.code, all.json.notOurs.map(({ credential }) => credential)]).toEqual([0, ['@access', 'read']]);
  });

  test.concurrent('whose command died before waking the cluster is owed, and served by the next run', async () => {
    const wheel = await served();
    const dying = killedAfter(wheel.context, 'table', 'put', ({ partition }) => partition === 'requests');
    await expect(rotate(dying, { credential: 'ci', revokeNow: true })).rejects.toThrow('killed');
    expect((await loadStatus(wheel.deps)).owed).toMatchObject([{ credential: 'ci', state: 'pending' }]);
    expect((await run(wheel.context)).owed).toEqual([]);
    expect(await wheel.alive()).toEqual([true, false]);
  });

  test.concurrent('to revoke a slot that is `removing` revokes it', async () => {
    const wheel = await served();
    await wheel.configure({ credentials: { ci: ci(wheel, 'env=none') } });
    expect((await wheel.run()).slots).toMatchObject([{ state: 'removing' }]);
    expect(await revoke(wheel.context, { credential: 'ci' })).toMatchObject({
      state: 'done',
      outcomes: [{ outcome: 'done' }],
    });
    expect(await wheel.alive()).toEqual([true, false]);
  });
});

describeLab('two commands at once', () => {
  test.concurrent('keep both labels', async () => {
    const wheel = await deployment({ register: ['hub'] });
    await Promise.all(['a', 'b', 'c'].map((key) => labelCluster(wheel.context, 'hub', { [key]: '1' }, [])));
    expect((await loadInventory(wheel.deps)).clusters.get('hub').labels).toEqual({ a: '1', b: '1', c: '1' });
  });

  test.concurrent('keep the later configuration, and the earlier command says so', async () => {
    const { context, deps } = await deployment();
    const [earlier, later] = [1, 2].map(
      (maxRemovals) => checkConfig({ version: 1, settings: { maxRemovals } }, 'test', deps.kinds).document,
    );
    await apply(context, later);
    const startedAt = Date.now() - 1;
    // Also when the later one changes nothing.
    expect(await apply(context, later)).toEqual({ changed: false });
    await expect(apply(context, earlier, { startedAt })).rejects.toThrow('after this command began');
    expect((await loadInventory(deps)).config.settings.maxRemovals).toBe(2);
  });
});
