import { describe, expect, test } from '@jest/globals';
import { objectLine } from '../../cli/output/objects.ts';
import { failuresIn } from '../../cli/output/plan.ts';
import { problemLines } from '../../cli/output/problems.ts';
import { removalLines } from '../../cli/output/removals.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { inventoryUnder } from '../../shared/core/members/refresh.ts';
import { PASS_BUDGET } from '../../shared/core/reconcile/drain.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { removalsUnder } from '../../shared/features/plan/removal-preview.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR, timestamp } from '../../shared/model/duration.ts';
import { Refused } from '../../shared/model/errors.ts';
import { ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { recording } from '../support/deliveries.ts';
import { deployer, inMemory } from '../support/memory.ts';

const namespace = 'default';
const documentOf = ({ deps }, config) => checkConfig({ version: 1, ...config }, 'test', deps.kinds).document;
const bound = (name, clusterRole, more = {}) =>
  deployer({
    serviceAccountToken: { namespace, name, create: true, bindings: [{ clusterRole, namespaces: [namespace] }] },
    ...more,
  });

async function running(config, names = ['a']) {
  const fleet = await inMemory(config, { names });
  await fleet.run();
  return fleet;
}

describe('a declaration that picks no cluster', () => {
  test.each([
    ['a near miss fails', ['edge', 'hbu'], 'hbu', /"hbu", which is not in the fleet\. Did you mean "hub"\?$/],
    [
      'a near miss behind a new name fails',
      ['edge', 'warehouse', 'hbu'],
      'hbu',
      /Nor is "hbu"\. Did you mean "hub"\?$/,
    ],
    ['a new name in the place of a real one fails', ['warehouse'], 'warehouse', /in 1 cluster would be removed\.$/],
    [
      'a selector that loses every cluster fails',
      'env=prdo',
      '',
      /selects no cluster.*in 1 cluster would be removed\.$/,
    ],
  ])('%s', async (_case, clusters, cluster, reason) => {
    const fleet = await running({ credentials: { deployer: deployer({ clusters: ['edge'] }) } }, ['edge', 'hub']);
    const planned = await plan(fleet.deps, documentOf(fleet, { credentials: { deployer: deployer({ clusters }) } }));
    expect(failuresIn(planned)).toEqual([
      { cluster, credential: 'deployer', action: 'fail', reason: expect.stringMatching(reason) },
    ]);
  });

  test('a cluster that is still to be added only warns', async () => {
    const fleet = await running({ credentials: { deployer: deployer({ clusters: ['edge', 'warehouse'] }) } }, ['edge']);
    const reason = expect.stringContaining('"warehouse", which is not in the fleet');
    expect(await plan(fleet.deps)).toMatchObject({ steps: [], warnings: [{ reason }] });
    expect(await removalsUnder(fleet.deps, await inventoryUnder(fleet.deps))).toEqual({
      removals: [],
      warnings: [reason],
    });
  });
});

describe('the preview of removals', () => {
  const settings = { removeAfter: '1h' };
  const before = {
    settings,
    credentials: {
      moved: bound('moved', 'edit'),
      dropped: bound('dropped', 'edit'),
      // Its account and binding stay, for `renamed`.
      sharing: bound('shared', 'view'),
      renamed: bound('shared', 'view'),
    },
    secrets: { copy: { from: 'dropped', metadata: { name: 'copy' } } },
  };
  const after = {
    settings,
    credentials: {
      moved: bound('elsewhere', 'edit'),
      renamed: bound('shared', 'view', { mirror: { name: 'new/name' } }),
    },
  };

  test('calls no cluster, and names just what the sweeps then delete', async () => {
    const fleet = await running(before);
    const { deps, calls } = recording(fleet.deps);
    const { removals } = await removalsUnder(deps, await inventoryUnder(deps, documentOf(fleet, after)));
    expect(calls).toEqual([]);
    expect(new Set(removals.map((removal) => removal.after))).toEqual(new Set([timestamp(deps.clock.now() + HOUR)]));
    const planned = await plan(deps, documentOf(fleet, after));

    const present = async () => [
      ...[SECRET, SERVICE_ACCOUNT, ROLE_BINDING].flatMap((resource) =>
        fleet.clusters.a.objects
          .list(resource)
          .filter(({ type }) => type !== 'tokenwheel.dev/anchor')
          .map(({ metadata }) => `delete ${resource.kind} ${namespace}/${metadata.name}`),
      ),
      ...(await deps.secrets.list({})).map(({ name }) => `delete Mirror ${name}`),
    ];
    const was = await present();
    await fleet.configure(after);
    await fleet.run();
    // The former account goes a sweep after its last token.
    for (const wait of ['2d', '1h']) {
      await fleet.after(wait);
      await sweep(fleet.context);
    }
    const left = await present();
    const deleted = was.filter((object) => !left.includes(object)).sort();
    const named = (rows) =>
      rows
        .flatMap(({ objects = [] }) => objects.filter(({ action }) => action === 'delete'))
        .map((object) => objectLine({ ...object, detail: undefined }))
        .sort();
    expect(deleted).toHaveLength(8);
    expect([named(removals), named(planned.steps)]).toEqual([deleted, deleted]);
  });

  test.each([
    ['a mistyped cluster', { clusters: ['edge', 'hbu'] }, {}, 'hub', 'confirmed', /"hbu"/],
    ['a mistyped namespace', {}, { namespace: 'wbe' }, 'edge', 'replaced', /wbe\/copy/],
  ])(
    'gives, as `plan` does, what holds the removals that follow %s',
    async (_case, credential, metadata, cluster, until, reason) => {
      const configOf = (own, place) => ({
        credentials: { deployer: deployer({ clusters: ['edge', 'hub'], ...own }) },
        secrets: { copy: { from: 'deployer', metadata: { name: 'copy', ...place } } },
      });
      const fleet = await running(configOf({}, {}), ['edge', 'hub']);
      const document = documentOf(fleet, configOf(credential, metadata));
      const hold = { until, reason: expect.stringMatching(reason) };
      const { removals } = await removalsUnder(fleet.deps, await inventoryUnder(fleet.deps, document));
      expect(removals).toContainEqual(expect.objectContaining({ name: 'copy', cluster, hold }));
      expect((await plan(fleet.deps, document)).steps).toContainEqual(
        expect.objectContaining({ delivery: 'copy', cluster, hold }),
      );
    },
  );

  test('says what waits for `sweep --confirm`', async () => {
    const fleet = await running(before);
    const { removals } = await removalsUnder(
      fleet.deps,
      await inventoryUnder(fleet.deps, documentOf(fleet, { settings: { maxRemovals: 2 } })),
    );
    expect(removals.map(({ hold }) => hold?.until)).toEqual(Array(5).fill('confirmed'));
    expect(removalLines(removals).at(-1)).toContain('5 removals, 5 only after `tokenwheel sweep --confirm`');
  });
});

test('a removal that the cluster would refuse fails the plan, and one out of reach is named from the records', async () => {
  const fleet = await running({ secrets: { note: { clusters: '*', metadata: { name: 'note' }, data: { k: 'v' } } } }, [
    'a',
    'b',
  ]);
  const { a, b } = fleet.clusters;
  const open = a.kube.bind(a);
  a.kube = (...args) => ({ ...open(...args), delete: () => Promise.reject(new Refused(422, 'it is protected')) });
  b.down = true;
  const objects = [{ action: 'delete', kind: 'Secret', name: 'default/note' }];
  expect((await plan(fleet.deps, documentOf(fleet, { settings: { mayBeOffline: ['b'] } }))).steps).toMatchObject([
    { cluster: 'a', action: 'remove', objects },
    { cluster: 'a', action: 'fail', reason: 'it could not be removed: it is protected' },
    { cluster: 'b', action: 'wait' },
    { cluster: 'b', action: 'remove', objects },
  ]);
});

test('a cluster whose time went on waiting for a slow one is connected to again', async () => {
  const config = {
    credentials: { deployer: deployer() },
    secrets: { copy: { from: 'deployer', metadata: { name: 'copy' } } },
  };
  const fleet = await inMemory(config, { names: ['a', 'slow'] });
  const signals = [];
  let delay = PASS_BUDGET;
  const dial = async (login, signal) => {
    if (login.endpoint.server !== fleet.clusters.slow.server) signals.push(signal);
    else if (delay > 0) {
      await new Promise(setImmediate);
      fleet.deps.clock.advance(delay);
      delay = 0;
    }
    return fleet.deps.dial(login, signal);
  };
  const { steps } = await plan({ ...fleet.deps, dial });
  expect(signals.map(({ aborted }) => aborted)).toEqual([true, false]);
  expect(steps.filter(({ cluster }) => cluster === 'a').map(({ action }) => action)).toEqual([
    'repair',
    'publish',
    'deliver',
  ]);
});

test('problems are grouped by cause, and each fix is given once', () => {
  const lacks = (cluster, what) => ({
    cluster,
    reason: `it may not ${what}. Run \`tokenwheel clusters add ${cluster}\` again.`,
  });
  expect(
    problemLines([
      { cluster: 'hub', reason: 'its access ends soon', warning: true },
      lacks('add', 'get secrets'),
      lacks('edge', 'get secrets'),
      lacks('edge', 'list pods'),
      { cluster: 'hub', reason: 'the cluster rejects it. Run `tokenwheel rbac hub`.' },
    ]),
  ).toEqual([
    'error: add, edge: it may not get secrets',
    'error: edge: it may not list pods',
    '    Run `tokenwheel clusters add CLUSTER` again.',
    '',
    'error: hub: the cluster rejects it',
    '    Run `tokenwheel rbac hub`.',
    '',
    'warning: hub: its access ends soon',
  ]);
});
