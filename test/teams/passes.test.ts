import { expect, test } from '@jest/globals';
import { planMarkdown } from '../../cli/output/plan-markdown.ts';
import { planOfTeam } from '../../cli/output/plan-team.ts';
import { inventoryUnder } from '../../shared/core/members/refresh.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { removalsUnder } from '../../shared/features/plan/removal-preview.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { ROLE_BINDING, SECRET, SERVICE_ACCOUNT } from '../../shared/model/kube.ts';
import { byName } from '../support/objects.ts';
import { tree } from './files.ts';
import { PLATFORM, scene } from './scene.ts';

const APP = { namespace: 'web', name: 'app' };
const bindings = [{ clusterRole: 'view', namespaces: ['web'] }];
const FILE = {
  credentials: { 'web-app': { clusters: '*', serviceAccountToken: { ...APP, create: true, bindings }, ttl: '1h' } },
  secrets: { 'web-app': { from: 'web-app', metadata: APP } },
};
const slotsIn = ({ slots }) => slots.filter(({ credential }) => credential.startsWith('web-'));

async function swept(fleet) {
  await fleet.after('61m');
  await sweep(fleet.context, { confirm: true });
}

test("a team's entries work in its clusters alone, and all that they made goes with them", async () => {
  const fleet = await scene();
  const { objects } = fleet.clusters.prod;
  const made = () => [
    objects.get(SECRET, APP),
    objects.get(SERVICE_ACCOUNT, APP),
    objects.list(ROLE_BINDING).find(({ subjects }) => subjects[0].name === 'app'),
  ];
  expect(slotsIn(await fleet.teamWrites(FILE))).toMatchObject([{ cluster: 'prod', state: 'ready' }]);
  expect(made().map(({ metadata }) => metadata.annotations['tokenwheel.dev/team'])).toEqual(['web', 'web', 'web']);
  await fleet.teamWrites({});
  await swept(fleet);
  expect(made()).toEqual([undefined, undefined, undefined]);
});

test('nothing more is minted once someone else has made the account anew', async () => {
  const fleet = await scene();
  const { objects, tokens } = fleet.clusters.prod;
  await fleet.teamWrites(FILE);
  objects.delete(SERVICE_ACCOUNT, APP);
  const { uid } = objects.create(SERVICE_ACCOUNT, { metadata: APP }).metadata;
  expect(slotsIn(await fleet.after('50m'))).toMatchObject([{ reason: expect.stringContaining('teams.web.accounts') }]);
  expect([...tokens.values()].filter(({ account }) => account.uid === uid)).toEqual([]);
});

test("an administrator's entry takes a team's place, and the Secret outlasts the team's entry", async () => {
  const fleet = await scene();
  await fleet.teamWrites(FILE);
  const platform = {
    ...PLATFORM,
    secrets: { ...PLATFORM.secrets, app: { from: 'root', clusters: '*', metadata: APP } },
  };
  const { deliveries } = await fleet.teamWrites(FILE, platform);
  expect(deliveries.filter(({ state }) => state === 'failing')).toMatchObject([{ name: 'web-app' }]);
  const taken = fleet.clusters.prod.objects.get(SECRET, APP);
  expect([Object.keys(taken.data), taken.metadata.annotations['tokenwheel.dev/team']]).toEqual([['value'], undefined]);
  await fleet.teamWrites({}, platform);
  await swept(fleet);
  expect(fleet.clusters.prod.objects.get(SECRET, APP)).toEqual(taken);
});

test('a Secret that another entry wrote passes to a team only by an annotation, also after a lost table', async () => {
  const fleet = await scene();
  const ref = { namespace: 'web', name: 'old' };
  const { objects } = fleet.clusters.prod;
  const before = objects.get(SECRET, ref);
  const file = { secrets: { 'web-old': { from: 'shared', clusters: '*', metadata: ref } } };
  await fleet.loseTable();
  expect(byName((await fleet.teamWrites(file)).deliveries)['web-old']).toMatchObject({
    state: 'failing',
    reason: expect.stringContaining('secret old tokenwheel.dev/team=web'),
  });
  expect(objects.get(SECRET, ref)).toEqual(before);
  objects.patch(SECRET, ref, { metadata: { annotations: { 'tokenwheel.dev/team': 'web' } } });
  await fleet.run({ resync: true });
  await swept(fleet);
  expect(objects.get(SECRET, ref)).toMatchObject({
    metadata: { uid: before.metadata.uid },
    data: { value: btoa('fine') },
  });
});

test("a team's entry that names an account in vain does not keep it, or its bindings, from being removed", async () => {
  const fleet = await scene();
  const old = { namespace: 'web', name: 'old' };
  const serviceAccountToken = { ...old, create: true, bindings: [{ clusterRole: 'edit', namespaces: ['web'] }] };
  await fleet.teamWrites({ credentials: { 'web-old': { clusters: '*', serviceAccountToken } } });
  const { objects } = fleet.clusters.prod;
  const { uid } = objects.get(SERVICE_ACCOUNT, old).metadata;
  const { metadata } = objects.list(ROLE_BINDING).find(({ subjects }) => subjects[0].name === 'old');
  await swept(fleet);
  const left = [...objects.list(SERVICE_ACCOUNT), ...objects.list(ROLE_BINDING)];
  expect(left.filter((object) => [uid, metadata.uid].includes(object.metadata.uid))).toEqual([]);
});

test("a secretPrefix does not open the deployment's own secrets", async () => {
  const fleet = await scene();
  const teams = { ...PLATFORM.teams, web: { ...PLATFORM.teams.web, secretPrefix: 'tokenwheel/' } };
  const credentials = {
    'web-a': { secretsManager: { name: 'tokenwheel/clusters/prod' } },
    'web-b': { ...FILE.credentials['web-app'], mirror: { name: 'tokenwheel/credentials/future/prod' } },
  };
  expect(byName(slotsIn(await fleet.teamWrites({ credentials }, { ...PLATFORM, teams })), 'credential')).toMatchObject({
    'web-a': { state: 'failing', reason: expect.stringContaining('may not read it') },
    'web-b': { state: 'failing', reason: expect.stringContaining('closed to teams') },
  });
});

test("a team's plan has its own steps, and the trouble of its own clusters", async () => {
  const { deps, clusters } = await scene();
  const { document } = tree({ 'main.yaml': PLATFORM, 'web.yaml': FILE }).load();
  const stepsOf = async () => {
    const { steps } = planOfTeam(await plan(deps, document), 'web', await inventoryUnder(deps, document));
    return steps.map(({ cluster, action }) => `${cluster} ${action}`);
  };
  clusters.dev.down = true;
  expect(await stepsOf()).toEqual(['prod repair', 'prod publish', 'prod deliver']);
  clusters.prod.down = true;
  expect(await stepsOf()).toEqual(['prod fail']);
});

test("a plan names the team's limit when that is why nothing is selected", async () => {
  const { deps } = await scene();
  const file = {
    credentials: { 'web-app': { ...FILE.credentials['web-app'], clusters: 'env=dev' } },
    secrets: { 'web-all': { from: 'shared', clusters: '*', namespaces: ['def*'], metadata: { name: 'all' } } },
  };
  const { warnings } = await plan(deps, tree({ 'main.yaml': PLATFORM, 'web.yaml': file }).load().document);
  expect(warnings.map(({ reason }) => reason.split('. Check')[0])).toEqual([
    'credentials.web-app selects no cluster within teams.web.clusters (env=prod)',
    'secrets.web-all selects no namespace within teams.web.namespaces (web, web-*)',
  ]);
});

test("plan and apply warn when a team's file is given for the main one", async () => {
  const { deps } = await scene();
  const { document } = tree({ 'main.yaml': { version: 1, ...FILE } }).load();
  const warning = expect.stringContaining('teams.web is not in this configuration');
  expect((await plan(deps, document)).warnings).toContainEqual({ reason: warning });
  expect((await removalsUnder(deps, await inventoryUnder(deps, document))).warnings).toEqual([warning]);
});

test('a long plan fits a comment, with its failures first and no markup from a cluster', () => {
  const step = { cluster: 'prod', credential: 'web_a', action: 'publish', reason: 'it is missing' };
  const failure = { ...step, action: 'fail', reason: 'a | b\n<img> [x](y) @all' };
  const steps = [...Array(5000).fill(step), failure];
  const lines = planMarkdown({ steps, totals: { clusters: 1 } }, { team: 'web', warnings: [], footer: [] });
  expect(lines[6]).toBe('| **fail** | prod | web\\_a |  | a \\| b \\<img\\> \\[x\\](y) @&#8203;all |  |');
  expect(lines.join('\n').length).toBeLessThan(65_536);
  expect(lines.at(-1)).toContain(`And ${5001 - lines.filter((line) => line.includes('| prod |')).length} more steps`);
});
