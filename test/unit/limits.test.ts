import { spawnSync } from 'node:child_process';
import { expect, test } from '@jest/globals';
import { rotate } from '../../shared/commands/slots.ts';
import { loadFleet } from '../../shared/engine/fleet.ts';
import { SECRET } from '../../shared/model/kube.ts';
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

test('a configuration of 5,000 credentials validates under the cap, and applies although a row holds 400 KB', async () => {
  const { world, configure } = await inMemory({});
  const tags = () => Object.fromEntries(Array.from({ length: 8 }, (_, index) => [`t${index}`, world.newId()]));
  const credentials = Object.fromEntries(
    Array.from({ length: 5000 }, (_, index) => [`c${index}`, deployer({ mirror: { tags: tags() } })]),
  );
  expect(capped(['validate', '-'], JSON.stringify({ version: 1, credentials }))).toMatchObject({ status: 0 });
  await configure({ credentials });
  expect((await loadFleet(world)).config.credentials.size).toBe(5000);
  expect((await world.table.query('chunks', { prefix: 'configuration' })).length).toBeGreaterThan(1);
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
  const { world, context, run, configure } = await inMemory({ credentials: { deployer: deployer() } });
  await run();
  for (const [partition, attempt] of [
    ['state', () => rotate(context, { credential: 'deployer' })],
    ['state', () => run({ resync: true })],
    ['schedule', () => run({ resync: true })],
    ['documents', () => configure({})],
  ] as const) {
    const rows = await world.table.query(partition);
    for (const row of rows) await world.table.put({ ...row, format: 2 });
    await expect(attempt()).rejects.toThrow(/has format 2.*Upgrade tokenwheel/);
    expect(await world.table.query(partition)).toEqual(rows.map((row) => ({ ...row, format: 2 })));
    for (const row of rows) await world.table.put(row);
  }
});
