import { expect, test } from '@jest/globals';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { removeCluster } from '../../shared/features/clusters/remove.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { SECOND } from '../../shared/model/duration.ts';
import { SECRET, secretFields } from '../../shared/model/kube.ts';
import { startChatHook } from '../support/chat-hook.ts';
import { gateway } from '../support/fronts.ts';
import { startServe } from '../support/hooks.ts';
import { deployment, describeLab, lab } from '../support/lab.ts';
import { sitOutMargin } from './outage.ts';

const authority = (name, days) => issueCertificate(lab().bin, { name, days });
const tokenIn = (namespace, more = {}) => ({
  clusters: '*',
  serviceAccountToken: { namespace, name: 'ci', create: true },
  ...more,
});

/** The administrator's login through a proxy, whose authority the cluster does not announce. */
async function behindProxy(cluster, issuer, handle = (call, forward) => forward(call)) {
  const { server, caCert } = await gateway(cluster, handle, issuer);
  return { endpoint: { server, caCert }, token: cluster.login.token };
}

for (const rights of ['minimal', 'full'])
  describeLab(`an authority that cannot be followed, under ${rights} rights`, () => {
    test('is warned of in its last 30 days', async () => {
      const wheel = await deployment();
      await wheel.configure({ settings: { rights } });
      for (const [name, days] of Object.entries({ edge: 29, hub: 31 }))
        await addCluster(wheel.context, name, await behindProxy(wheel.clusters[name], await authority(name, days)), {});
      const warning = /authority expires at .* Its successor cannot be followed: .* as when a proxy/;
      expect((await wheel.run()).clusters.map((cluster) => cluster.warning)).toEqual([
        expect.stringMatching(warning),
        undefined,
      ]);
      expect((await wheel.cli(['status'])).stdout).toMatch(warning);
    });

    test("is not written over the one that someone has corrected in Argo CD's Secret", async () => {
      const wheel = await deployment();
      const { namespace, context } = wheel;
      const { hub } = wheel.clusters;
      const [first, next] = [await authority('first', 90), await authority('next', 90)];
      const login = await behindProxy(hub, first);
      const metadata = { namespace, name: 'argo' };
      const withBundle = (config, bundle) => ({
        server: login.endpoint.server,
        config: JSON.stringify({ ...config, tlsClientConfig: { caData: btoa(bundle) } }),
      });
      const held = async () => JSON.parse(secretFields(await hub.kube.get(SECRET, metadata)).config);
      await hub.kube.create(SECRET, { metadata, stringData: withBundle({ bearerToken: 'theirs' }, first.cert) });
      await wheel.configure({
        settings: { rights },
        credentials: { ci: tokenIn(namespace) },
        secrets: { argo: { from: 'ci', metadata, format: 'argoCd', import: true } },
      });
      await addCluster(context, 'hub', login, {});
      await wheel.run();

      for (const corrected of [first.cert + next.cert, next.cert]) {
        const before = await held();
        await hub.kube.patch(SECRET, metadata, { stringData: withBundle(before, corrected) });
        await wheel.run({ resync: true });
        expect(await rotate(context, { credential: 'ci' })).toMatchObject({ state: 'done' });
        const { bearerToken, tlsClientConfig } = await held();
        expect(atob(tlsClientConfig.caData)).toBe(corrected);
        expect([bearerToken === before.bearerToken, await wheel.accepts(bearerToken, hub)]).toEqual([false, true]);
      }
    });
  });

describeLab('the systems around a real cluster', () => {
  test("a stand-in for GKE's DNS endpoint refuses the new token, and the error names the flag", async () => {
    const { deps, context, clusters } = await deployment();
    const { endpoint, token } = await behindProxy(clusters.edge, undefined, (call, forward) =>
      call.headers.authorization === `Bearer ${clusters.edge.login.token}`
        ? forward(call)
        : { status: 401, body: '{}' },
    );
    const dial = (login, signal) => deps.dial({ ...login, endpoint }, signal);
    const login = { endpoint: { server: 'https://gke-0a1b.us-central1.gke.goog' }, token };
    await expect(addCluster({ ...context, deps: { ...deps, dial } }, 'edge', login, {})).rejects.toThrow(
      '--enable-k8s-tokens-via-dns',
    );
  });

  test("selftest's notice reaches a stand-in for Teams only as a card, and Slack's 429 is no revocation", async () => {
    const wheel = await deployment();
    const secret = `${wheel.name}/chat`;
    const hook = await startChatHook(wheel, secret, 'teams');
    const slack = await startChatHook(wheel, `${secret}-slack`);
    await addCluster(wheel.context, 'hub', wheel.clusters.hub.login, {});
    const serving = await startServe({ env: { ...wheel.env, ...hook.env } });
    try {
      await wheel.configure({ notify: [{ secret }] });
      expect([await wheel.cli(['selftest']), hook.posts]).toMatchObject([
        { code: 1, stdout: expect.stringContaining('Set format: teams') },
        [],
      ]);
      await wheel.configure({ notify: [{ secret, format: 'teams' }] });
      expect([await wheel.cli(['selftest']), hook.posts]).toMatchObject([
        { code: 0 },
        [expect.stringContaining('This is a test notice')],
      ]);
      await wheel.configure({ notify: [{ secret: `${secret}-slack` }] });
      slack.limit.reached = true;
      const { code, stdout } = await wheel.cli(['selftest']);
      const [line] = stdout.split('\n').filter((each) => each.includes('429'));
      expect([code, line, slack.posts]).toEqual([1, expect.stringContaining('is being sent too much'), []]);
      expect(line).not.toContain('revoked');
    } finally {
      await serving.stop('SIGKILL');
      hook.close();
      slack.close();
    }
  }, 180_000);

  test('a mirror with a replica in another account stays, says why, and goes once that is gone', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { deps, context } = wheel;
    await wheel.configure({ credentials: { ci: tokenIn(wheel.namespace) } });
    await wheel.run();
    const { token } = await wheel.mirror('ci', 'hub');
    // A stand-in, since moto knows no such replicas.
    const inOtherAccounts = [{ arn: 'arn:theirs', role: 'replica', status: 'InSync' }];
    const describe = (id) => deps.secrets.describe(id).then((head) => head && { ...head, inOtherAccounts });
    const secrets = { ...deps.secrets, describe, until: () => secrets };
    const replicated = { ...context, deps: { ...deps, secrets } };
    const confirm = async () => true;
    expect(await removeCluster(replicated, 'hub', { confirm })).toMatchObject({
      unfinished: [{ reason: expect.stringMatching(/another account has a replica.*-replica-arn arn:theirs/) }],
    });
    expect(await wheel.accepts(token, wheel.clusters.hub)).toBe(false);
    expect(await removeCluster(context, 'hub', { confirm })).toMatchObject({ state: 'done' });
  });

  test('with no pass, every token works for the outage margin, and the one that was named then expires', async () => {
    const wheel = await deployment();
    const credentials = { ci: tokenIn(wheel.namespace), nodes: { clusters: '*', ttl: '45s', bootstrapToken: {} } };
    // An API server remembers a good token for ten seconds.
    const outcome = await sitOutMargin(wheel, credentials, 12 * SECOND);
    expect(outcome).toEqual({ named: 'nodes', under: [], over: ['nodes'] });
  }, 180_000);
});
