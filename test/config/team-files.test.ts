import { spawnSync } from 'node:child_process';
import { truncateSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { tree } from '../teams/files.ts';

const team = (name) => ({ files: [`${name}/*.yaml`], clusters: '*', namespaces: ['default'] });
const main = { version: 1, teams: { db: team('db'), web: team('web') } };
const secret = (name, text) => ({ clusters: '*', metadata: { name }, data: { a: text } });
const fileOf = (name, kibibytes) => ({ secrets: { [name]: secret(name, 'x'.repeat(kibibytes * 1024)) } });
const many = (count, make) => Object.fromEntries(Array.from({ length: count }, (_, index) => make(index)));

function validate(folder) {
  const args = ['--max-old-space-size=256', 'dist/cli/main.js', 'validate', join(folder, 'main.yaml')];
  return spawnSync(process.execPath, args, { encoding: 'utf8' });
}

test("the teams' files share one limit, and the team that takes most of it is the one at fault", () => {
  const files = { 'main.yaml': main, 'db/a.yaml': fileOf('db-a', 200), 'db/b.yaml': fileOf('db-b', 250) };
  expect(Object.keys(tree({ ...files, 'web/a.yaml': fileOf('web-a', 60) }).load().document.secrets)).toHaveLength(3);

  const { load } = tree({ ...files, 'web/a.yaml': fileOf('web-a', 70) });
  expect(load).toThrow(/db\/b\.yaml:1: The teams' files .* over 512 KiB.* the team db has most/);
  expect(Object.keys(load({ team: 'web' }).document.secrets)).toEqual(['web-a']);
});

test('what aliases stand for counts', () => {
  const text = `secrets: {web-a: {clusters: '*', metadata: {name: a}, data: {a: &a ${'x'.repeat(2 ** 18)}, b: *a}}}`;
  expect(tree({ 'main.yaml': main, 'web/a.yaml': text }).load).toThrow(/over 512 KiB/);
});

test.each([
  ['comments', `${'#\n'.repeat(400_000)}secrets: {}`, /more than 600000 YAML tokens/],
  ['one long comment', `# ${'x'.repeat(3 * 2 ** 20)}\nsecrets: {}`, /over 4 MiB/],
])('many files of %s are refused, with 256 MB of heap', (_what, text, limit) => {
  const { folder } = tree({ 'main.yaml': main, ...many(30, (index) => [`web/${index}.yaml`, text]) });
  expect(validate(folder)).toMatchObject({ status: 2, stderr: expect.stringMatching(limit) });
});

test.each([
  ["a team's", main],
  ['an included', { version: 1, include: ['web/*.yaml'] }],
])('%s file of 8 GiB is not read past its limit', (_whose, root) => {
  const { folder, load } = tree({ 'main.yaml': root, 'web/a.yaml': '' });
  truncateSync(join(folder, 'web/a.yaml'), 2 ** 33);
  expect(load).toThrow(/a\.yaml:1: .*over 4 MiB/);
});
