import { expect, test } from '@jest/globals';
import { checkConfig } from '../../shared/config/load.ts';
import { startSweep } from '../../shared/core/cleanup/sweep.ts';
import { loadHistory } from '../../shared/core/history/history.ts';
import { inventoryUnder } from '../../shared/core/members/refresh.ts';
import { reconcile } from '../../shared/core/reconcile/reconcile.ts';
import { run } from '../../shared/features/apply/run.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { removalsUnder } from '../../shared/features/plan/removal-preview.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { NAMESPACE, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { secretsIn } from '../support/deliveries.ts';
import { killedAfter } from '../support/interrupt.ts';
import { deployment, describeLab } from '../support/lab.ts';
import { byName } from '../support/objects.ts';

const settings = { removeAfter: '0s' };

async function withNamespaces(...suffixes) {
  const wheel = await deployment({ register: ['hub'] });
  const { deps, namespace, clusters } = wheel;
  const { kube } = clusters.hub;
  for (const suffix of suffixes) await kube.create(NAMESPACE, { metadata: { name: `${namespace}-${suffix}` } });
  const documentOf = (config) => checkConfig({ version: 1, settings, ...config }, 'test', deps.kinds).document;
  return {
    ...wheel,
    kube,
    planOf: (config) => plan(deps, documentOf(config)),
    previewOf: async (config) => removalsUnder(deps, await inventoryUnder(deps, documentOf(config))),
    play: async (config) => (await wheel.configure({ settings, ...config }), wheel.run()),
    reasons: async (action) =>
      (await loadHistory(deps, 0)).filter((event) => event.action === action).map(({ reason }) => reason),
  };
}

const failures = ({ steps }) => steps.filter(({ action }) => action === 'fail').map(({ reason }) => reason);

describeLab("a credential's source", () => {
  const copyOf = ({ namespace }, more = {}) => ({
    credentials: { pull: { clusters: '*', kubernetesSecret: { namespace, name: 'pull' } } },
    secrets: {
      pull: { from: 'pull', metadata: { name: 'pull' }, namespaces: [`${namespace}*`], import: true, ...more },
    },
  });

  test('is skipped by a fan-out, refused to a single delivery, and outlives both', async () => {
    const wheel = await withNamespaces('a');
    const { kube, namespace, play, context } = wheel;
    const own = secretsIn(kube, namespace);
    const source = await own.create('pull', { key: 'value' });
    expect((await play(copyOf(wheel))).deliveries).toMatchObject([{ state: 'ready', namespaces: { total: 1 } }]);
    expect((await secretsIn(kube, `${namespace}-a`).get('pull')).fields).toEqual({ key: 'value' });
    const single = copyOf(wheel, { namespaces: undefined, metadata: { namespace, name: 'pull' } });
    expect(failures(await wheel.planOf(single))).toEqual([
      expect.stringMatching(/is the source of the credential pull/),
    ]);
    await play(single);
    await play({});
    await sweep(context, { confirm: true });
    expect((await own.get('pull')).metadata.resourceVersion).toBe(source.metadata.resourceVersion);
  });

  test('is not taken over while its name is mistyped, nor is what a source logs in with', async () => {
    const wheel = await withNamespaces('a');
    const { kube, namespace, play, context } = wheel;
    const own = secretsIn(kube, namespace);
    const before = await Promise.all(['pull', 'garage'].map((name) => own.create(name, { key: 'value' })));
    await play(copyOf(wheel));
    const garageAdminToken = {
      service: { namespace, name: 'none' },
      adminTokenSecretRef: { namespace, name: 'garage' },
      scope: ['ListBuckets'],
    };
    const { secrets } = copyOf(wheel);
    const { deliveries } = await play({
      credentials: {
        pull: { clusters: '*', kubernetesSecret: { namespace, name: 'pul' } },
        garage: { clusters: '*', garageAdminToken },
      },
      secrets: { ...secrets, garage: { ...secrets.pull, metadata: { name: 'garage' } } },
    });
    expect(deliveries.filter((entry) => entry.namespace).map(({ reason }) => reason)).toEqual(
      ['garage', 'pull'].map((name) => expect.stringContaining(`is read by the credential ${name}`)),
    );
    await play({});
    await sweep(context, { confirm: true });
    expect(await Promise.all(['pull', 'garage'].map(own.get))).toMatchObject(
      before.map(({ metadata }) => ({ metadata })),
    );
  });

  test('is let go of, and never deleted, if it had been delivered before', async () => {
    const wheel = await withNamespaces('a');
    const { kube, namespace, play, context } = wheel;
    await play({
      secrets: { pull: { ...copyOf(wheel).secrets.pull, from: undefined, clusters: '*', data: { key: 'value' } } },
    });
    await play(copyOf(wheel));
    await play({});
    await sweep(context, { confirm: true });
    expect((await secretsIn(kube, namespace).get('pull')).fields).toEqual({ key: 'value' });
    expect(await secretsIn(kube, `${namespace}-a`).get('pull')).toBeUndefined();
  });
});

describeLab('exceptNamespaces', () => {
  test('takes bare words as names too, and a near miss fails the plan', async () => {
    const { kube, namespace, play, planOf } = await withNamespaces('untrusted', 'sandbox', 'labelled');
    const [untrusted, sandbox, labelled] = ['untrusted', 'sandbox', 'labelled'].map((name) => `${namespace}-${name}`);
    await kube.patch(NAMESPACE, { name: labelled }, { metadata: { labels: { [untrusted]: '', [sandbox]: '' } } });
    const except = (exceptNamespaces) => ({
      secrets: {
        note: {
          clusters: '*',
          metadata: { name: 'note' },
          data: { a: 'b' },
          namespaces: [`${namespace}*`],
          exceptNamespaces,
        },
      },
    });
    for (const typo of [`${namespace}-untrsuted`, [`${namespace}-untrsuted`]])
      expect(failures(await planOf(except(typo)))).toEqual([expect.stringContaining(`Did you mean "${untrusted}"?`)]);
    for (const meant of [untrusted, ['one-that-is-to-come'], [`${namespace}-untrsuted*`]])
      expect(failures(await planOf(except(meant)))).toEqual([]);
    await play(except(`${untrusted}, ${sandbox}`));
    const holders = await kube.list(SECRET, { fieldSelector: 'metadata.name=note' });
    expect(holders.map(({ metadata }) => metadata.namespace).filter((name) => name.startsWith(namespace))).toEqual([
      namespace,
    ]);
  });
});

describeLab('an account that is no longer named', () => {
  test('keeps its pull Secret through a typo, and otherwise until the sweep, within the brake', async () => {
    const wheel = await withNamespaces('a', 'b');
    const { kube, namespace, play, planOf, context } = wheel;
    const places = [`${namespace}-a`, `${namespace}-b`];
    for (const place of places)
      for (const name of ['builder', 'runner'])
        await kube.create(SERVICE_ACCOUNT, { metadata: { namespace: place, name } });
    const pulling = (serviceAccounts, more = {}) => ({
      settings: { ...settings, maxRemovals: 1 },
      secrets: {
        pull: {
          clusters: '*',
          namespaces: places,
          metadata: { name: 'pull' },
          type: 'kubernetes.io/dockerconfigjson',
          data: { '.dockerconfigjson': '{}' },
          serviceAccounts,
          timeouts: { create: '0s' },
        },
      },
      ...more,
    });
    const linked = async () =>
      (await Promise.all(places.map((place) => kube.list(SERVICE_ACCOUNT, { namespace: place }))))
        .flat()
        .flatMap(({ metadata, imagePullSecrets }) => (imagePullSecrets?.length ? metadata.name : []));
    const once = async (config) => {
      await wheel.configure(config);
      await reconcile(wheel.deps, 'hub', Date.now() + MINUTE);
    };
    await play(pulling(['builder']));

    expect(failures(await planOf(pulling(['biulder'])))).toEqual(
      places.map(() => expect.stringContaining('Did you mean "builder"?')),
    );
    await once(pulling(['biulder']));
    expect((await startSweep(wheel.deps, { actor: 'test', confirm: true })).waiting).toMatchObject(
      places.map(() => ({ list: 'links', hold: { until: 'replaced' } })),
    );
    await once(pulling(['biulder']));
    expect(await linked()).toEqual(['builder', 'builder']);

    const { removals } = await wheel.previewOf(pulling(['runner']));
    expect(removals.toSorted((a, b) => a.objects[0].name.localeCompare(b.objects[0].name))).toMatchObject(
      places.map((place) => ({
        kind: 'link',
        objects: [{ action: 'update', kind: 'ServiceAccount', name: `${place}/builder` }],
      })),
    );
    await play(pulling(['runner']));
    expect((await sweep(context)).held).toMatchObject([{ kind: 'link' }, { kind: 'link' }]);
    expect(await linked()).toEqual(['builder', 'runner', 'builder', 'runner']);
    expect((await sweep(context, { confirm: true })).removed).toHaveLength(2);
    expect(await linked()).toEqual(['runner', 'runner']);
    expect(await wheel.reasons('removed')).toEqual([
      expect.stringMatching(/in 2 namespaces: ServiceAccount .*builder no longer has pull/),
    ]);

    const credentials = Object.fromEntries(
      places.map((place, index) => [
        `new${index}`,
        { clusters: '*', serviceAccountToken: { namespace: place, name: 'new', create: true } },
      ]),
    );
    expect(failures(await planOf(pulling(['new'], { credentials })))).toEqual([]);
  });
});

describeLab('what is said', () => {
  const token = ({ namespace }, more = {}) => ({
    clusters: '*',
    serviceAccountToken: { namespace, name: 'ci', create: true },
    ...more,
  });

  test('by plan after a first run was killed is what it said before, less what is done', async () => {
    const wheel = await withNamespaces();
    const { namespace, deps } = wheel;
    const to = (place) => ({ from: 'ci', metadata: { namespace: place, name: 'ci' } });
    await wheel.configure({
      credentials: { ci: token(wheel) },
      secrets: { good: to(namespace), typo: to(`${namespace}x`) },
    });
    const { steps } = await plan(deps);
    await expect(run(killedAfter(wheel.context, 'secrets', 'create'))).rejects.toThrow();
    const left = steps.filter(({ delivery }) => delivery);
    expect(left.map(({ action }) => action)).toEqual(['deliver', 'fail']);
    expect((await plan(deps)).steps).toEqual(left);
  });

  test('of an entry that is removed is what became of its Secret', async () => {
    const wheel = await withNamespaces();
    const { namespace, kube, play } = wheel;
    const hub = secretsIn(kube, namespace);
    await hub.create('theirs', { a: 'theirs' });
    const note = (name) => [name, { clusters: '*', metadata: { namespace, name }, data: { a: 'b' } }];
    await play({ secrets: Object.fromEntries(['theirs', 'ours', 'gone'].map(note)) });
    const { removals } = await wheel.previewOf({});
    expect(byName(removals)).toMatchObject({
      theirs: { objects: [{ action: 'keep', detail: "it is someone else's" }] },
      ours: { objects: [{ action: 'delete' }] },
    });
    await hub.delete('gone');
    await play({});
    await sweep(wheel.context);
    expect((await wheel.reasons('removed')).map((reason) => reason.split('/')[1]).sort()).toEqual([
      'gone was not there',
      'ours was deleted',
      "theirs is someone else's, and was left alone",
    ]);
    expect(await hub.names()).toEqual(['theirs']);
  });

  test('of a renamed credential warns of its readers, and gives a way to keep the name that works', async () => {
    const wheel = await withNamespaces();
    const { name, deps, play, planOf } = wheel;
    await play({ credentials: { old: token(wheel) } });
    const renamed = { credentials: { new: token(wheel) } };
    const [{ reason }] = (await planOf(renamed)).warnings;
    expect(reason).toContain(`Whatever reads ${name}/credentials/old/hub gets no new value`);
    expect((await wheel.previewOf(renamed)).warnings).toEqual([reason]);
    const keeping = { credentials: { new: token(wheel, { mirror: { name: /name: '(.*)'/.exec(reason)[1] } }) } };
    expect((await planOf(keeping)).warnings).toEqual([]);
    await play(keeping);
    await sweep(wheel.context);
    const { bytes } = await deps.secrets.read(`${name}/credentials/old/hub`);
    expect(await wheel.accepts(JSON.parse(Buffer.from(bytes).toString()).kubeconfig)).toBe(true);
  });
});
