import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { writeFileSync } from 'node:fs';
import { NO_ISSUERS } from '../../../lab/servers/kubernetes.ts';
import { loadStatus } from '../../../shared/core/status/load.ts';
import { run } from '../../../shared/features/apply/run.ts';
import { check } from '../../../shared/features/check/check.ts';
import { rbac } from '../../../shared/features/rights/rbac.ts';
import { addCluster } from '../../../shared/features/clusters/add.ts';
import { labelCluster } from '../../../shared/features/clusters/label.ts';
import { history } from '../../../shared/features/history/history.ts';
import { plan } from '../../../shared/features/plan/plan.ts';
import { DAY } from '../../../shared/model/duration.ts';
import { CLUSTER_ROLE, SECRET } from '../../../shared/model/kube.ts';
import { accessRoleName } from '../../../shared/model/access.ts';
import { openEngineDeps } from '../../../shared/wire/engine-deps.ts';
import { fateOf, mintByHand } from '../../rights/support.ts';
import { accessOf, secretsStored } from '../../support/inventory.ts';
import { statesOf, withMovableClock } from '../../support/kubeconfigs.ts';
import { deployment, describeLab, eventually, lab } from '../../support/lab.ts';
import { stsStandIn } from '../../support/sts.ts';

describeLab('awsIdentity, with a stand-in for STS and its issuer', () => {
  let sts;
  const wayTo = ({ server, caCert }, more = {}) => ({ awsIdentity: { server, caCert, ...more } });
  const ci = ({ namespace }) => ({
    ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } },
  });

  async function keyless() {
    const wheel = await deployment();
    const context = await openEngineDeps({ name: wheel.name, aws: { ...wheel.aws, endpoint: sts.url } });
    const cli = (...args) => wheel.cli(args, { env: { AWS_ENDPOINT_URL: sts.url } });
    const bind = async (name, cluster, options = {}) => {
      const items = (await rbac(context.deps, { cluster: name, ...options })).manifests;
      await cluster.kubectl(['apply', '-f', '-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
    };
    const said = async (cluster) =>
      (await check(context.deps, { cluster })).clusters[0].problems.map(({ reason }) => reason).join('\n');
    return { ...wheel, context, deps: context.deps, cli, bind, said };
  }

  beforeAll(async () => {
    sts = await stsStandIn();
    const wheel = await keyless();
    const { hub, edge } = wheel.clusters;
    const file = wheel.file('c.yaml', JSON.stringify({ version: 1, clusters: { hub: wayTo(hub), edge: wayTo(edge) } }));
    for (const name of ['hub', 'edge']) {
      const { stdout, stderr } = await wheel.cli('trust', name, '--config', file);
      expect(stderr).toContain('--oidc-* flags. Move any such flags into this file first');
      writeFileSync(lab().clusters[name].authenticationFile, stdout);
    }
    for (const { audience, token } of sts.tokens)
      await eventually(async () => expect(await wheel.accepts(token, wheel.clusters[audience])).toBe(true), {
        timeout: 150_000,
      });
  });
  afterAll(() => ['hub', 'edge'].forEach((name) => writeFileSync(lab().clusters[name].authenticationFile, NO_ISSUERS)));

  test("the main job runs with no kubeconfig secret, also after 60 days, and one cluster refuses another's token", async () => {
    const wheel = await keyless();
    const { hub, edge } = wheel.clusters;
    await wheel.configure({ clusters: { hub: wayTo(hub), edge: wayTo(edge) }, credentials: ci(wheel) });
    const printed = await wheel.cli('rbac', 'hub');
    expect(printed.stderr).toMatch(/binds your own identity.*--remote/);
    await hub.kubectl(['apply', '-f', '-'], printed.stdout);
    await wheel.bind('edge', edge, { minimal: true });

    expect(await wheel.cli('run')).toMatchObject({ code: 0 });
    const first = await wheel.mirror('ci', 'edge');
    expect(await wheel.accepts(first.kubeconfig)).toBe(true);
    expect(await wheel.deps.secrets.list({ prefix: `${wheel.name}/clusters/` })).toEqual([]);
    const { token } = sts.tokens.findLast(({ audience }) => audience === 'edge');
    expect([await wheel.accepts(token, edge), await wheel.accepts(token, hub)]).toEqual([true, false]);
    expect(sts.asked.at(-1)).toMatchObject({ DurationSeconds: '240', SigningAlgorithm: 'RS256' });

    // Our clock moves and the servers' do not, so the tokens that they grant look expired to us. That we get in is what counts.
    const later = withMovableClock(wheel.context);
    later.skip(60 * DAY);
    expect(statesOf((await loadStatus(later.deps)).clusters)).toMatchObject({ hub: 'failing', edge: 'failing' });
    const { clusters } = await run(later);
    expect(clusters).toMatchObject([
      { state: 'ready', warning: undefined },
      { state: 'ready', warning: undefined },
    ]);
  });

  test('under `rights: minimal`, `clusters add` confines the identity, and stores nothing', async () => {
    const wheel = await keyless();
    const { edge } = wheel.clusters;
    await wheel.configure({ settings: { rights: 'minimal' }, clusters: { edge: wayTo(edge) }, credentials: ci(wheel) });
    expect(await wheel.cli('clusters', 'add', 'edge', '--kubeconfig', edge.kubeconfigFile)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('binds your own identity'),
    });
    await eventually(async () => expect(await wheel.cli('run')).toMatchObject({ code: 0 }));
    expect((await loadStatus(wheel.deps)).clusters).toMatchObject([{ rights: 'minimal' }]);
    const thief = edge.kube.as(sts.tokens.findLast(({ audience }) => audience === 'edge').token);
    const account = { namespace: wheel.namespace, name: 'ci' };
    expect([await fateOf(thief.list(SECRET)), await fateOf(mintByHand(thief, account, 600))]).toEqual([403, 403]);
    expect([await wheel.said('edge'), await wheel.deps.secrets.list({ prefix: `${wheel.name}/logins/` })]).toEqual([
      '',
      [],
    ]);
  });

  test('`check` tells apart federation, the issuer, the audience and rights', async () => {
    const wheel = await keyless();
    const { hub, edge, capped } = wheel.clusters;
    await wheel.configure({
      clusters: { hub: wayTo(hub), edge: wayTo(edge, { audience: 'egde' }), capped: wayTo(capped) },
    });
    const asAdmin = async (name, { kubeconfigFile }) =>
      wheel.cli('check', '--cluster', name, '--kubeconfig', kubeconfigFile);

    expect(await wheel.said('hub')).toMatch(/may not get namespaces.*Apply what `tokenwheel rbac hub` prints/);
    expect(await wheel.said('edge')).toMatch(/its issuer, or its audience "egde".*--kubeconfig ADMIN/);
    expect(await asAdmin('edge', edge)).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/trusts the token's issuer, but not its audience "egde"/),
    });
    expect((await asAdmin('capped', capped)).stdout).toMatch(/does not trust the token's issuer/);
    expect(await asAdmin('edge', hub)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/Give its own --context/),
    });

    await wheel.bind('hub', hub);
    await run(wheel.context);
    await wheel.configure({ clusters: { hub: wayTo(hub, { audience: 'bub' }) } });
    expect(await wheel.said('hub')).toMatch(/does not take the audience "bub" \(401\), though it took "hub"/);
    try {
      sts.refusal = 'OutboundWebIdentityFederationDisabledException';
      expect(await wheel.said('hub')).toMatch(/federation is off.*enable-outbound-web-identity-federation/);
      sts.refusal = 'AccessDenied';
      expect(await wheel.said('hub')).toMatch(/audience "bub".*Allow this identity sts:GetWebIdentityToken/);
    } finally {
      sts.refusal = undefined;
    }
  });

  test('a registered cluster moves to it only once it works, and its stored token is then revoked', async () => {
    const wheel = await keyless();
    const { hub, edge } = wheel.clusters;

    await addCluster(wheel.context, 'edge', edge.login, {});
    const configure = (way) => wheel.configure({ clusters: { edge: way }, credentials: ci(wheel) });
    await wheel.configure({ credentials: ci(wheel) });
    await run(wheel.context);
    const stored = await accessOf(wheel, 'edge');
    const minted = await wheel.mirror('ci', 'edge');

    const mistakes = [
      [wayTo(edge, { audience: 'egde' }), /not its audience "egde"/],
      [wayTo(edge), /as aws:arn:aws:iam::\d+:role\/\w+, tokenwheel may not/],
      [wayTo(hub, { audience: 'hub' }), /is another cluster than the one that is registered as edge/, hub],
    ];
    for (const [way, reason, bound] of mistakes) {
      await configure(way);
      if (bound) await wheel.bind('edge', bound);
      const { clusters, slots } = await run(wheel.context, { resync: true });
      expect([...clusters, ...slots]).toMatchObject([
        { state: 'ready', reason: expect.stringMatching(reason) },
        { state: 'ready' },
      ]);
      expect((await plan(wheel.deps)).steps).toMatchObject([{ action: 'fail', reason: expect.stringMatching(reason) }]);
      expect(await wheel.said('edge')).toMatch(reason);
    }
    await expect(labelCluster(wheel.context, 'edge', { a: 'b' }, [])).rejects.toThrow('is in the configuration');

    await configure(wayTo(edge));
    await wheel.bind('edge', edge);
    expect((await plan(wheel.deps)).steps).toMatchObject([
      { action: 'update', reason: expect.stringContaining('is revoked') },
    ]);
    await run(wheel.context, { resync: true });
    await eventually(async () => {
      expect(await run(wheel.context)).toMatchObject({
        clusters: [{ origin: 'configured', state: 'ready' }],
        owed: [],
      });
      expect(await secretsStored(wheel)).toEqual(['credentials/ci/edge']);
    });
    expect([await wheel.accepts(stored), await wheel.accepts(minted.kubeconfig)]).toEqual([false, true]);
    expect(await wheel.mirror('ci', 'edge')).toEqual(minted);
    expect(await edge.kube.get(CLUSTER_ROLE, { name: accessRoleName(wheel.deps.deployment) })).toBeUndefined();
    const actions = (await history(wheel.deps, { cluster: 'edge' })).map(({ action }) => action);
    expect(actions).toEqual(expect.arrayContaining(['keyless', 'revoked', 'unregistered']));
    expect(actions).not.toContain('failing');
  });
});
