import { readdirSync, readFileSync, existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { commandsPage } from '../../scripts/reference/commands.ts';
import { configurationPage } from '../../scripts/reference/configuration.ts';

test("every command's help has an example", async () => {
  const sections = (await commandsPage()).split('\n## ').slice(1);
  expect(sections.length).toBeGreaterThan(15);
  expect(sections.filter((section) => !/Examples?:\n.*tokenwheel/.test(section))).toEqual([]);
});

test('the reference pages are current: `npm run docs` writes them', async () => {
  expect(readFileSync('docs/configuration.md', 'utf8')).toBe(configurationPage());
  expect(readFileSync('docs/commands.md', 'utf8')).toBe(await commandsPage());
});

test("the manual's links lead to pages and headings that exist, and the index lists every page", () => {
  const pages = readdirSync('docs')
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`);
  const linksIn = (page) =>
    [...readFileSync(page, 'utf8').matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)/g)].map(([, target, heading]) => ({
      target: target ? join(dirname(page), target) : page,
      heading,
    }));
  const headingsOf = (page) =>
    [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const isBroken = ({ target, heading }) => !existsSync(target) || (heading && !headingsOf(target).includes(heading));
  const all = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', 'examples/README.md', ...pages];
  expect(all.flatMap(linksIn).filter(isBroken)).toEqual([]);
  const listed = linksIn('docs/README.md').map(({ target }) => target);
  expect(['docs/README.md', ...listed]).toEqual(expect.arrayContaining(pages));
});
