import { expect, test } from '@jest/globals';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { check } from '../../shared/features/check/check.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { rbac } from '../../shared/features/rights/rbac.ts';
import { trialJob } from '../../shared/features/selftest/trial.ts';
import { accessRoleName, homeNamespace, RBAC_GROUP } from '../../shared/model/access.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { claimsOf } from '../../shared/model/formats/jwt.ts';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { POLICY, POLICY_BINDING } from '../../shared/model/grant.ts';
import { CLUSTER_ROLE, NAMESPACE, POD, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { MARK, ownerSelector } from '../../shared/model/marks.ts';
import { accessAccount } from '../../shared/model/names.ts';
import { gateway } from '../support/fronts.ts';
import { withMovableClock } from '../support/kubeconfigs.ts';
import { describeLab, eventually } from '../support/lab.ts';
import { secretTexts } from '../support/objects.ts';
import { anchorManifest, confinedIn, fateOf, mintByHand, withOwnHub } from './support.ts';

function credential(namespace, changes = {}, account = {}) {
  const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
  return {
    clusters: '*',
    serviceAccountToken: { namespace, name: 'ci', create: true, bindings, ...account },
    ...changes,
  };
}

async function problemsOf({ deps }) {
  return (await check(deps)).clusters.flatMap(({ problems }) => problems.map(({ reason }) => reason));
}

/** The access objects that are in the cluster, as `KIND NAMESPACE`. */
async function accessIn({ cluster: { kube }, deps: { deployment } }) {
  const lists = await Promise.all(
    [CLUSTER_ROLE, ROLE, ROLE_BINDING, POLICY, POLICY_BINDING].map(async (resource) =>
      (await kube.list(resource, { labelSelector: ownerSelector(deployment) }))
        .filter(({ metadata }) => metadata.name.startsWith(accessRoleName(deployment)))
        .map(({ metadata }) => `${resource.kind} ${metadata.namespace ?? metadata.name.split(':')[1] ?? ''}`.trim()),
    ),
  );
  return lists.flat();
}

describeLab('`rights: minimal`', () => {
  test('a team adds a credential and a binding in a namespace that came later, with no administrator', async () => {
    const wheel = await confinedIn('capped');
    const { at, cluster } = wheel;
    const teams = { web: { clusters: '*', namespaces: [at('web-*')], roles: ['view'] } };
    await wheel.configure({ teams });
    await wheel.add();
    await wheel.converged();

    await Promise.all(['web-a', 'web-b', 'web-c'].map(wheel.makeNamespace));
    const change = {
      teams,
      credentials: { 'web-ci': credential(at('web-a'), { ttl: '1h' }) },
      secrets: { 'web-ci': { from: 'web-ci', namespaces: [at('web-*')], metadata: { name: 'ci' } } },
    };
    const file = wheel.file('next.yaml', JSON.stringify({ version: 1, settings: { rights: 'minimal' }, ...change }));
    const planned = await wheel.cli(['plan', file]);
    expect(planned).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`takes up its rights in ${at('web-a')}`),
    });
    expect(await cluster.kube.list(ROLE_BINDING, { namespace: at('web-a') })).toEqual([]);

    await wheel.configure(change);
    expect(await wheel.cli(['run'])).toMatchObject({ code: 0 });
    const { token } = await secretTexts(cluster.kube, at('web-c'), 'ci');
    await eventually(() => cluster.kube.as(token).list(POD, { namespace: at('web-a') }));
    expect(await problemsOf(wheel)).toEqual([]);
  });

  test('a pull secret reaches every namespace, and no other Secret can be read in any', () =>
    withOwnHub(async (open) => {
      const wheel = await confinedIn('hub', ['a', 'b', 'c'], open);
      const { kube } = wheel.cluster;
      const pull = { clusters: '*', namespaces: '*', metadata: { name: 'pull' }, data: { key: 'value' } };
      await wheel.configure({ secrets: { pull } });
      await wheel.add();
      await wheel.makeNamespace('later');
      await wheel.converged();
      const all = (await kube.list(NAMESPACE)).map(({ metadata }) => metadata.name);
      for (const namespace of all) expect(await secretTexts(kube, namespace, 'pull')).toEqual({ key: 'value' });

      const thief = await wheel.steal();
      const others = all.filter((namespace) => namespace !== homeNamespace(wheel.deps.deployment, 'account'));
      const fates = await Promise.all(
        others.map((namespace) => fateOf(thief.get(SECRET, { namespace, name: 'other' }))),
      );
      expect([others.length > 8, new Set(fates)]).toEqual([true, new Set([403])]);
      await removeCluster(wheel.context, 'hub', { confirm: async () => true });
      for (const namespace of others) expect(await kube.get(SECRET, { namespace, name: 'pull' })).toBeUndefined();
      await eventually(async () => expect(await accessIn(wheel)).toEqual([]));
    }));

  test('no call gives the login two Secrets that it may read by name, so a resync takes one call for each', async () => {
    const wheel = await confinedIn('edge', ['apps']);
    const [namespace, names] = [wheel.at('apps'), ['one', 'two', 'three']];
    const entry = (name) => [name, { clusters: '*', metadata: { namespace, name }, data: { key: 'value' } }];
    await wheel.configure({ secrets: Object.fromEntries(names.map(entry)) });
    await wheel.add();
    await wheel.converged();
    const thief = await wheel.steal();
    const lists = [
      {},
      { labelSelector: ownerSelector(wheel.deps.deployment) },
      { fieldSelector: 'metadata.name!=other' },
    ].map((options) => fateOf(thief.list(SECRET, { namespace, ...options })));
    expect(await Promise.all(lists)).toEqual([403, 403, 403]);

    const [read, { dial }] = [[], wheel.deps];
    const noting = (kube) => ({
      ...kube,
      get: (resource, ref) => (ref.namespace === namespace && read.push(ref.name), kube.get(resource, ref)),
    });
    wheel.deps.dial = (...args) => dial(...args).then(noting);
    await wheel.run({ resync: true });
    expect(read.sort()).toEqual(names.sort());
  });

  test('what was minted by hand with the stored login is dead after `rotate --all --revoke-now`', async () => {
    const wheel = await confinedIn('hub', ['ci']);
    const { at, cluster, deps } = wheel;
    const teams = { web: { clusters: '*', namespaces: [at('web-*')] } };
    await wheel.configure({
      teams,
      credentials: { ci: credential(at('ci')), nodes: { clusters: '*', bootstrapToken: {} } },
    });
    await wheel.add();
    await wheel.converged();
    await wheel.makeNamespace('web-unused');
    await cluster.kube.create(SERVICE_ACCOUNT, { metadata: { namespace: at('web-unused'), name: 'app' } });

    const thief = await wheel.steal();
    const [ci, own] = [{ namespace: at('ci'), name: 'ci' }, accessAccount(deps.deployment)];
    const underNew = async (account, annotations = {}) => {
      const { metadata } = await thief.create(SECRET, anchorManifest(wheel, account.namespace, {}, { annotations }));
      return mintByHand(thief, account, 3600, metadata);
    };
    const [current] = await thief.list(SECRET, { namespace: ci.namespace });
    const [{ metadata, type, data }] = await thief.list(SECRET, {
      namespace: 'kube-system',
      labelSelector: ownerSelector(deps.deployment),
    });
    const id = deps.newId().slice(0, 6);
    const forged = { namespace: metadata.namespace, name: `bootstrap-token-${id}`, labels: metadata.labels };
    await thief.create(SECRET, { type, metadata: forged, data: { ...data, 'token-id': btoa(id) } });
    const tokens = [
      await mintByHand(thief, ci, 3600, current.metadata),
      await underNew(ci),
      await underNew(ci, { [MARK.credential]: 'ci', [MARK.cluster]: 'another-cluster' }),
      await underNew(own),
      await underNew({ namespace: at('web-unused'), name: 'app' }),
      await underNew(ci, { [MARK.cluster]: 'unseen' }),
      `${id}.${atob(data['token-secret'])}`,
    ];
    const accepted = () => Promise.all(tokens.map((token) => wheel.accepts(token, cluster)));
    await eventually(async () => expect(await accepted()).toEqual(tokens.map(() => true)));

    // A member that has never been reached might be this very cluster.
    await wheel.register('unseen', await cluster.proxy('refuse'));
    const emergency = await wheel.cli(['rotate', '--all', '--revoke-now', '--cluster', 'hub']);
    expect(emergency).toMatchObject({ code: 0, stdout: expect.stringMatching(/does not cover:[^]*still at work/) });
    expect(await accepted()).toEqual(tokens.map(() => false));
    expect(await wheel.accepts((await wheel.mirror('ci', 'hub')).kubeconfig)).toBe(true);
    const said = (await history(deps, {})).filter(({ reason }) => reason.includes('no record names'));
    expect(said).toHaveLength(6);
  });

  test('the steps for a lost laptop shut out a thief who keeps renewing the login', async () => {
    const wheel = await confinedIn('edge', ['ci']);
    const { at, cluster, deps } = wheel;
    await wheel.configure({ credentials: { ci: credential(at('ci')) } });
    await wheel.add();
    await wheel.converged();
    const [thief, own] = [await wheel.steal(), accessAccount(deps.deployment)];
    const underNew = async (account) =>
      mintByHand(thief, account, 3600, (await thief.create(SECRET, anchorManifest(wheel, account.namespace))).metadata);
    const tokens = [
      await underNew(own),
      await underNew({ namespace: at('ci'), name: 'ci' }),
      (await wheel.mirror('ci')).token,
    ];
    const accepted = () => Promise.all(tokens.map((token) => wheel.accepts(token, cluster)));

    await cluster.kubectl(['delete', 'serviceaccount', own.name, '-n', own.namespace]);
    await eventually(async () => expect(await accepted()).toEqual([false, true, true]));
    await wheel.addByCli();
    expect(await wheel.cli(['rotate', '--all', '--revoke-now'])).toMatchObject({ code: 0 });
    expect(await accepted()).toEqual([false, false, false]);
  });

  test('a fleet goes from full to minimal and back, while a client that keeps using its tokens is never refused', async () => {
    const wheel = await confinedIn('hub');
    const { namespace, clusters } = wheel;
    const names = ['hub', 'edge'];
    const files = names.map((name) => clusters[name].kubeconfigFile).join(':');
    const moveTo = async (rights) => {
      const secrets = { ci: { from: 'ci', metadata: { namespace, name: 'ci' } } };
      await wheel.configure({
        settings: { rights, settle: '2s', minInterval: '3s' },
        credentials: { ci: credential(namespace, { overlap: '1s' }) },
        secrets,
      });
      const added = await wheel.cli(['clusters', 'add', '--all-contexts', '--kubeconfig', files]);
      expect((await rotate(wheel.context, { credential: 'ci' })).state).toBe('done');
      expect((await wheel.converged()).clusters.map((cluster) => cluster.rights)).toEqual([rights, rights]);
      return added.stdout;
    };
    expect(await moveTo('full')).toContain('as good as cluster-admin');
    const seen = { tokens: new Set(), failures: [] };
    const use = async ({ kube }) => {
      const { token } = await secretTexts(kube, namespace, 'ci');
      seen.tokens.add(token);
      await kube.as(token).list(POD, { namespace });
    };
    await eventually(() => Promise.all(names.map((name) => use(clusters[name]))));
    let running = true;
    const client = (async () => {
      for (; running; await sleep(100))
        await Promise.all(names.map((name) => use(clusters[name]))).catch((error) => seen.failures.push(error.message));
    })();

    expect(await moveTo('minimal')).toContain('were full, and are now minimal');
    expect(await fateOf((await wheel.steal()).list(SECRET))).toBe(403);
    expect(await problemsOf(wheel)).toEqual([]);
    expect(await moveTo('full')).toContain('were minimal, and are now full');
    expect(await fateOf((await wheel.steal()).list(SECRET))).toBe('allowed');
    await eventually(async () => expect(await accessIn(wheel)).toEqual(['ClusterRole']));
    running = false;
    await client;
    expect([seen.failures, seen.tokens.size]).toEqual([[], 6]);
  });

  test('a change that needs more rights waits, breaks nothing, and goes through once `add` has been repeated', async () => {
    const wheel = await confinedIn('edge', ['old', 'new']);
    const { at } = wheel;
    const settings = { rights: 'minimal', removeAfter: '1ms' };
    await wheel.configure({ settings, credentials: { ci: credential(at('old'), { ttl: '1h' }) } });
    expect((await wheel.addByCli()).stdout).toContain(
      `+ create serviceaccounts/token "ci" in ${at('old')} (for up to 1h)`,
    );
    await wheel.converged();

    const credentials = { ci: credential(at('old'), { ttl: '2h' }), other: credential(at('new')) };
    const planned = await wheel.cli([
      'plan',
      wheel.file('next.yaml', JSON.stringify({ version: 1, settings, credentials })),
    ]);
    expect(planned).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/edge.*needs more rights[^]*`tokenwheel clusters add edge/),
    });
    await wheel.configure({ settings, credentials });
    const waiting = await wheel.run();
    const reason = expect.stringMatching(/403.*Run `tokenwheel clusters add edge`, with an administrator's/);
    expect(waiting.slots).toMatchObject([
      { credential: 'ci', state: 'ready' },
      { credential: 'other', state: 'failing', reason },
    ]);
    const { token } = await wheel.mirror('ci');
    expect([await wheel.accepts(token, wheel.cluster), claimsOf(token).expiresAt <= Date.now() + HOUR]).toEqual([
      true,
      true,
    ]);
    expect(await problemsOf(wheel)).toContainEqual(expect.stringMatching(/may not .* in .*-new/));

    expect((await wheel.addByCli()).stdout).toMatch(
      /have changed:[^]*\+ create serviceaccounts\/token "ci" in \S+-old \(for up to 2h\)/,
    );
    expect(await wheel.cli(['run'])).toMatchObject({ code: 0 });
    expect((await wheel.addByCli()).stdout).toContain('minimal, and unchanged');

    await wheel.configure({ settings, credentials: { other: credentials.other } });
    await wheel.addByCli();
    await eventually(async () => expect((await wheel.cli(['sweep', '--json'])).json.slots).toHaveLength(1));
    expect(await wheel.cluster.kube.get(SERVICE_ACCOUNT, { namespace: at('old'), name: 'ci' })).toBeUndefined();
    expect(await problemsOf(wheel)).toEqual([expect.stringContaining('which the configuration does not need')]);
    expect((await wheel.addByCli()).stdout).toMatch(/- delete secrets in \S+-old/);
    await eventually(async () => expect((await accessIn(wheel)).join()).not.toContain(at('old')));
    expect(await problemsOf(wheel)).toEqual([]);
  });

  test('`check` fails on another binding, an edited policy, a policy that is gone, and a login that is full', async () => {
    const wheel = await confinedIn('hub', ['ci']);
    const { kube } = wheel.cluster;
    const { deployment } = wheel.deps;
    const [name, credentials] = [accessRoleName(deployment), { ci: credential(wheel.at('ci')) }];
    const says = (...texts) =>
      eventually(async () =>
        expect(await problemsOf(wheel)).toEqual(texts.map((text) => expect.stringContaining(text))),
      );
    await wheel.configure({ settings: { rights: 'full' }, credentials });
    await wheel.add();
    await wheel.configure({ credentials });
    await says(`there is no ${POLICY.kind} ${name}`);
    expect(await wheel.cli(['check'])).toMatchObject({ code: 1 });
    await wheel.add();
    await says();

    const binding = await kube.create(ROLE_BINDING, {
      metadata: { namespace: wheel.at('ci'), name: 'helpful' },
      roleRef: { apiGroup: RBAC_GROUP, kind: 'ClusterRole', name: 'edit' },
      subjects: [{ kind: 'ServiceAccount', ...accessAccount(deployment) }],
    });
    await says('which tokenwheel did not ask for');
    await kube.delete(ROLE_BINDING, binding.metadata);
    await kube.patch(POLICY_BINDING, { name }, { spec: { validationActions: ['Warn'] } });
    await says('has been edited');
    await kube.delete(POLICY, (await kube.get(POLICY, { name })).metadata);
    await eventually(async () =>
      expect(await problemsOf(wheel)).toContainEqual(expect.stringContaining(`there is no ${POLICY.kind}`)),
    );
    await wheel.add();
    await says();
  });

  test('grants nothing until the policy counts, and refuses a cluster that has no policies', async () => {
    const wheel = await confinedIn('hub', ['ci']);
    const { cluster } = wheel;
    await wheel.configure({ credentials: { ci: credential(wheel.at('ci')) } });
    const through = async (handle) => {
      const { server, caCert } = await gateway(cluster, handle);
      return addCluster(wheel.context, 'hub', { ...cluster.login, endpoint: { server, caCert } }, {});
    };
    // A stand-in for Kubernetes 1.29, in front of the real server.
    const old = async (call, forward) => {
      if (call.path.includes('/validatingadmissionpolic')) return { status: 404, body: '404 page not found' };
      const reply = await forward(call);
      if (call.path !== '/apis/admissionregistration.k8s.io/v1') return reply;
      const served = JSON.parse(reply.body);
      return {
        ...reply,
        body: JSON.stringify({ ...served, resources: served.resources.filter(({ name }) => name.includes('webhook')) }),
      };
    };
    await expect(through(old)).rejects.toThrow(/Kubernetes 1\.30.*Nothing was changed/);
    expect(await accessIn(wheel)).toEqual([]);

    const calls = [];
    await through(async (call, forward) => {
      const reply = await forward(call);
      const grants = /bindings\//.test(call.path) && /rbac/.test(call.path) && call.method === 'PATCH';
      if (grants || call.body.includes('-canary"'))
        calls.push(grants ? 'grant' : reply.body.includes('counts') ? 'counts' : 'other');
      return reply;
    });
    expect(calls.join(' ')).toMatch(/(counts ){3}grant( grant)*$/);
    expect(calls.indexOf('grant')).toBe(calls.lastIndexOf('counts') + 1);
    expect((await wheel.converged()).clusters).toMatchObject([{ rights: 'minimal' }]);
  });

  test('a policy beside the full role is not called minimal, and roles with no policy in force get no login', async () => {
    const wheel = await confinedIn('hub', ['ci']);
    const { kube } = wheel.cluster;
    const credentials = { ci: credential(wheel.at('ci')) };
    await wheel.configure({ settings: { rights: 'full' }, credentials });
    await wheel.add();
    await wheel.configure({ credentials });
    const { manifests } = await rbac(wheel.deps, { cluster: 'hub' });
    const { metadata, spec } = manifests.find(({ kind }) => kind === POLICY.kind);
    await kube.create(POLICY, { metadata: { name: metadata.name }, spec });
    expect((await wheel.converged()).clusters).toMatchObject([
      { rights: 'full', warning: expect.stringContaining('its rights are not minimal') },
    ]);
    const current = await wheel.cli(['clusters', 'add', 'hub'], {
      env: { KUBECONFIG: wheel.clusters.edge.kubeconfigFile },
    });
    expect(current).toMatchObject({ code: 2, stderr: expect.stringContaining('Say which you mean with --context') });
    expect(await wheel.add()).toMatchObject({ rights: { before: 'full', mode: 'minimal' } });
    await eventually(async () => expect((await wheel.converged()).clusters).toMatchObject([{ rights: 'minimal' }]));

    const items = (await rbac(wheel.deps, { cluster: 'new' })).manifests.filter(
      ({ kind }) => kind !== POLICY_BINDING.kind,
    );
    const { edge } = wheel.clusters;
    await edge.kubectl(
      ['apply', '--server-side', '-f', '-'],
      JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
    );
    const hasty = withMovableClock(wheel.context);
    hasty.deps.clock.sleep = async () => hasty.skip(HOUR);
    await expect(addCluster(hasty, 'new', edge.login, {})).rejects.toThrow(/does not count after 30s/);
  });

  test('`rbac --all --out` serves GitOps: the same bytes again, and a plain `run` tries again once they are synced', async () => {
    const wheel = await confinedIn('edge', ['a', 'b']);
    const { at, cluster } = wheel;
    const out = join(wheel.folder, 'rights');
    const sync = async () => {
      const { json } = await wheel.cli(['rbac', '--all', '--out', out, '--json']);
      await cluster.kubectl(['apply', '--server-side', '-f', out]);
      return json;
    };
    await wheel.configure({ credentials: { a: credential(at('a')) } });
    await cluster.kubectl(['apply', '--server-side', '-f', '-'], (await wheel.cli(['rbac', 'edge'])).stdout);
    expect((await wheel.addByCli()).stdout).toContain('applied by someone else');
    await wheel.converged();
    expect(await sync()).toEqual({ written: ['edge.yaml'], deleted: [], unchanged: 0 });
    writeFileSync(join(out, 'gone.yaml'), readFileSync(join(out, 'edge.yaml')));
    expect(await sync()).toEqual({ written: [], deleted: ['gone.yaml'], unchanged: 1 });

    await wheel.configure({ credentials: { a: credential(at('a')), b: credential(at('b')) } });
    const reason = expect.stringContaining('Apply what `tokenwheel rbac edge --minimal` prints.');
    for (let tries = 0; tries < 4; tries++)
      expect((await wheel.run()).slots[1]).toMatchObject({ state: 'failing', reason });
    await sync();
    await eventually(async () => expect(await wheel.cli(['run'])).toMatchObject({ code: 0 }), { timeout: 20_000 });
    expect([await problemsOf(wheel), readdirSync(out)]).toEqual([[], ['edge.yaml']]);
  });

  test("`selftest` works, and `access` and `audit` take an administrator's kubeconfig", async () => {
    const wheel = await confinedIn('hub', ['ci']);
    const { cluster, clusters, context, deps } = wheel;
    await wheel.configure({ credentials: { ci: credential(wheel.at('ci')) } });
    await wheel.add();
    await wheel.converged();
    const place = { cluster: 'hub', namespace: homeNamespace(deps.deployment, 'account') };
    const trial = trialJob.run(context, { place, events: false });

    const advice = "Add --kubeconfig, with an administrator's context for hub.";
    const wrong = ['--kubeconfig', clusters.edge.kubeconfigFile];
    const both = ['--kubeconfig', [clusters.edge, cluster].map(({ kubeconfigFile }) => kubeconfigFile).join(':')];
    const elsewhere = formatKubeconfig('admin', {
      ...cluster.login,
      endpoint: { ...cluster.login.endpoint, server: cluster.server.replace('127.0.0.1', 'localhost') },
    });
    expect(await wheel.cli(['audit'])).toMatchObject({ code: 1, stderr: expect.stringContaining(advice) });
    expect(await wheel.cli(['access', 'ci', ...wrong])).toMatchObject({
      code: 1,
      stdout: expect.stringContaining(advice),
    });
    expect(await wheel.cli(['audit', '--kubeconfig', wheel.file('admin', elsewhere)])).toMatchObject({ code: 0 });
    expect(await wheel.cli(['access', 'ci', ...both])).toMatchObject({
      code: 0,
      stdout: expect.stringContaining('system:masters'),
    });
    expect((await trial).checks.filter(({ link, state }) => state !== 'passed' && link !== 'events')).toEqual([]);
  });
});
