import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { startGarage } from '../../../lab/integrations/garage/server.ts';
import { startKubelet } from '../../../lab/stand-ins/kubelet.ts';
import { revoke, rotate } from '../../../shared/features/credentials/orders.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { confine } from '../../support/confine.ts';
import { deployment, describeLab, eventually, lab } from '../../support/lab.ts';
import { byName, secretManifest } from '../../support/objects.ts';

describeLab('the garageAdminToken source, on a real Garage', () => {
  const credential = 'storage';
  let garage, kubelet, front;
  /** Endpoints whose next call is carried out, and its reply dropped. */
  const losing = new Set();

  beforeAll(async () => {
    garage = await startGarage(lab());
    kubelet = await startKubelet(lab().bin, (await deployment()).clusters.hub.kube);
    front = createServer(async (request, response) => {
      const { method, url, headers } = request;
      const body = (await text(request)) || undefined;
      const reply = await fetch(garage.url + url, { method, body, headers: { authorization: headers.authorization } });
      const answer = await reply.text();
      if (losing.delete(url)) request.socket.destroy();
      else response.writeHead(reply.status).end(answer);
    });
    await once(front.listen(0, '127.0.0.1'), 'listening');
  });

  beforeEach(() => losing.clear());

  afterAll(async () => {
    front?.close().closeAllConnections();
    await Promise.all([garage?.stop(), kubelet?.stop()]);
  });

  const ways = {
    adminUrl: async () => ({ adminUrl: `http://127.0.0.1:${front.address().port}` }),
    'port-forward': async ({ namespace }, pods = [{ target: front.address().port }]) => {
      await kubelet.expose({ namespace, name: 'garage', port: 3903 }, pods);
      return { service: { namespace, name: 'garage' } };
    },
  };

  async function minting(way, keys = {}, adminToken = `${garage.adminToken}\n`) {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    await wheel.clusters.hub.kube.create(SECRET, secretManifest(namespace, 'root', { 'admin-token': adminToken }));
    const source = { ...(await way(wheel)), adminTokenSecretRef: { namespace, name: 'root' }, scope: ['ListBuckets'] };
    await wheel.configure({
      credentials: { storage: { clusters: '*', garageAdminToken: source, ttl: '1h', ...keys } },
    });
    await confine(wheel, 'hub');
    const own = async () => (await garage.tokens()).filter(({ name }) => name.includes(wheel.deps.deployment.owner));
    return { ...wheel, source, own, current: () => wheel.mirror(credential, 'hub') };
  }

  describe.each(Object.keys(ways))('by %s', (way) => {
    test('a token works inside its scope only, and not after rotation and overlap', async () => {
      const wheel = await minting(ways[way], { overlap: '1h' });
      expect((await wheel.run()).slots).toMatchObject([{ state: 'ready' }]);
      const first = await wheel.current();
      expect(await garage.statusOf(first.token, 'ListBuckets')).toBe(200);
      expect(await garage.statusOf(first.token, 'ListKeys')).toBe(403);
      expect(await wheel.own()).toMatchObject([{ id: first.tokenId, expiration: first.expiresAt }]);
      expect(first.endpoint).toBe(wheel.source.adminUrl ?? `http://garage.${wheel.namespace}.svc.cluster.local:3903`);

      await rotate(wheel.context, { credential });
      await wheel.run();
      const second = await wheel.current();
      expect([await garage.statusOf(first.token), await garage.statusOf(second.token)]).toEqual([200, 200]);

      const storage = { clusters: '*', garageAdminToken: wheel.source, ttl: '1h', overlap: '1s' };
      await wheel.configure({ credentials: { storage } });
      await wheel.run();
      expect([await garage.statusOf(first.token), await garage.statusOf(second.token)]).toEqual([403, 200]);
    });

    test('a lost reply to CreateAdminToken leaves no orphan', async () => {
      const wheel = await minting(ways[way]);
      losing.add('/v2/CreateAdminToken');
      expect((await wheel.run()).slots).toMatchObject([{ state: 'failing' }]);
      expect(await wheel.own()).toHaveLength(1);
      expect((await wheel.run({ resync: true })).slots).toMatchObject([{ state: 'ready' }]);
      expect(await wheel.own()).toMatchObject([{ id: (await wheel.current()).tokenId }]);
    });
  });

  test('port-forward passes over pods that are not ready or do not answer', async () => {
    const pods = [{ target: garage.port, ready: false }, {}, { target: garage.port }];
    const wheel = await minting((own) => ways['port-forward'](own, pods));
    expect((await wheel.run()).slots).toMatchObject([{ state: 'ready' }]);
    const tried = new Set(kubelet.forwarded.filter((pod) => pod.startsWith(wheel.namespace)));
    expect([...tried]).toEqual([`${wheel.namespace}/garage-1`, `${wheel.namespace}/garage-2`]);
  });

  test.each([
    ['no pod is ready', [{ ready: false }], /has no ready pod/],
    ['nothing listens in the pod', [{}], /error forwarding port 4903: connection refused/],
  ])('port-forward says so when %s', async (_case, pods, reason) => {
    const wheel = await minting((own) => ways['port-forward'](own, pods));
    expect((await wheel.run()).slots).toMatchObject([{ state: 'failing', reason: expect.stringMatching(reason) }]);
  });

  test('a wrong admin token is named, and never shown', async () => {
    const wheel = await minting(ways.adminUrl, {}, 'not-the-admin-token');
    const [{ state, reason }] = (await wheel.run()).slots;
    expect([state, reason]).toEqual(['failing', expect.stringMatching(/403.*"admin-token" in the Secret .*\/root/)]);
    expect(reason).not.toContain('not-the-admin-token');
  });

  test("replaces a token that was deleted or widened in Garage, and touches nobody else's", async () => {
    const [wheel, neighbour] = [await minting(ways.adminUrl, { overlap: '0' }), await minting(ways.adminUrl)];
    await Promise.all([wheel.run(), neighbour.run()]);
    const first = await wheel.current();
    const [{ name }] = await wheel.own();
    const strangers = [
      await garage.admin('CreateAdminToken', { name: `copy of ${name}`, neverExpires: true }),
      await garage.admin('CreateAdminToken', { name: 'lapsed', expiration: '2020-01-01T00:00:00Z' }),
    ];

    await garage.admin(`DeleteAdminToken?id=${first.tokenId}`, {});
    await wheel.run({ resync: true });
    const second = await wheel.current();
    expect(await garage.statusOf(second.token)).toBe(200);

    await garage.admin(`UpdateAdminToken?id=${second.tokenId}`, { scope: ['*'] });
    await wheel.run({ resync: true });
    const third = await wheel.current();
    expect([await garage.statusOf(second.token), await garage.statusOf(third.token)]).toEqual([403, 200]);

    await sweep(wheel.context);
    expect((await revoke(wheel.context, { credential })).state).toBe('done');
    expect(await garage.statusOf(third.token)).toBe(403);
    const left = byName(await garage.tokens(), 'id');
    for (const id of [...strangers.map(({ id }) => id), (await neighbour.current()).tokenId])
      expect(left[id]).toBeDefined();
  });

  test('the sweep deletes an expired token, which Garage would list for ever', async () => {
    const wheel = await minting(ways.adminUrl);
    const declare = (ttl) =>
      wheel.configure({ credentials: { storage: { clusters: '*', garageAdminToken: wheel.source, ttl } } });
    await declare('5s');
    await rotate(wheel.context, { credential });
    await declare('1h');
    await wheel.run();
    await eventually(async () => (await wheel.own()).some(({ expired }) => expired));
    const { tokenId } = await wheel.current();
    await eventually(async () => {
      await sweep(wheel.context);
      expect(await wheel.own()).toMatchObject([{ id: tokenId }]);
    });
  });
});
