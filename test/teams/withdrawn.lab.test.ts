import { expect, test } from '@jest/globals';
import { checkConfig } from '../../shared/config/load.ts';
import { loadHistory } from '../../shared/core/history/history.ts';
import { run } from '../../shared/features/apply/run.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { ROLE_BINDING, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { secretsIn } from '../support/deliveries.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const READER = 'arn:aws:iam::111122223333:role/web-ci';

async function withTeam() {
  const wheel = await deployment({ register: ['hub'] });
  const { namespace, clusters, deps } = wheel;
  const configOf = (limits, entries) => ({
    ...entries,
    teams: { web: { clusters: '*', namespaces: [namespace], roles: ['edit', 'none'], ...limits } },
  });
  const token = (more = {}, rest = {}) => ({
    clusters: '*',
    serviceAccountToken: { namespace, name: 'app', create: true, ...more },
    ...rest,
  });
  const bound = async () =>
    (await clusters.hub.kube.list(ROLE_BINDING, { namespace })).map(({ roleRef }) => roleRef.name).sort();
  const planOf = (config) => plan(deps, checkConfig({ version: 1, ...config }, 'test', deps.kinds).document);
  const play = async (config) => (await wheel.configure(config), wheel.run());
  return { ...wheel, configOf, token, bound, planOf, play };
}

describeLab('a team whose limits are narrowed', () => {
  test('loses a role in the next pass, though its slot fails, and keeps the roles that it still may have', async () => {
    const { namespace, configOf, token, bound, planOf, play, context } = await withTeam();
    const binding = (clusterRole) => ({ clusterRole, namespaces: [namespace] });
    const both = token({ bindings: [binding('edit'), binding('view')] });
    await play(configOf({ roles: ['edit', 'view'] }, { credentials: { 'web-app': both, 'web-twin': both } }));
    expect(await bound()).toEqual(['edit', 'view']);

    const failing = token({ bindings: [{ role: 'none', namespaces: [namespace] }] });
    const narrowed = configOf({ roles: ['view', 'none'] }, { credentials: { 'web-app': failing } });
    const removals = (await planOf(narrowed)).steps.filter(({ action }) => action === 'remove');
    expect(
      removals.filter(({ objects }) => objects.some(({ detail }) => detail === 'to ClusterRole edit')),
    ).toMatchObject([{ reason: expect.stringMatching(/they go without waiting for the sweep/) }]);
    expect((await play(narrowed)).slots).toMatchObject([{ state: 'failing' }, { state: 'removing' }]);
    expect(await bound()).toEqual(['view']);
    expect(await loadHistory(context.deps, 0)).toContainEqual(
      expect.objectContaining({ reason: expect.stringMatching(/RoleBinding .* is outside its team's limits/) }),
    );
  });

  test("loses its token and binding for someone else's account once that is confirmed, though its file is unchanged", async () => {
    const { namespace, configOf, token, bound, play, clusters, mirror, accepts, context } = await withTeam();
    await clusters.hub.kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name: 'app' } });
    const entries = {
      credentials: { 'web-app': token({ bindings: [{ clusterRole: 'edit', namespaces: [namespace] }] }) },
    };
    await play(configOf({ accounts: [`${namespace}/app`] }, entries));
    const { kubeconfig } = await mirror('web-app', 'hub');
    expect([await bound(), await accepts(kubeconfig)]).toEqual([['edit'], true]);
    expect((await play(configOf({ accounts: [`${namespace}/ap`] }, entries))).slots).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('sweep --confirm') },
    ]);
    await sweep(context);
    expect([await bound(), await accepts(kubeconfig)]).toEqual([['edit'], true]);
    await sweep(context, { confirm: true });
    await eventually(async () => !(await accepts(kubeconfig)));
    expect([await bound(), (await mirror('web-app', 'hub')).kubeconfig]).toEqual([[], kubeconfig]);
    expect(await clusters.hub.kube.get(SERVICE_ACCOUNT, { namespace, name: 'app' })).toBeDefined();
  });

  test('loses a reader in the next pass, though it drops the whole entry', async () => {
    const { configOf, token, play, deps, name } = await withTeam();
    await play(
      configOf({ readers: [READER] }, { credentials: { 'web-app': token({}, { mirror: { readers: [READER] } }) } }),
    );
    const policy = async () => (await deps.secrets.getPolicy(`${name}/credentials/web-app/hub`)) ?? '';
    expect(await policy()).toContain(READER);
    await play(configOf({}, {}));
    expect(await policy()).not.toContain(READER);
  });

  test("delays the revocation of an administrator's token by ten minutes at most, whatever its timeouts say", async () => {
    const wheel = await withTeam();
    const { namespace, configOf, token, play, mirror, clusters } = wheel;
    const copy = {
      from: 'admin',
      metadata: { namespace, name: 'copy' },
      restart: ['deployment/none'],
      timeouts: { rollout: '100d' },
    };
    await play(
      configOf(
        { from: ['admin'] },
        { credentials: { admin: token({}, { overlap: '0s' }) }, secrets: { 'web-copy': copy } },
      ),
    );
    const { generation } = await mirror('admin', 'hub');
    await rotate(wheel.context, { credential: 'admin' });
    const anchorAfter = async (minutes) => {
      const clock = { ...wheel.deps.clock, now: () => Date.now() + minutes * MINUTE };
      await run({ ...wheel.context, deps: { ...wheel.deps, clock } }, { resync: true });
      return secretsIn(clusters.hub.kube, namespace).get(`tokenwheel-${generation}`);
    };
    expect(await anchorAfter(8)).toBeDefined();
    expect(await anchorAfter(11)).toBeUndefined();
  });
});
