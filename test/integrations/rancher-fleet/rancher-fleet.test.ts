import { describe, expect, test } from '@jest/globals';
import { MemoryRancherFleet } from '../../../lab/integrations/rancher-fleet/memory.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import {
  FLEET_CLUSTER,
  REGISTRATION,
  REGISTRATION_TOKEN,
  VALUES_TYPE,
} from '../../../shared/integrations/rancher-fleet/resources.ts';
import { HOUR, timestamp } from '../../../shared/model/duration.ts';
import { SECRET } from '../../../shared/model/kube.ts';
import { inMemory } from '../../support/memory.ts';
import { byName, secretManifest } from '../../support/objects.ts';

const namespace = 'default';

async function withFleet(config) {
  const fleet = await inMemory(config);
  const { objects } = fleet.clusters.a;
  const names = (resource) => objects.list(resource).map(({ metadata }) => metadata.name);
  return { ...fleet, objects, names, controller: new MemoryRancherFleet(fleet.clusters.a, fleet.deps.clock) };
}

describe('the source', () => {
  const join = { clusters: '*', fleetRegistrationToken: { namespace }, ttl: '12h', overlap: '1h' };

  test('renews by the expiry that Fleet states, and revokes by deleting', async () => {
    const fleet = await withFleet({ credentials: { join } });
    await fleet.run();
    const first = await fleet.mirror('join');
    expect(first.expiresAt).toBe(fleet.objects.list(REGISTRATION_TOKEN)[0].status.expires);
    await fleet.after('8h');
    const second = await fleet.mirror('join');
    const accepted = () => [first, second].map(({ token }) => fleet.controller.accepts(token));
    expect(accepted()).toEqual([true, true]);
    await fleet.after('1h');
    expect(accepted()).toEqual([false, true]);
  });

  test('waits for a slow controller with one token, and gives up on one that never comes', async () => {
    const fleet = await withFleet({ credentials: { join } });
    fleet.controller.stalled = true;
    expect((await fleet.run()).slots).toMatchObject([{ state: 'pending', reason: expect.stringContaining("Fleet's") }]);
    expect(fleet.names(REGISTRATION_TOKEN)).toHaveLength(1);
    expect((await fleet.after('5m')).slots).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('gave up') },
    ]);
    fleet.controller.stalled = false;
    for (const wait of ['1m', '1m', '10m']) await fleet.after(wait);
    expect(fleet.names(REGISTRATION_TOKEN)).toEqual([`tokenwheel-${(await fleet.mirror('join')).generation}`]);
  });

  test.each(['1h', '0'])('replaces a token whose ttl was edited to %s', async (ttl) => {
    const fleet = await withFleet({ credentials: { join } });
    await fleet.run();
    const first = await fleet.mirror('join');
    fleet.objects.patch(REGISTRATION_TOKEN, { namespace, name: `tokenwheel-${first.generation}` }, { spec: { ttl } });
    await fleet.after('10m');
    await fleet.after('1h');
    const second = await fleet.mirror('join');
    expect([first, second].map(({ token }) => fleet.controller.accepts(token))).toEqual([false, true]);
  });

  test('its tokens are not adopted as well', async () => {
    const adopt = [{ kind: 'ClusterRegistrationToken', clusters: '*' }];
    const fleet = await withFleet({ credentials: { join }, adopt });
    await fleet.run();
    expect(await fleet.after('10m')).toMatchObject({ slots: [{ credential: 'join' }], findings: [] });
  });
});

describe('adopted tokens', () => {
  const adopt = [{ kind: 'ClusterRegistrationToken', clusters: '*', sweep: true }];

  test('an extended ttl counts at once, for the sweep and for the mirror', async () => {
    const fleet = await withFleet({ adopt });
    const created = fleet.deps.clock.now();
    const { metadata } = fleet.objects.create(REGISTRATION_TOKEN, {
      metadata: { namespace, name: 'a' },
      spec: { ttl: '1h' },
    });
    await fleet.run();
    fleet.controller.stalled = true;
    fleet.objects.patch(REGISTRATION_TOKEN, metadata, { spec: { ttl: '3h' } });
    fleet.deps.clock.advance(2 * HOUR);
    expect((await sweep(fleet.context)).status.slots).toMatchObject([{ state: 'ready' }]);
    expect((await fleet.mirror('ClusterRegistrationToken/default/a')).expiresAt).toBe(timestamp(created + 3 * HOUR));
    fleet.deps.clock.advance(HOUR);
    await sweep(fleet.context);
    expect(fleet.names(REGISTRATION_TOKEN)).toEqual([]);
  });

  test('values that are not YAML fail alone, and are not quoted', async () => {
    const fleet = await withFleet({ adopt });
    const status = { secretName: 'bad' };
    fleet.objects.create(REGISTRATION_TOKEN, { metadata: { namespace, name: 'bad' }, status });
    fleet.objects.create(
      SECRET,
      secretManifest(namespace, 'bad', { values: 'token: "hidden-value' }, { type: VALUES_TYPE }),
    );
    fleet.objects.create(REGISTRATION_TOKEN, { metadata: { namespace, name: 'good' } });
    const { slots } = await fleet.run();
    expect(slots).toMatchObject([
      { state: 'failing', reason: expect.stringContaining('malformed') },
      { state: 'ready' },
    ]);
    expect(JSON.stringify(slots)).not.toContain('hidden-value');
  });
});

describe('adopted registrations', () => {
  const adopt = [{ kind: 'ClusterRegistration', clusters: '*', sweep: true }];
  const granted = { clusterName: 'edge', granted: true };

  async function registering() {
    const fleet = await withFleet({ adopt });
    fleet.objects.create(FLEET_CLUSTER, { metadata: { namespace, name: 'edge' } });
    const add = (name, status, { spec = { clientID: 'e' }, ...metadata } = {}) =>
      fleet.objects.create(REGISTRATION, { metadata: { namespace, name, ...metadata }, spec, status });
    return { ...fleet, add };
  }

  test('the sweep keeps ties, and does not count a grant that is being deleted or is in another workspace', async () => {
    const fleet = await registering();
    fleet.add('never-served', undefined);
    fleet.deps.clock.advance(HOUR);
    fleet.add('tie-1', granted);
    fleet.add('tie-2', granted);
    fleet.deps.clock.advance(HOUR);
    fleet.objects.delete(REGISTRATION, fleet.add('leaving', granted, { finalizers: ['example.com/hold'] }).metadata);
    fleet.objects.create(FLEET_CLUSTER, { metadata: { namespace: 'kube-system', name: 'edge' } });
    fleet.add('elsewhere', granted, { namespace: 'kube-system' });
    await sweep(fleet.context);
    expect(fleet.names(REGISTRATION)).toEqual(['leaving', 'tie-1', 'tie-2', 'elsewhere']);
  });

  test('one is pending and then stuck, unless Fleet is not meant to serve it', async () => {
    const fleet = await registering();
    fleet.add('new', undefined);
    fleet.add('ignored', undefined, { labels: { 'fleet.cattle.io/cluster-management': 'other' } });
    expect(byName((await fleet.run()).findings)).toMatchObject({
      new: { state: 'pending' },
      ignored: { state: 'paused' },
    });
    const { findings } = await fleet.after('10m');
    expect(byName(findings)).toMatchObject({ new: { state: 'failing' }, ignored: { state: 'paused' } });
  });

  test('what an agent writes is bounded and printable', async () => {
    const fleet = await registering();
    const clusterLabels = Object.fromEntries(Array.from({ length: 5000 }, (_, index) => [`key-${index}`, '\u001b[2J']));
    fleet.add('huge', granted, { spec: { clientID: 'x'.repeat(500_000), clusterLabels } });
    const [{ state, details }] = (await fleet.run()).findings;
    expect(state).toBe('ready');
    expect(JSON.stringify(details).length).toBeLessThan(1500);
    expect(details.clusterLabels['key-0']).toBe(' [2J');
    expect(details.labelsLeftOut + Object.keys(details.clusterLabels).length).toBe(5000);
  });
});
