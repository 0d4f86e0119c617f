import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import pMap from 'p-map';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { MAX_ROW_BYTES } from '../../shared/ports/services/table.ts';
import { resync } from '../support/deliveries.ts';
import { inMemory } from '../support/memory.ts';
import { median, secondsTaken, type Bench } from './bench.ts';
import { AT_ONCE, postToHub, ratePerSecond } from './minting.ts';

const LOGIN = JSON.stringify({ username: 'user', password: 'p'.repeat(40), registry: 'registry.example' });
const PEAK = `process.on('exit', () => require('fs').writeFileSync('peak', String(process.resourceUsage().maxRSS)))`;

/** Publishes a login, and then declares these entries for it. */
async function declare(wheel, names, namespaces) {
  const source = `login-${randomUUID()}`;
  await wheel.deps.secrets.create({ name: source, text: LOGIN, versionId: randomUUID(), tags: {} });
  const credentials = { login: { secretsManager: { name: source } } };
  await wheel.configure({ credentials });
  await wheel.run();
  const entry = (name) => [
    name,
    { from: 'login', clusters: '*', namespaces, metadata: { name }, format: 'dockerConfig' },
  ];
  await wheel.configure({ credentials, secrets: Object.fromEntries(names.map(entry)) });
}

/** The built `run`, from a published value to a Secret in each namespace. */
async function fanOut(lab, selector, expected) {
  const wheel = await openDeployment(lab, { register: ['hub'] });
  await declare(wheel, [wheel.name], selector);
  const env = { NODE_OPTIONS: `--require ${wheel.file('peak.cjs', PEAK)}` };
  let outcome;
  const seconds = await secondsTaken(async () => (outcome = await wheel.cli(['run', '--json'], { env })));
  if (outcome.json?.deliveries[0].namespaces.ready !== expected)
    throw new Error(`not all are ready: ${outcome.stdout}${outcome.stderr}`);
  return { wheel, seconds, megabytes: Number(readFileSync(join(wheel.folder, 'peak'), 'utf8')) / 1024 };
}

async function idleCalls(wheel) {
  const { stderr } = await wheel.cli(['run', '--resync', '--verbose']);
  const calls = stderr.split('\n').filter((line) => / \S*\/apis?\//.test(line));
  if (calls.length === 0) throw new Error(`--verbose showed no call to the cluster: ${stderr}`);
  return { all: calls.length, writes: calls.filter((line) => !/\bGET\b/.test(line)).length };
}

async function tableUse(entries, count) {
  const wheel = await inMemory({});
  for (let index = 0; index < count; index++)
    wheel.clusters.a.objects.create(NAMESPACE, { metadata: { name: `team-namespace-${index}` } });
  await declare(
    wheel,
    Array.from({ length: entries }, (_, index) => `pull-${index}`),
    ['team-*'],
  );
  await wheel.run();
  const { deliveries } = await resync(wheel.deps, 'a');
  const sizes = (await wheel.deps.table.query('state')).map(({ body }) => body.length);
  return { ready: deliveries.reduce((sum, { namespaces }) => sum + namespaces.ready, 0), sizes };
}

const bench: Bench = async ({ quick, lab }) => {
  const [count, rounds, entries] = quick ? [100, 1, 2] : [2000, 3, 20];
  const admin = await openDeployment(await lab(), { table: false });
  const label = admin.name;
  const namespaceOf = (index) => `${label}-${index}`;
  await pMap(
    Array(count).keys(),
    (index) =>
      admin.clusters.hub.kube.create(NAMESPACE, {
        metadata: { name: namespaceOf(index), labels: { [label]: String(index % 10) } },
      }),
    { concurrency: AT_ONCE },
  );
  const raw = (secret) =>
    ratePerSecond(count, (index) => postToHub(admin, `/api/v1/namespaces/${namespaceOf(index)}/secrets`, secret));
  const pull = { type: 'kubernetes.io/dockerconfigjson', data: { '.dockerconfigjson': btoa('{}') } };
  // Meanwhile the controllers give each namespace its account.
  await raw({ ...pull, metadata: { name: 'warm-up' } });
  const tenth = await fanOut(await lab(), `${label}=0`, count / 10);
  const { type, data, metadata } = await admin.clusters.hub.kube.get(SECRET, {
    namespace: namespaceOf(0),
    name: tenth.wheel.name,
  });
  const { labels, annotations } = metadata;
  const measured = [];
  for (let round = 0; round < rounds; round++) {
    const bare = await raw({ type, data, metadata: { name: `bare-${round}` } });
    const floor = await raw({ type, data, metadata: { name: `raw-${round}`, labels, annotations } });
    measured.push({ bare, floor, ...(await fanOut(await lab(), label, count)) });
  }
  const idle = await idleCalls(measured.at(-1).wheel);
  const { ready, sizes } = await tableUse(entries, count);
  const of = (figure) => median(measured.map(figure));
  return {
    method: `One pull secret for ${count} namespaces of one kube-apiserver, by the built \`run\`, start-up included. Floor: raw keep-alive creates of that same Secret, ${AT_ONCE} at a time. Medians of ${rounds} alternating rounds. The table's figures are for ${entries} such entries in the in-memory world.`,
    figures: [
      { label: 'raw creates', value: of(({ floor }) => floor), unit: 'per second' },
      { label: 'without its labels and annotations', value: of(({ bare }) => bare), unit: 'per second' },
      { label: 'tokenwheel', value: of(({ seconds }) => count / seconds), unit: 'per second' },
      {
        label: 'share',
        value: of(({ floor, seconds }) => count / seconds / floor),
        unit: 'of the floor',
      },
      {
        label: 'peak memory',
        value: Math.max(...measured.map(({ megabytes }) => megabytes)),
        unit: 'MB',
        target: { atMost: 256 },
      },
      {
        label: 'beside a tenth of the namespaces',
        value: of(({ seconds }) => seconds) / tenth.seconds,
        unit: 'times',
        target: { atMost: 12 },
      },
      { label: 'idle resync', value: idle.all, unit: 'calls', target: { atMost: 10 } },
      { label: 'idle resync', value: idle.writes, unit: 'writes', target: { atMost: 0 } },
      { label: `ready, of ${entries} entries`, value: ready, unit: 'Secrets', target: { atLeast: entries * count } },
      { label: 'largest row', value: Math.max(...sizes), unit: 'bytes', target: { atMost: MAX_ROW_BYTES } },
      { label: 'all rows', value: sizes.reduce((sum, size) => sum + size) / 2 ** 20, unit: 'MiB' },
    ],
  };
};

export default bench;
