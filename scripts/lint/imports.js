import { readFileSync } from 'node:fs';
import { dirname, relative, resolve } from 'node:path';
import ts from 'typescript';

// Holds imports to the directions in docs/architecture.md, and forbids circles. Imports of types count too.

const SHARED = ['shared/'];

const BASE = ['shared/lib/', 'shared/model/', 'shared/ports/'];

/** Each may import those before it. */
const LAYERS = [
  ...BASE,
  ...'store members history wanted requests pass slots deliveries cleanup status reconcile'
    .split(' ')
    .map((folder) => `shared/core/${folder}/`),
];

/** The first row whose folder holds a file says what else of ours that file may import. `*` is its own subfolder. */
const DIRECTIONS = [
  ...LAYERS.map((folder, index) => [folder, LAYERS.slice(0, index)]),
  // A new folder of the core has to be given its place among the others.
  ['shared/core/*/', BASE],
  ['shared/integrations/index.ts', ['shared/integrations/*/index.ts']],
  ['shared/integrations/*/', [...BASE, 'shared/integrations/kubernetes/']],
  ['shared/features/', [...BASE, 'shared/core/']],
  ['shared/adapters/', BASE],
  ['shared/config/', BASE],
  ['shared/wire/', SHARED],
  ['cli/', [...SHARED, 'functions/']],
  ['functions/', SHARED],
  ['infra/', SHARED],
  ['library/', SHARED],
];

/** The part of the path that the folder matches, if it does. */
function within(path, folder) {
  return new RegExp(`^${folder.replace('*', '[^/]+')}`).exec(path)?.[0];
}

function whyNot(file, target) {
  const [folder, allowed] = DIRECTIONS.find(([candidate]) => within(file, candidate)) ?? [];
  if (!folder || target === 'package.json') return undefined;
  const own = within(file, folder);
  if (target.startsWith(own)) return undefined;
  // Otherwise deleting an integration's folder and its line would not leave a product that builds.
  if (within(target, 'shared/integrations/*/') && !file.startsWith('shared/integrations/'))
    return 'Only shared/integrations/index.ts names an integration. Use `kinds`.';
  if (allowed.some((other) => within(target, other))) return undefined;
  return `${own} may import: ${allowed.join(', ') || 'nothing else of ours'}.`;
}

function importsIn(path, text) {
  return ts
    .preProcessFile(text)
    .importedFiles.filter(({ fileName }) => /^\..*\.ts$/.test(fileName))
    .map(({ fileName, pos }) => ({ target: resolve(dirname(path), fileName), pos }));
}

const known = new Map();

function targetsOf(path) {
  if (!known.has(path)) known.set(path, importsIn(path, ts.sys.fileExists(path) ? readFileSync(path, 'utf8') : ''));
  return known.get(path).map(({ target }) => target);
}

/** The shortest chain of imports from one file to another. */
function chain(from, to) {
  const ways = new Map([[from, [from]]]);
  for (const [path, way] of ways) {
    if (path === to) return way;
    for (const target of targetsOf(path)) if (!ways.has(target)) ways.set(target, [...way, target]);
  }
  return undefined;
}

/** @type {import('eslint').Rule.RuleModule} */
export const imports = {
  create: (context) => ({
    Program() {
      const { filename, cwd, sourceCode } = context;
      const short = (path) => relative(cwd, path).replaceAll('\\', '/');
      for (const { target, pos } of importsIn(filename, sourceCode.text)) {
        const circle = chain(target, filename)?.map(short).join(' > ');
        const message = whyNot(short(filename), short(target)) ?? (circle && `This import makes a circle: ${circle}.`);
        if (message) context.report({ loc: sourceCode.getLocFromIndex(pos), message });
      }
    },
  }),
};
