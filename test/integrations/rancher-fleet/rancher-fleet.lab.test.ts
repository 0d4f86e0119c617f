import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { parse } from 'yaml';
import { installCrds } from '../../../lab/crds.ts';
import { startRancherFleet } from '../../../lab/integrations/rancher-fleet/stand-in.ts';
import { rotate } from '../../../shared/features/credentials/orders.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { fleetRegistrationToken } from '../../../shared/integrations/rancher-fleet/registration-token.ts';
import {
  FLEET_CLUSTER,
  REGISTRATION,
  REGISTRATION_TOKEN,
} from '../../../shared/integrations/rancher-fleet/resources.ts';
import { DAY } from '../../../shared/model/duration.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { confine } from '../../support/confine.ts';
import { deployment, describeLab, eventually } from '../../support/lab.ts';
import { byName, secretManifest, secretTexts } from '../../support/objects.ts';

describeLab('Fleet, with a stand-in for its controller', () => {
  const controllers = [];

  beforeAll(async () => {
    await installCrds((await deployment()).clusters.hub.kube, REGISTRATION_TOKEN, REGISTRATION, FLEET_CLUSTER);
  });
  afterAll(() => Promise.all(controllers.map(({ stop }) => stop())));

  async function onHub(register = ['hub']) {
    const wheel = await deployment({ register });
    const { namespace } = wheel;
    const { kube } = wheel.clusters.hub;
    return {
      ...wheel,
      kube,
      start: (config) => controllers[controllers.push(startRancherFleet(kube, namespace, config)) - 1],
      names: async (resource) => (await kube.list(resource, { namespace })).map(({ metadata }) => metadata.name),
      /** As fleet-agent does. */
      join: (token) =>
        kube
          .as(token)
          .create(REGISTRATION, { metadata: { namespace, generateName: 'request-' }, spec: { clientID: 'a' } }),
    };
  }

  test('a token from the mirror can create a ClusterRegistration, and after revocation cannot', async () => {
    const wheel = await onHub();
    const { namespace, kube } = wheel;
    wheel.start({ apiServerURL: 'https://fleet.example.com', apiServerCA: 'line 1\nline 2\n' });
    await wheel.configure({
      credentials: { join: { clusters: '*', fleetRegistrationToken: { namespace }, ttl: '2d' } },
    });
    await confine(wheel, 'hub');
    expect((await wheel.run()).slots).toMatchObject([{ state: 'ready' }]);

    const first = await wheel.mirror('join', 'hub');
    const [object, ...others] = await kube.list(REGISTRATION_TOKEN, { namespace });
    expect(others).toEqual([]);
    expect(Date.parse(first.expiresAt) - Date.parse(object.metadata.creationTimestamp)).toBe(2 * DAY);
    expect(first).toMatchObject({
      ...(await secretTexts(kube, namespace, object.status.secretName)),
      token: parse(first.values).token,
      server: 'https://fleet.example.com',
      caCert: 'line 1\nline 2\n',
      expiresAt: object.status.expires,
    });
    expect(fleetRegistrationToken.identify(first.values)).toMatchObject({ generation: first.generation });
    await wheel.join(first.token);
    await expect(kube.as(first.token).list(SECRET, { namespace })).rejects.toMatchObject({ status: 403 });

    expect((await rotate(wheel.context, { credential: 'join', revokeNow: true })).state).toBe('done');
    // 403 while the API server still remembers the bearer, whose role is gone; then 401.
    expect([401, 403]).toContain(await wheel.join(first.token).catch(({ status }) => status));
    const second = await wheel.mirror('join', 'hub');
    await wheel.join(second.token);
    expect(await wheel.names(REGISTRATION_TOKEN)).toEqual([`tokenwheel-${second.generation}`]);
  });

  test('a cluster without the CRDs says so, and is otherwise served', async () => {
    const wheel = await onHub(['capped']);
    const { namespace } = wheel;
    await wheel.configure({
      credentials: {
        join: { clusters: '*', fleetRegistrationToken: { namespace } },
        ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true } },
      },
      adopt: ['ClusterRegistrationToken', 'ClusterRegistration'].map((kind) => ({ kind, clusters: '*' })),
    });
    const { clusters, slots, findings } = await wheel.run();
    expect(clusters).toMatchObject([{ state: 'ready' }]);
    expect(byName(slots, 'credential')).toMatchObject({
      ci: { state: 'ready' },
      join: { state: 'failing', reason: expect.stringContaining('no ClusterRegistrationToken CRD') },
    });
    const absent = { state: 'paused', reason: expect.stringContaining('is not installed') };
    expect(findings).toMatchObject([absent, absent]);
  });

  test("adopted tokens are mirrored, and expired ones swept, but never Fleet's own or those with no ttl", async () => {
    const wheel = await onHub();
    const { namespace, kube } = wheel;
    const add = (name, spec) => kube.create(REGISTRATION_TOKEN, { metadata: { namespace, name }, spec });
    await Promise.all([add('day', { ttl: '24h' }), add('none', {}), add('zero', { ttl: '0' })]);
    const fleet = wheel.start();
    await eventually(async () => (await kube.list(REGISTRATION_TOKEN, { namespace })).every(({ status }) => status));
    await fleet.stop();
    // With its controller away, Fleet no longer deletes what expires.
    const [, , snoop] = await Promise.all([
      add('brief', { ttl: '1s' }),
      add('import-token-a', { ttl: '1s' }),
      add('snoop', {}),
    ]);
    await kube.create(SECRET, secretManifest(namespace, 'private', { values: 'token: private-value' }));
    await kube.patch(REGISTRATION_TOKEN, snoop.metadata, { status: { secretName: 'private' } }, 'status');

    const entry = { kind: 'ClusterRegistrationToken', clusters: '*', namespaces: [namespace], sweep: true };
    await wheel.configure({ adopt: [entry] });
    await confine(wheel, 'hub');
    await wheel.deps.clock.sleep(1000);
    const { slots, findings } = await wheel.run();
    const slot = (name) => `ClusterRegistrationToken/${namespace}/${name}`;
    expect(byName(findings).brief.state).toBe('removing');
    expect(Object.fromEntries(slots.map(({ credential, state }) => [credential, state]))).toEqual({
      [slot('day')]: 'ready',
      [slot('none')]: 'ready',
      [slot('zero')]: 'ready',
      [slot('snoop')]: 'failing',
    });
    const { server, caCert } = wheel.clusters.hub;
    const day = await wheel.mirror(slot('day'), 'hub');
    expect(day).toMatchObject({ server, caCert, expiresAt: byName(findings).day.expiresAt });
    await wheel.join(day.token);
    expect((await wheel.mirror(slot('zero'), 'hub')).expiresAt).toBeUndefined();

    await wheel.configure({ adopt: [entry], settings: { maxRemovals: 0 } });
    expect((await sweep(wheel.context)).held).toMatchObject([
      { kind: 'adopted', name: expect.stringContaining('/brief') },
    ]);
    expect(await wheel.names(REGISTRATION_TOKEN)).toContain('brief');
    await wheel.configure({ adopt: [entry] });
    await sweep(wheel.context);
    expect(await wheel.names(REGISTRATION_TOKEN)).toEqual(['day', 'import-token-a', 'none', 'snoop', 'zero']);
  });

  test("registrations are shown, and swept but for each cluster's newest granted one", async () => {
    const wheel = await onHub();
    const { namespace, kube } = wheel;
    const add = async (name, clientID, status) => {
      const spec = { clientID, clientRandom: 'random-and-secret', clusterLabels: { env: 'prod' } };
      const { metadata } = await kube.create(REGISTRATION, { metadata: { namespace, name }, spec });
      if (status) await kube.patch(REGISTRATION, metadata, { status }, 'status');
      return Date.parse(metadata.creationTimestamp);
    };
    const nextSecond = (time) => eventually(() => Date.now() >= time + 1000);
    await kube.create(FLEET_CLUSTER, { metadata: { namespace, name: 'edge' }, spec: { clientID: 'e' } });
    const granted = { clusterName: 'edge', granted: true };
    await add('orphaned', 'g', { clusterName: 'gone', granted: true });
    await add('stuck', 's');
    await nextSecond(await add('superseded', 'e', granted));
    await nextSecond(await add('newest', 'e', granted));
    await add('retry', 'e', { clusterName: 'edge' });

    const entry = { kind: 'ClusterRegistration', clusters: '*', namespaces: [namespace], stuckAfter: '1s' };
    await wheel.configure({ adopt: [entry] });
    const { status } = await sweep(wheel.context);
    expect(await wheel.names(REGISTRATION)).toHaveLength(5);
    expect(byName(status.findings)).toMatchObject({
      newest: { state: 'ready', details: { clientID: 'e', clusterLabels: { env: 'prod' }, ...granted } },
      stuck: { state: 'failing', reason: expect.stringContaining('not been granted'), details: { granted: false } },
    });
    expect(JSON.stringify(status)).not.toContain('random-and-secret');

    await wheel.configure({ adopt: [{ ...entry, sweep: true }] });
    await confine(wheel, 'hub');
    await sweep(wheel.context);
    expect(await wheel.names(REGISTRATION)).toEqual(['newest', 'retry', 'stuck']);
  });
});
