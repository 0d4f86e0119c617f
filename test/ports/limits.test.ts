import { expect, test } from '@jest/globals';
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { loadConfig } from '../../shared/config/load.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { FORMAT } from '../../shared/core/store/rows.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { readKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { deployer, inMemory } from '../support/memory.ts';

/** The built command line, with little memory and little time. */
function capped(args: string[], input: string) {
  const options = { input, encoding: 'utf8', timeout: 60_000 } as const;
  return spawnSync(process.execPath, ['--max-old-space-size=256', 'dist/cli/main.js', ...args], options);
}

const laughs = Array.from(
  { length: 12 },
  (_, level) =>
    `l${level}: &l${level} [${Array(9)
      .fill(level ? `*l${level - 1}` : 'x')
      .join(',')}]`,
).join('\n');
const merges = Array.from(
  { length: 30 },
  (_, level) => `m${level}: &m${level} {${level ? `<<: [*m${level - 1}, *m${level - 1}], ` : ''}k${level}: 1}`,
).join('\n');

test.each([
  ['a file over 4 MiB', `version: 1\n# ${'x'.repeat(4 * 2 ** 20)}`, /over 4 MiB/],
  ['nesting of 40 levels', `version: 1\na: ${'['.repeat(40)}${']'.repeat(40)}`, /nested too deeply/],
  ['nesting of 100,000 levels', `version: 1\na: ${'['.repeat(1e5)}${']'.repeat(1e5)}`, /nested too deeply/],
  ['a million tiny values', `version: 1\na: [${'1,'.repeat(1.5e6)}]`, /more than \d+ YAML tokens/],
  ['aliases of aliases', laughs, /alias/],
  ['merges of merges', merges, /alias/],
  ['an alias that holds itself', 'a: &a [*a]', /holds itself/],
  ['aliases of a long text', `a: &a ${'x'.repeat(1e5)}\nb: [${'*a,'.repeat(400)}]`, /written out it is over 32 MiB/],
  ['millions of blank lines', '\n'.repeat(4e6), /more than \d+ YAML tokens/],
])('validate refuses %s', (_name, input, message) => {
  expect(capped(['validate', '-'], input)).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
});

test.each([
  ['over 1 MiB', `# ${'x'.repeat(2 ** 20)}`, /over 1 MiB/],
  ['with aliases of aliases', laughs, /alias/],
  ['with merges of merges', merges, /alias/],
  ['nested 100,000 levels', `${'['.repeat(1e5)}${']'.repeat(1e5)}`, /not valid YAML|nested/],
])('a kubeconfig %s is refused', (_name, input, message) => {
  const outcome = capped(['clusters', 'add', 'a', '--as-is', '--kubeconfig', '-'], input);
  expect(outcome).toMatchObject({ status: 2, stderr: expect.stringMatching(message) });
});

test('validate prints the first errors, and how many more there are, as text and as JSON', () => {
  const entries = Array.from({ length: 30_000 }, (_, index) => `c${index}: {}`);
  const { status, stdout, stderr } = capped(
    ['validate', '-', '--json'],
    `version: 1\ncredentials: {${entries.join()}}`,
  );
  const [lines, { problems }] = [stderr.trim().split('\n'), JSON.parse(stdout)];
  expect([status, lines.length, problems.length]).toEqual([2, 101, 101]);
  expect([lines[100], problems[100].more]).toEqual([expect.stringContaining('And 29900 more errors'), 29_900]);
});

test('warnings, duplicate keys and long messages are cut short too', () => {
  const load = (source) => loadConfig(Buffer.from(source), 'f', kinds);
  const adopt = Array.from({ length: 150 }, (_, index) => ({
    kind: 'GarageAdminToken',
    clusters: [`c${index}`],
    mode: 'read',
    namespaces: null,
  }));
  expect(load(JSON.stringify({ version: 1, adopt })).warnings.slice(100)).toMatchObject([
    { more: 50, message: expect.stringContaining('50 more warnings') },
  ]);
  expect(() => load('a: 1\n'.repeat(151))).toThrow(/And 50 more errors/);
  expect(() => load(JSON.stringify({ version: 1, ['k'.repeat(1e5)]: 1 }))).toThrow(
    /^f:1: k{500}\.{3}k{500}: Unknown key/,
  );
});

test.each([
  [['validate', '-'], /over 4 MiB/],
  [['clusters', 'add', 'a', '--as-is', '--kubeconfig', '-'], /standard input is over 4 MiB/],
  [['trace'], /standard input is over 32 MiB, so none of it was used/],
])('%j stops reading an input that never ends', async (args, message) => {
  const child = spawn(process.execPath, ['--max-old-space-size=256', 'dist/cli/main.js', ...args], { timeout: 60_000 });
  const chunk = Buffer.alloc(2 ** 20, 'x');
  const more = (error) => error ?? child.stdin.write(chunk, more);
  child.stdin.on('error', () => undefined).write(chunk, more);
  const [stderr, [status]] = await Promise.all([text(child.stderr), once(child, 'close')]);
  expect({ status, stderr }).toEqual({ status: 2, stderr: expect.stringMatching(message) });
});

test.each([
  ['many documents', '---\n'.repeat(1e5), /too many YAML documents/],
  [
    'a large map merged many times',
    `a: &a {${'k,'.repeat(2e4)}}\nb: [${'{<<: *a},'.repeat(99)}]`,
    /too many YAML aliases/,
  ],
])('a kubeconfig with %s is refused', (_name, source, message) => {
  expect(() => readKubeconfig(source)).toThrow(message);
});

test('a configuration of 5,000 credentials validates under the cap, and applies although a row holds 400 KB', async () => {
  const { deps, configure } = await inMemory({});
  const tags = () => Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`t${index}`, deps.newId()]));
  const credentials = Object.fromEntries(
    Array.from({ length: 5000 }, (_, index) => [`c${index}`, deployer({ mirror: { tags: tags() } })]),
  );
  expect(capped(['validate', '-'], JSON.stringify({ version: 1, credentials }))).toMatchObject({ status: 0 });
  await configure({ credentials });
  expect((await loadInventory(deps)).config.credentials.size).toBe(5000);
  expect((await deps.table.query('chunks', { prefix: 'configuration' })).length).toBeGreaterThan(1);
});

test('a value too large for Secrets Manager fails its slot and leaves the mirror as it was', async () => {
  const ref = { namespace: 'default', name: 'big' };
  const fleet = await inMemory({ credentials: { big: { clusters: '*', kubernetesSecret: ref } } });
  fleet.clusters.a.objects.create(SECRET, { metadata: ref, data: { a: btoa('small') } });
  await fleet.run();
  fleet.clusters.a.objects.patch(SECRET, ref, { data: { a: btoa('x'.repeat(70_000)) } });
  expect((await fleet.run({ resync: true })).slots).toMatchObject([
    { state: 'failing', reason: expect.stringContaining('Secrets Manager holds 65536') },
  ]);
  expect((await fleet.mirror('big')).a).toBe('small');
});

test('a record from a newer format is refused, and never overwritten', async () => {
  const { deps, context, run, configure } = await inMemory({ credentials: { deployer: deployer() } });
  await run();
  for (const [partition, attempt] of [
    ['state', () => rotate(context, { credential: 'deployer' })],
    ['state', () => run({ resync: true })],
    ['schedule', () => run({ resync: true })],
    ['documents', () => configure({})],
  ] as const) {
    const rows = await deps.table.query(partition);
    const newer = rows.map((row) => ({ ...row, revision: deps.newId(), format: FORMAT + 1 }));
    for (const row of newer) await deps.table.put(row);
    await expect(attempt()).rejects.toThrow(/has format \d+.*Upgrade tokenwheel/);
    expect(await deps.table.query(partition)).toEqual(newer);
    for (const row of rows) await deps.table.put(row);
  }
});
