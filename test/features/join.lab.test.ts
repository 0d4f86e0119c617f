import { afterAll, expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { serve } from '../../functions/local/serve.ts';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { history } from '../../shared/features/history/history.ts';
import { admitOffers } from '../../shared/features/join/admit.ts';
import { join } from '../../shared/features/join/join.ts';
import { offerToJoin } from '../../shared/features/join/offer.ts';
import { changeWaiting, loadAllWaiting } from '../../shared/features/join/store.ts';
import { createJoinToken, listJoinTokens, revokeJoinToken } from '../../shared/features/join/tokens.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { formatKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { startServe } from '../support/hooks.ts';
import { ACCESS_KINDS, accessOf, kindsOwned, secretsStored } from '../support/inventory.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';
import { secretTexts } from '../support/objects.ts';

const servings = [];
afterAll(() => Promise.all(servings.map((serving) => serving.stop())));

const uidOf = async ({ kube }) => (await kube.get(NAMESPACE, { name: 'kube-system' })).metadata.uid;

/** A deployment with no cluster yet, which hub and edge may join. */
async function openToJoins(moreServers = []) {
  const wheel = await deployment();
  const { namespace, clusters, context, deps } = wheel;
  const configuration = {
    settings: { join: true, allowedServers: [clusters.hub.server, clusters.edge.server, ...moreServers] },
    credentials: { ci: { clusters: 'env=edge', serviceAccountToken: { namespace, name: 'ci', create: true } } },
    secrets: { copy: { from: 'ci', metadata: { namespace, name: 'ci' } } },
  };
  await wheel.configure(configuration);
  const clientID = await uidOf(clusters.edge);
  let url;
  return {
    ...wheel,
    configuration,
    async serve() {
      servings.push(await serve(deps, 0));
      return (url = servings.at(-1).url);
    },
    token: async (order = {}) => (await createJoinToken(context, order)).token,
    body: (changes = {}) => ({
      clusterName: 'edge',
      clientID,
      clientRandom: randomUUID(),
      clusterLabels: {},
      kubeconfig: clusters.edge.kubeconfig,
      ...changes,
    }),
    async post(token, body) {
      const headers = { authorization: `Bearer ${token}` };
      const reply = await fetch(`${url}/v1/join`, { method: 'POST', headers, body: JSON.stringify(body) });
      return { status: reply.status, ...(await reply.json()) };
    },
    join: (joinToken, ports = {}, order = {}) =>
      join(
        { ...deps, say() {}, ...ports },
        { url, joinToken, name: 'edge', labels: {}, admin: clusters.edge.login, ...order },
      ),
  };
}

async function redirectingTo(target) {
  const { caCert, caKey } = lab().clusters.edge;
  const pair = await issueCertificate(
    lab().bin,
    { name: 'redirect', altNames: ['IP:127.0.0.1'] },
    { cert: caCert, key: caKey },
  );
  const server = createServer(pair, (request, reply) => reply.writeHead(307, { location: target + request.url }).end());
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `https://127.0.0.1:${server.address().port}`;
}

describeLab('joining', () => {
  test('with only a join token and an admin kubeconfig, a cluster gets its credentials minted and delivered', async () => {
    const wheel = await openToJoins();
    const { edge } = wheel.clusters;
    servings.push(await startServe(wheel));
    const { url } = servings.at(-1);
    const created = await wheel.cli(['join-token', 'create', '--label', 'env=edge', '--allow-label', 'site']);
    const noAws = Object.fromEntries(
      Object.keys(wheel.env)
        .filter((key) => /^(AWS_(ACCESS|SECRET)|TOKENWHEEL)/.test(key))
        .map((key) => [key, undefined]),
    );
    const args = [
      'join',
      url,
      '--name',
      'shop-7',
      '--kubeconfig',
      edge.kubeconfigFile,
      '--label',
      'site=Zürich',
      '--json',
    ];
    const joined = await wheel.cli(args, { input: created.stdout, env: noAws });
    expect(joined).toMatchObject({ code: 0, json: { clusterName: 'shop-7', granted: true, replaced: true } });

    const delivered = await eventually(async () => (await secretTexts(edge.kube, wheel.namespace, 'ci')) ?? false);
    expect(await wheel.accepts(delivered.kubeconfig)).toBe(true);
    expect((await loadStatus(wheel.deps)).clusters).toMatchObject([
      { name: 'shop-7', labels: { env: 'edge', site: 'Zürich' } },
    ]);
    await eventually(async () =>
      expect(await secretsStored(wheel)).toEqual(['credentials/ci/shop-7', 'logins/shop-7']),
    );

    const {
      json: { tokens },
    } = await wheel.cli(['join-token', 'list', '--json']);
    expect(tokens).toMatchObject([{ state: 'used up', used: 1, clusters: ['shop-7'] }]);
    expect(await history(wheel.deps, { cluster: 'shop-7' })).toContainEqual(
      expect.objectContaining({ action: 'registered', actor: `join:${tokens[0].id}` }),
    );
    const rows = await Promise.all(
      ['joinTokens', 'joinUses', 'offers', 'history'].map((name) => wheel.deps.table.query(name)),
    );
    expect(JSON.stringify([rows, tokens, created.stderr, joined])).not.toContain(created.stdout.trim().slice(-64));
    expect(await wheel.cli(args, { input: created.stdout, env: noAws })).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('(401)'),
    });
  });

  test('is refused, with nothing stored, for each thing that can be wrong', async () => {
    const { edge } = lab().clusters;
    const redirecting = await redirectingTo(edge.server);
    const wheel = await openToJoins([redirecting]);
    const { hub, capped } = wheel.clusters;
    const { login, kubeconfig } = wheel.clusters.edge;
    const outside = await wheel.clusters.edge.proxy();
    const at = (endpoint) => formatKubeconfig('edge', { ...login, endpoint: { ...login.endpoint, ...endpoint } });
    const [expired, revoked, usedUp] = [await wheel.token({ ttl: 1000 }), await wheel.token(), await wheel.token()];
    const good = await wheel.token({ labels: { env: 'lab' }, allowLabels: ['site'] });
    await revokeJoinToken(wheel.context, revoked);
    await offerToJoin(
      wheel.deps,
      usedUp,
      wheel.body({ clusterName: 'hub', clientID: await uidOf(hub), kubeconfig: hub.kubeconfig }),
    );
    await admitOffers(wheel.deps);
    await wheel.run();
    await eventually(async () => (await listJoinTokens(wheel.deps))[0].state === 'expired');
    await wheel.serve();

    const stored = async () => [
      await secretsStored(wheel),
      await accessOf(wheel, 'hub'),
      await loadAllWaiting(wheel.deps),
      await listJoinTokens(wheel.deps),
    ];
    const before = await stored();
    const exec = kubeconfig.replace(
      /token: .*/,
      'exec: {apiVersion: client.authentication.k8s.io/v1, command: "true"}',
    );
    const cases = {
      expired: [expired, {}, 401, /join token/],
      revoked: [revoked, {}, 401, /join token/],
      usedUp: [usedUp, {}, 401, /join token/],
      guessed: [`${good.slice(0, -64)}${'0'.repeat(64)}`, {}, 401, /join token/],
      forbiddenLabel: [good, { clusterLabels: { role: 'hub' } }, 403, /label "role"/],
      overriddenLabel: [good, { clusterLabels: { env: 'edge' } }, 403, /label "env"/],
      takenName: [good, { clusterName: 'hub' }, 409, /taken/],
      takenNameWithItsId: [good, { clusterName: 'hub', clientID: await uidOf(hub) }, 409, /taken/],
      wrongClientID: [good, { clientID: await uidOf(capped) }, 403, /clientID/],
      serverNotAllowed: [good, { kubeconfig: outside.kubeconfig }, 403, /allowedServers/],
      proxy: [good, { kubeconfig: at({ proxyUrl: outside.url }) }, 403, /proxy/],
      redirect: [good, { kubeconfig: at({ server: redirecting }) }, 400, /redirect/],
      program: [good, { kubeconfig: exec }, 400, /runs a program/],
      rejectedIdentity: [good, { kubeconfig: formatKubeconfig('edge', { ...login, token: 'nobody' }) }, 400, /401/],
      badName: [good, { clusterName: '../hub' }, 400, /clusterName/],
    };
    for (const [name, [token, changes, status, error]] of Object.entries(cases)) {
      expect({ name, ...(await wheel.post(token, wheel.body(changes))) }).toEqual({
        name,
        status,
        error: expect.stringMatching(error),
      });
    }
    await expect(wheel.join(good, {}, { name: 'hub' })).rejects.toThrow(/409/);
    expect(await kindsOwned(wheel, 'edge')).toEqual([]);
    // Only connecting shows this, so the access that was set up for it is taken down again.
    await expect(wheel.join(good, {}, { server: redirecting })).rejects.toThrow(/redirect/);
    await wheel.configure({ ...wheel.configuration, settings: { ...wheel.configuration.settings, join: false } });
    expect((await wheel.post(good, wheel.body())).status).toBe(403);

    expect(await stored()).toEqual(before);
    expect(outside.connections()).toBe(0);
    await eventually(async () => expect(await kindsOwned(wheel, 'edge')).toEqual([]));
    await sweep(wheel.context);
    expect((await listJoinTokens(wheel.deps)).map(({ state }) => state)).toEqual(['used up', 'active']);
  });

  test('of 20 racing joins with a one-use token one succeeds, and its retry gets the same answer', async () => {
    const wheel = await openToJoins();
    await wheel.serve();
    const token = await wheel.token();
    const bodies = Array.from({ length: 20 }, (_, index) => wheel.body({ clusterName: `edge-${index}` }));
    const answers = await Promise.all(bodies.map((body) => wheel.post(token, body)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, ...Array(19).fill(401)]);
    const winner = answers.findIndex(({ granted }) => granted);
    await eventually(async () => expect(await secretsStored(wheel)).toEqual([`logins/edge-${winner}`]));
    expect(await wheel.post(token, bodies[winner])).toEqual({
      status: 200,
      clusterName: `edge-${winner}`,
      granted: true,
    });
    expect((await wheel.post(token, { ...bodies[winner], clusterName: 'other' })).status).toBe(409);
    expect(await accessOf(wheel, `edge-${winner}`)).not.toContain(wheel.clusters.edge.login.token);
  });

  test('of two clusters that race for a name one gets it, and the other keeps its use', async () => {
    const wheel = await openToJoins();
    const { hub } = wheel.clusters;
    await wheel.serve();
    const token = await wheel.token({ uses: 2 });
    const bodies = [wheel.body(), wheel.body({ clientID: await uidOf(hub), kubeconfig: hub.kubeconfig })];
    const answers = await Promise.all(bodies.map((body) => wheel.post(token, body)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 409]);
    expect(await listJoinTokens(wheel.deps)).toMatchObject([{ used: 1 }]);
  });

  test('twenty joins of one cluster, some cut off midway, leave one set of objects after a sweep', async () => {
    const wheel = await openToJoins();
    const { deps } = wheel;
    await wheel.serve();
    const { settings } = wheel.configuration;
    await wheel.configure({ settings: { ...settings, settle: '10m', minInterval: '15m' } });
    const token = await wheel.token({ uses: 20 });
    const offered = [];
    const cutOff = () => Promise.reject(new Error('cut off'));
    const isOffer = ({ body }) => JSON.parse(body).kubeconfig && offered.push(JSON.parse(body).kubeconfig);
    const inSetUp = (calls) => async (login, signal) => {
      const kube = await deps.dial(login, signal);
      return { ...kube, apply: (...args) => (calls-- > 0 ? kube.apply(...args) : cutOff()) };
    };
    const ways = (round) => [
      { dial: inSetUp(round % 4) },
      { http: (request) => (isOffer(request) ? cutOff() : deps.http(request)) },
      { http: (request) => deps.http(request).then((reply) => (isOffer(request) ? cutOff() : reply)) },
      { http: (request) => (isOffer(request), deps.http(request)) },
    ];
    const attempt = (ports) =>
      wheel.join(token, ports).then(
        ({ replaced }) => replaced,
        ({ message }) => message,
      );
    const outcomes = [];
    for (let round = 0; round < 5; round++) outcomes.push(...(await Promise.all(ways(round).map(attempt))));
    expect(outcomes.sort()).toEqual([...Array(15).fill('cut off'), ...Array(5).fill(true)]);

    await eventually(async () => (await loadAllWaiting(deps)).size === 0);
    await wheel.configure({ settings });
    await eventually(async () => {
      await sweep(wheel.context);
      expect(await kindsOwned(wheel, 'edge')).toEqual(ACCESS_KINDS);
      expect(await secretsStored(wheel)).toEqual(['logins/edge']);
    });
    for (const kubeconfig of offered) await eventually(async () => !(await wheel.accepts(kubeconfig)));
    expect(await wheel.accepts(await accessOf(wheel, 'edge'))).toBe(true);
    expect((await history(deps)).filter(({ action }) => action === 'joinRefused')).toEqual([]);
  }, 300_000);

  test('joining again repairs access that was deleted', async () => {
    const wheel = await openToJoins();
    await wheel.serve();
    const token = await wheel.token({ uses: 2 });
    await wheel.join(token);
    const { owner } = wheel.deps.deployment;
    await wheel.clusters.edge.kubectl(['delete', 'clusterrolebinding', `tokenwheel-${owner}`]);
    await wheel.clusters.edge.kubectl(['delete', 'serviceaccount', 'tokenwheel', '-n', `tokenwheel-${owner}`]);
    expect((await wheel.join(token)).replaced).toBe(true);
    await eventually(async () => {
      expect(await wheel.accepts(await accessOf(wheel, 'edge'))).toBe(true);
      expect(await kindsOwned(wheel, 'edge')).toEqual(ACCESS_KINDS);
    });
  });

  test('an offer whose message was lost is admitted at a later tick', async () => {
    const wheel = await openToJoins();
    const queue = { send: () => Promise.reject(new Error('the queue is down')) };
    expect(await offerToJoin({ ...wheel.deps, queue }, await wheel.token(), wheel.body())).toMatchObject({
      granted: true,
    });
    await wheel.serve();
    await eventually(async () => expect(await secretsStored(wheel)).toEqual(['logins/edge']));
  });

  test('admission believes nothing that was written straight to the inbox', async () => {
    const wheel = await openToJoins();
    const { deps, name, clusters } = wheel;
    const outside = await clusters.edge.proxy();
    await wheel.register('hub', clusters.hub);
    await wheel.run();
    const tags = {};
    await deps.secrets.create({
      name: `${name}/clusters/unlisted`,
      text: clusters.hub.kubeconfig,
      versionId: 'a'.repeat(32),
      tags,
    });
    const [joinToken, expired] = [await wheel.token(), await wheel.token({ ttl: 1000 })];
    await eventually(async () => (await listJoinTokens(deps))[1].state === 'expired');
    const put = async (changes, listed = true) => {
      const offer = randomUUID().replaceAll('-', '');
      const body = { joinToken, ...wheel.body(changes) };
      const entry = { offer, token: '', clientID: body.clientID, server: '', at: Date.now() };
      if (listed) await changeWaiting(deps, body.clusterName, (waiting) => [...waiting, entry]);
      await deps.secrets.create({
        name: `${name}/inbox/${offer}`,
        text: JSON.stringify(body),
        versionId: offer,
        tags,
      });
      await admitOffers(deps);
    };
    await put({ joinToken: `${joinToken.slice(0, -64)}${'0'.repeat(64)}` });
    await put({ joinToken: expired });
    await put({ clusterLabels: { env: 'edge' } });
    await put({ clusterName: 'hub' });
    await put({ clusterName: 'unlisted' });
    await put({ clientID: 'another' });
    await put({ kubeconfig: outside.kubeconfig });
    await put({ clusterName: 'never-listed' }, false);
    await put({ clusterName: 'first', clientRandom: 'same' });
    await put({ clusterName: 'second', clientRandom: 'same' });

    const refusals = (await history(deps)).filter(({ action }) => action === 'joinRefused').map(({ reason }) => reason);
    expect(refusals).toEqual(
      [/join token/, /join token/, /label/, /taken/, /taken/, /clientID/, /allowedServers/, /join token/].map((cause) =>
        expect.stringMatching(cause),
      ),
    );
    expect(await secretsStored(wheel)).toEqual(['clusters/hub', 'clusters/unlisted', 'logins/first']);
    expect(await accessOf(wheel, 'hub')).toBe(clusters.hub.kubeconfig);
    expect(outside.connections()).toBe(0);
  });
});
