import { expect, test } from '@jest/globals';
import { installCrds } from '../../lab/crds.ts';
import { startGarage } from '../../lab/integrations/garage/server.ts';
import { startRancherFleet } from '../../lab/integrations/rancher-fleet/stand-in.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { pause, rotate } from '../../shared/features/credentials/orders.ts';
import { history } from '../../shared/features/history/history.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { trace } from '../../shared/features/leaks/trace.ts';
import { FLEET_CLUSTER, REGISTRATION, REGISTRATION_TOKEN } from '../../shared/integrations/rancher-fleet/resources.ts';
import { claimsOf } from '../../shared/model/formats/jwt.ts';
import { SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { accessOf } from '../support/inventory.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';
import { secretManifest, secretTexts } from '../support/objects.ts';

function account({ namespace }, clusters = '*') {
  return { clusters, serviceAccountToken: { namespace, name: 'ci', create: true } };
}

describeLab('trace', () => {
  test('a traced token, current or earlier, is refused when --revoke returns, and the others of its account work', async () => {
    const wheel = await deployment({ register: ['hub', 'edge'] });
    const { namespace, clusters } = wheel;
    await wheel.configure({
      credentials: { ci: account(wheel, ['edge']), other: account(wheel, ['edge']) },
      secrets: { copy: { from: 'ci', clusters: ['hub'], metadata: { namespace, name: 'ci' } } },
    });
    await wheel.run();
    const generations = [await wheel.mirror('ci')];
    while (generations.length < 3) {
      await rotate(wheel.context, { credential: 'ci' });
      generations.push(await wheel.mirror('ci'));
    }
    const [earlier, spared, current] = generations;
    const about = { found: true, credential: 'ci', cluster: 'edge' };

    const looked = await wheel.cli(['trace'], { input: `GET /x Authorization: Bearer ${current.token} 200\n` });
    expect(looked).toMatchObject({ code: 0, stdout: expect.stringContaining(`${current.generation} (current)`) });
    expect(looked.stdout).toMatch(new RegExp(`still accepted[^]*copy +hub +${namespace}/ci +yes`));

    const first = await wheel.cli(['trace', '--revoke', '--json'], { input: earlier.kubeconfig });
    expect(await wheel.accepts(earlier.kubeconfig)).toBe(false);
    expect(first).toMatchObject({
      code: 0,
      json: { ...about, generation: earlier.generation, current: false, revoked: true },
    });
    expect(first.json.deliveries).toEqual([{ name: 'copy', cluster: 'hub', holds: false }]);
    expect((await wheel.mirror('ci')).generation).toBe(current.generation);

    const second = await wheel.cli(['trace', '--revoke', '--json', '--id', `JTI=${claimsOf(current.token).jti}`]);
    expect(await wheel.accepts(current.kubeconfig)).toBe(false);
    const successor = await wheel.mirror('ci');
    expect(second).toMatchObject({
      code: 0,
      json: { ...about, current: true, revoked: true, replacedBy: successor.generation },
    });
    expect((await secretTexts(clusters.hub.kube, namespace, 'ci')).token).toBe(successor.token);
    for (const { kubeconfig } of [spared, successor, await wheel.mirror('other')])
      expect(await wheel.accepts(kubeconfig)).toBe(true);

    expect(await trace(wheel.context, { value: earlier.token })).toMatchObject({ ...about, accepted: false });
    expect(JSON.stringify([looked, first, second])).not.toContain('eyJ');

    const unknown = await wheel.cli(['trace', '--revoke'], {
      input: await clusters.edge.kubectl(['create', 'token', 'ci', '-n', namespace]),
    });
    expect(unknown).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/^Unknown: it holds no value of a kind that tokenwheel mints. Replace/),
    });
    const asArgument = await wheel.cli(['trace', successor.token]);
    expect([asArgument.code, asArgument.stderr.includes('eyJ')]).toEqual([2, false]);
  });

  test("revokes a Garage token, a Fleet token and tokenwheel's own access", async () => {
    const wheel = await deployment();
    const { namespace, clusters } = wheel;
    const { hub } = clusters;
    await installCrds(hub.kube, REGISTRATION_TOKEN, REGISTRATION, FLEET_CLUSTER);
    const garage = await startGarage(lab());
    const controller = startRancherFleet(hub.kube, namespace, {
      apiServerURL: 'https://fleet.example.com',
      apiServerCA: '',
    });
    try {
      await hub.kube.create(SECRET, secretManifest(namespace, 'root', { root: garage.adminToken }));
      await wheel.register('hub', hub);
      await addCluster(wheel.context, 'edge', clusters.edge.login, {});
      const adminTokenSecretRef = { namespace, name: 'root', key: 'root' };
      await wheel.configure({
        credentials: {
          storage: {
            clusters: ['hub'],
            garageAdminToken: { adminUrl: garage.url, adminTokenSecretRef, scope: ['ListBuckets'] },
          },
          fleet: { clusters: ['hub'], fleetRegistrationToken: { namespace } },
        },
      });
      await wheel.run();
      const [storage, fleet, access] = [
        await wheel.mirror('storage'),
        await wheel.mirror('fleet'),
        await accessOf(wheel, 'edge'),
      ];
      const guessed = storage.token.replace(/\..{8}/, '.AAAAAAAA');
      expect(await trace(wheel.context, { value: guessed, revoke: true })).toMatchObject({ found: false });
      expect(await garage.statusOf(storage.token)).toBe(200);

      const traced = await Promise.all(
        [storage.token, fleet.values, access].map((value) => trace(wheel.context, { value, revoke: true })),
      );
      expect(traced).toMatchObject(
        ['storage', 'fleet', '@access'].map((credential) => ({ credential, current: true, revoked: true })),
      );
      expect([
        await garage.statusOf(storage.token),
        await wheel.accepts(fleet.token, hub),
        await wheel.accepts(access),
      ]).toEqual([403, false, false]);
      expect(await garage.statusOf((await wheel.mirror('storage')).token)).toBe(200);
      expect(await wheel.accepts(await accessOf(wheel, 'edge'))).toBe(true);
    } finally {
      await Promise.all([garage.stop(), controller.stop()]);
    }
  });
});

describeLab('rotate --all --revoke-now', () => {
  test('kills what it can, says what it could not, and finishes when a cluster returns', async () => {
    const wheel = await deployment({ register: ['capped'] });
    const { namespace, clusters, context } = wheel;
    const door = await clusters.edge.proxy();
    await addCluster(context, 'hub', clusters.hub.login, { env: 'prod' });
    await addCluster(context, 'edge', door.login, { env: 'prod' });
    await clusters.hub.kube.create(SECRET, secretManifest(namespace, 'tls', { key: 'text' }));
    await wheel.configure({
      credentials: {
        ci: account(wheel),
        held: account(wheel, ['hub']),
        read: { clusters: ['hub'], kubernetesSecret: { namespace, name: 'tls' } },
      },
    });
    await wheel.run();
    await pause(context, { credential: 'held' });
    const kubeconfigOf = async (credential, cluster) => (await wheel.mirror(credential, cluster)).kubeconfig;
    const doomed = [await kubeconfigOf('ci', 'hub'), await kubeconfigOf('ci', 'capped'), await accessOf(wheel, 'hub')];
    const away = [await kubeconfigOf('ci', 'edge'), await accessOf(wheel, 'edge')];
    await door.set('refuse');

    const { code, json, stderr } = await wheel.cli(['rotate', '--all', '--revoke-now', '--json']);
    for (const kubeconfig of doomed) expect(await wheel.accepts(kubeconfig)).toBe(false);
    const names = (slots) => slots.map(({ credential, cluster }) => `${credential} in ${cluster}`).sort();
    expect([code, names(json.dead), names(json.notYet), names(json.notOurs)]).toEqual([
      1,
      ['@access in hub', 'ci in capped', 'ci in hub'],
      ['@access in edge', 'ci in edge', 'held in hub'],
      ['@access in capped', 'read in hub'],
    ]);
    expect(json.notYet.map(({ reason }) => reason)).toEqual(
      [/paused/, /returns/, /returns/].map((cause) => expect.stringMatching(cause)),
    );
    expect(stderr).toContain('hub: revoked ci');
    for (const kubeconfig of [
      await kubeconfigOf('ci', 'hub'),
      await kubeconfigOf('held', 'hub'),
      await accessOf(wheel, 'hub'),
    ])
      expect(await wheel.accepts(kubeconfig)).toBe(true);

    await door.set('open');
    await wheel.run({ resync: true });
    for (const kubeconfig of away) await eventually(async () => !(await wheel.accepts(kubeconfig)));
    expect(await wheel.accepts(await kubeconfigOf('ci', 'edge'))).toBe(true);
    expect(await history(wheel.deps, { credential: 'ci', cluster: 'edge' })).toContainEqual(
      expect.objectContaining({
        action: 'revoked',
        actor: context.actor,
        reason: 'asked to rotate and revoke everything',
      }),
    );
    await expect(rotateAll(context, { clusters: 'env=none', revokeNow: true })).rejects.toThrow(/selects no cluster/);
  });
});

describeLab('audit and history', () => {
  test('audit lists long-lived tokens, changes nothing, and prints a configuration that replaces them', async () => {
    const wheel = await deployment({ register: ['capped'] });
    const { namespace } = wheel;
    const { capped, edge } = wheel.clusters;
    await wheel.register('away', await edge.proxy('refuse'));
    const long = `${'a.b-'.repeat(20)}c`;
    for (const name of ['used', long]) {
      await capped.kube.create(SERVICE_ACCOUNT, { metadata: { namespace, name } });
      const metadata = { namespace, name, annotations: { 'kubernetes.io/service-account.name': name } };
      await capped.kube.create(SECRET, { metadata, type: 'kubernetes.io/service-account-token' });
    }
    const filled = (name) => eventually(async () => (await secretTexts(capped.kube, namespace, name)).token ?? false);
    const [legacy] = await Promise.all(['used', long].map(filled));
    expect(await wheel.accepts(legacy, capped)).toBe(true);
    const before = await capped.kube.list(SECRET, { namespace });
    const calls = (await wheel.awsCalls()).length;

    const { code, json, stdout } = await wheel.cli(['audit', '--json']);
    expect([code, json.unread]).toMatchObject([1, [{ cluster: 'away' }]]);
    const ours = json.tokens.filter((token) => token.namespace === namespace);
    expect(ours).toMatchObject([
      { cluster: 'capped', account: long, ageDays: 0 },
      { cluster: 'capped', account: 'used', lastUsed: expect.stringMatching(/^\d{4}-\d\d-\d\d$/) },
    ]);
    expect([ours[0].lastUsed, stdout.includes('eyJ')]).toEqual([undefined, false]);
    expect(await capped.kube.list(SECRET, { namespace })).toEqual(before);
    expect(
      (await wheel.awsCalls()).slice(calls).filter(({ action }) => !/^(Get|List|Describe|Query)/.test(action)),
    ).toEqual([]);

    const file = wheel.file('rotated.yaml', (await wheel.cli(['audit', '--config'])).stdout);
    expect((await wheel.cli(['validate', file])).code).toBe(0);
    const picked = (section) =>
      Object.fromEntries(ours.map(({ replacement }) => [replacement, json.configuration[section][replacement]]));
    expect(Object.values(picked('credentials'))[0]).toMatchObject({ ttl: '7d', renewAt: '24h', overlap: '1h' });
    await wheel.configure({ credentials: picked('credentials'), secrets: picked('secrets') });
    await wheel.run();
    for (const { replacement } of ours) {
      const rotated = await secretTexts(capped.kube, namespace, `${replacement}-rotated`);
      expect(rotated).toMatchObject({ namespace, 'ca.crt': capped.caCert });
      expect(await wheel.accepts(rotated.token, capped)).toBe(true);
    }
  });

  test('history filters by credential, cluster and time, and says who asked and why', async () => {
    const wheel = await deployment({ register: ['hub', 'edge'] });
    await wheel.configure({ credentials: { ci: account(wheel), other: account(wheel) } });
    await wheel.run();
    const between = new Date().toISOString();
    await rotate(wheel.context, { credential: 'ci', reason: 'drill' });
    const events = async (...flags) => (await wheel.cli(['history', '--json', ...flags])).json.events;
    const rotated = { action: 'rotated', actor: wheel.context.actor, reason: 'drill' };
    expect(await events('--credential', 'ci', '--cluster', 'edge', '--since', '1h')).toMatchObject([
      { action: 'minted', actor: wheel.context.actor, reason: 'first value' },
      { ...rotated, jti: claimsOf((await wheel.mirror('ci', 'edge')).token).jti },
    ]);
    expect(await events('--since', between)).toMatchObject([rotated, rotated]);
    expect(await events('--until', between, '--credential', 'ci')).toMatchObject([
      { action: 'configured', reason: 'credentials.ci was added' },
      { action: 'minted' },
      { action: 'minted' },
    ]);
    await rotate(wheel.context, { credential: 'other', cluster: 'hub', reason: '=1+1' });
    const { stdout } = await wheel.cli(['history', '--csv', '--since', between, '--credential', 'other']);
    expect(stdout.trim().split('\r\n')).toEqual([
      'at,action,credential,cluster,former,delivery,generation,jti,actor,reason,expiresAt,grants,goesTo',
      expect.stringMatching(
        /Z,rotated,other,hub,,,\w{16},[\w-]+,arn:\S+,'=1\+1,\S+Z,"serviceAccountToken: .*",mirror: /,
      ),
    ]);
  });
});
