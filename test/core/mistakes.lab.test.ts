import { expect, test } from '@jest/globals';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { run } from '../../shared/features/apply/run.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { DAY, MINUTE } from '../../shared/model/duration.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { ROLE_BINDING, SECRET } from '../../shared/model/kube.ts';
import { gateway } from '../support/fronts.ts';
import { clusterAt, kubeconfigOf, putSecret, withMovableClock } from '../support/kubeconfigs.ts';
import { deployment, describeLab, lab } from '../support/lab.ts';
import { secretTexts } from '../support/objects.ts';

const settings = { removeAfter: '0s' };

/** A token with a binding and a copy in `edge`, and a way to change one thing about them. */
async function working() {
  const wheel = await deployment({ register: ['edge'] });
  const { namespace } = wheel;
  const declare = async ({ clusterRole = 'edit', lands = namespace, clusters = ['edge'] } = {}) => {
    const serviceAccountToken = {
      namespace,
      name: 'ci',
      create: true,
      bindings: [{ clusterRole, namespaces: [namespace] }],
    };
    const secrets = { copy: { from: 'ci', metadata: { namespace: lands, name: `copy-${wheel.name}` } } };
    await wheel.configure({ settings, credentials: { ci: { clusters, serviceAccountToken } }, secrets });
    await wheel.run();
    // What a declaration replaced also waits for `settle`.
    await wheel.deps.clock.sleep(1000);
  };
  await declare();
  const { kube } = wheel.clusters.edge;
  return {
    ...wheel,
    declare,
    roles: async () => (await kube.list(ROLE_BINDING, { namespace })).map(({ roleRef }) => roleRef.name),
    copy: () => secretTexts(kube, namespace, `copy-${wheel.name}`),
  };
}

/** A Secret in `hub` that is read, and copied to `edge`. */
async function reading(fields, more = {}, door = async (edge) => edge) {
  const wheel = await deployment({ register: ['hub'] });
  const { namespace, clusters } = wheel;
  await wheel.register('edge', await door(clusters.edge));
  const change = (next) => putSecret(clusters.hub.kube, namespace, 'source', next);
  await change(fields);
  await wheel.configure({
    credentials: { site: { clusters: ['hub'], kubernetesSecret: { namespace, name: 'source' } } },
    secrets: { site: { from: 'site', clusters: ['edge'], metadata: { namespace, name: 'site' }, ...more } },
  });
  expect((await wheel.run()).deliveries).toMatchObject([{ state: 'ready' }]);
  return { ...wheel, change, delivered: () => secretTexts(clusters.edge.kube, namespace, 'site') };
}

async function pair(days) {
  const { cert, key } = await issueCertificate(lab().bin, { name: 'site', days });
  return { 'tls.crt': cert, 'tls.key': key };
}

describeLab('a typo', () => {
  test('in a role fails the slot and keeps the old binding, which goes, on record, once the role is right', async () => {
    const wheel = await working();
    await wheel.declare({ clusterRole: 'edti' });
    const { status } = await sweep(wheel.context, { confirm: true });
    expect(status.slots).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('"edti" does not exist') },
    ]);
    expect(await wheel.roles()).toEqual(['edit']);

    await wheel.declare({ clusterRole: 'view' });
    await sweep(wheel.context);
    expect(await wheel.roles()).toEqual(['view']);
    const deletions = (await history(wheel.deps)).filter(({ action }) => action === 'deleted');
    expect(deletions).toMatchObject([
      { credential: 'ci', reason: expect.stringContaining(`RoleBinding ${wheel.namespace}/`) },
    ]);
  });

  test("in a delivery's namespace keeps the Secret until its successor is ready", async () => {
    const wheel = await working();
    await wheel.declare({ lands: 'no-such-namespace' });
    const { removed, waiting, status } = await sweep(wheel.context, { confirm: true });
    expect([removed, needsAttention(status)]).toEqual([[], true]);
    expect(waiting).toMatchObject([{ name: 'copy', reason: expect.stringContaining('no-such-namespace') }]);
    expect(await wheel.copy()).toBeDefined();

    await wheel.declare({ lands: 'default' });
    await sweep(wheel.context);
    expect(await wheel.copy()).toBeUndefined();
  });

  test("in a cluster's name holds that declaration's removals for --confirm", async () => {
    const wheel = await working();
    const { kubeconfig } = await wheel.mirror('ci', 'edge');
    await wheel.declare({ clusters: ['egde'] });
    const { removed, held, status } = await sweep(wheel.context);
    expect([removed, status.heldRemovals]).toEqual([[], 2]);
    expect(held[0].reason).toContain('Did you mean "edge"?');
    expect([await wheel.accepts(kubeconfig), await wheel.roles()]).toEqual([true, ['edit']]);
    expect((await sweep(wheel.context, { confirm: true })).removed).toHaveLength(2);
    expect(await wheel.accepts(kubeconfig)).toBe(false);
  });

  test('in a selector sends no value to the cluster that plan tries', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, clusters } = wheel;
    const bodies = [];
    const front = await gateway(clusters.edge, (call, forward) => bodies.push(call.body.toString()) && forward(call));
    await wheel.register('edge', {
      login: parseKubeconfig(kubeconfigOf(clusterAt(front), { token: clusters.edge.login.token })),
    });
    await putSecret(clusters.hub.kube, namespace, 'source', { password: 'correct-horse' });
    const credentials = { site: { clusters: ['hub'], kubernetesSecret: { namespace, name: 'source' } } };
    const secrets = { site: { from: 'site', clusters: ['edge'], metadata: { namespace, name: 'site' } } };
    const { steps } = await plan(
      wheel.deps,
      checkConfig({ version: 1, credentials, secrets }, 'test', wheel.deps.kinds).document,
    );
    expect(steps).toContainEqual(expect.objectContaining({ cluster: 'edge', action: 'deliver' }));
    expect(bodies.join()).toContain('"password"');
    expect(bodies.join()).not.toContain(btoa('correct-horse'));
  });
});

describeLab('a read value that is plainly worse', () => {
  test('is not published when its certificate has expired, unless that is forced', async () => {
    const good = await pair(30);
    const wheel = await reading(good);
    const later = withMovableClock(wheel.context);
    const expired = await pair(1);
    later.skip(2 * DAY);
    await wheel.change(expired);
    expect((await run(later, { resync: true })).slots).toMatchObject([
      { state: 'failing', reason: expect.stringMatching(/certificate expired.*--force/) },
    ]);
    expect((await rotate(later, { credential: 'site' })).outcomes).toMatchObject([{ outcome: 'refused' }]);
    expect(await wheel.delivered()).toEqual(good);
    expect((await rotate(later, { credential: 'site', force: true })).outcomes).toMatchObject([{ outcome: 'done' }]);
    expect(await wheel.delivered()).toEqual(expired);
  });

  test('is not published when every field is empty, unless that is forced', async () => {
    const wheel = await reading({ user: 'me', password: 'secret' });
    await wheel.change({ user: '', password: '' });
    expect((await wheel.run({ resync: true })).slots).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('it is empty') },
    ]);
    expect(await wheel.delivered()).toEqual({ user: 'me', password: 'secret' });
    expect((await wheel.cli(['rotate', 'site', '--force'])).code).toBe(0);
    expect(await wheel.delivered()).toEqual({ user: '', password: '' });
  });
});

describeLab('a wait', () => {
  test('for a finalizer on an immutable Secret ends in failing', async () => {
    const wheel = await reading({ password: 'one' }, { immutable: true, timeouts: { create: '1s' } });
    const [{ kube }, ref] = [wheel.clusters.edge, { namespace: wheel.namespace, name: 'site' }];
    await kube.patch(SECRET, ref, { metadata: { finalizers: ['example.com/hold'] } });
    await wheel.change({ password: 'two' });
    const clock = withMovableClock(wheel.context);
    // Sleeping moves this clock, so that the run need not sit out its patience.
    const hasty = {
      ...clock,
      deps: { ...clock.deps, clock: { ...clock.deps.clock, sleep: async (time) => clock.skip(10 * time) } },
    };
    const status = await run(hasty, { resync: true });
    expect(status.deliveries).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('example.com/hold') },
    ]);
    await kube.patch(SECRET, ref, { metadata: { finalizers: null } });
    expect((await run(hasty, { resync: true })).deliveries).toMatchObject([{ state: 'ready' }]);
  });

  test('for a cluster that answers 429 to writes ends in failing', async () => {
    let throttling = false;
    const wheel = await reading({ password: 'one' }, {}, async (edge) => {
      const front = await gateway(edge, (call, forward) =>
        throttling && call.method === 'PATCH' ? { status: 429, body: '' } : forward(call),
      );
      return { login: parseKubeconfig(kubeconfigOf(clusterAt(front), { token: edge.login.token })) };
    });
    throttling = true;
    await wheel.change({ password: 'two' });
    const later = withMovableClock(wheel.context);
    const skips = [11 * MINUTE];
    const onPass = ({ status }) => status.deliveries[0]?.reason?.includes('429') && later.skip(skips.pop() ?? 0);
    await run({ ...later, onPass }, { resync: true });
    const status = await loadStatus(later.deps);
    expect(status.deliveries).toMatchObject([
      { state: 'failing', reason: expect.stringMatching(/still not done after 10m.*429/) },
    ]);
  });
});
