import { afterAll, expect, test } from '@jest/globals';
import { freePort } from '../../lab/servers/process.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { run } from '../../shared/features/apply/run.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { rotateAccess } from '../../shared/features/clusters/registered.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { admitOffers } from '../../shared/features/join/admit.ts';
import { join } from '../../shared/features/join/join.ts';
import { offerToJoin } from '../../shared/features/join/offer.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { bastion } from '../support/bastion.ts';
import { httpProxy, socksProxy } from '../support/fronts.ts';
import { accessOf } from '../support/inventory.ts';
import { base64, putSecret, statesOf } from '../support/kubeconfigs.ts';
import { deployment, describeLab } from '../support/lab.ts';

const ci = ({ namespace }) => ({ ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } } });
const running = [];
afterAll(() => Promise.all(running.map((each) => each.stop())));

/** The same deployment, in which a call to a cluster that goes through no proxy fails, as it would behind NAT. */
function behindNat({ context, deps }) {
  const only = (login, signal) =>
    login.via ? deps.dial(login, signal) : Promise.reject(new Error('there is no route'));
  return { ...context, deps: { ...deps, dial: only } };
}

describeLab('settings.proxies', () => {
  test('through a real sshd and `ssh -R`, a cluster joins, is served, goes offline and catches up', async () => {
    const wheel = await deployment();
    const { edge } = wheel.clusters;
    const context = behindNat(wheel);
    const { deps } = context;
    const sshd = await bastion(wheel.folder);
    running.push(sshd);
    await expect(sshd.open(edge.server, await freePort())).rejects.toThrow(/remote port forwarding failed/);
    const tunnel = await sshd.open(edge.server);
    running.push(tunnel);
    const proxies = [{ clusters: 'site=shop', url: 'socks5://127.0.0.1:{{labels.tunnel}}' }];
    const settings = { join: true, allowedServers: [edge.server], mayBeOffline: 'site=shop', proxies };
    await wheel.configure({ settings, credentials: ci(wheel) });

    const joinWith = async (terms, labels) => {
      const { token } = await createJoinToken(context, { ttl: 3_600_000, uses: 1, allowLabels: [], ...terms });
      const http = async ({ body }) => {
        const answer = await offerToJoin(deps, token, JSON.parse(body));
        if (answer.granted) await admitOffers(deps).then(() => run(context));
        return { status: 200, body: JSON.stringify(answer) };
      };
      const order = { url: 'https://wheel.test', joinToken: token, name: 'shop', labels, admin: edge.login };
      return join({ ...deps, dial, http, say: () => undefined }, order);
    };
    const port = { tunnel: String(sshd.tunnel) };
    await expect(joinWith({ labels: { site: 'shop' }, allowLabels: ['tunnel'] }, port)).rejects.toThrow(
      /no administrator has set/,
    );
    expect(await joinWith({ labels: { site: 'shop', ...port } }, {})).toMatchObject({ replaced: true });
    const first = await wheel.mirror('ci', 'shop');
    expect(await wheel.accepts(first.kubeconfig)).toBe(true);

    await tunnel.stop();
    await rotate(context, { credential: 'ci' });
    const reason = expect.stringContaining(`its proxy, 127.0.0.1:${sshd.tunnel}, failed`);
    expect((await run(context, { resync: true })).clusters).toMatchObject([{ state: 'offline', reason }]);
    running.push(await sshd.open(edge.server));
    expect(statesOf((await run(context, { resync: true })).clusters)).toEqual({ shop: 'ready' });
    expect((await wheel.mirror('ci', 'shop')).token).not.toBe(first.token);
  }, 600_000);

  test('route registered, configured and discovered clusters, and are never stored or published', async () => {
    const wheel = await deployment();
    const { hub, edge, capped } = wheel.clusters;
    const { namespace } = wheel;
    const context = behindNat(wheel);
    const [http, socks] = [await httpProxy(), await socksProxy()];
    const config = JSON.stringify({
      bearerToken: capped.login.token,
      tlsClientConfig: { caData: base64(capped.caCert) },
    });
    const labels = { 'argocd.argoproj.io/secret-type': 'cluster', way: 'http' };
    await putSecret(hub.kube, namespace, 'found', { name: 'found', server: capped.server, config }, labels);
    await putSecret(hub.kube, namespace, 'edge', { value: edge.kubeconfig });
    const proxies = [
      { clusters: 'way=http', url: http.url },
      { clusters: '*', url: socks.url },
    ];
    await wheel.configure({
      settings: { proxies, allowedServers: [capped.server] },
      clusters: { edge: { kubeconfigSecret: { cluster: 'hub', namespace, name: 'edge' }, labels: { way: 'http' } } },
      discover: [{ kind: 'argoCd', cluster: 'hub', namespaces: [namespace], copyLabels: ['way'] }],
      credentials: ci(wheel),
    });
    await addCluster(context, 'hub', hub.login, {});
    expect(statesOf((await run(context)).clusters)).toEqual({ hub: 'ready', edge: 'ready', found: 'ready' });
    const targets = () => new Set(http.asked.map(({ target }) => `https://${target}`));
    expect(targets()).toEqual(new Set([edge.server]));

    await labelCluster(context, 'hub', { way: 'http' }, []);
    expect((await rotateAccess(context, { cluster: 'hub' })).state).toBe('done');
    expect(targets()).toEqual(new Set([edge.server, hub.server]));
    const stored = await accessOf(wheel, 'hub');
    for (const text of [stored, (await wheel.mirror('ci', 'edge')).kubeconfig])
      expect(parseKubeconfig(text).endpoint.proxyUrl).toBeUndefined();
  });
});
