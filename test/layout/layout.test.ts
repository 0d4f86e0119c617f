import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { outputOf, scratchFolder } from '../../lab/servers/process.ts';
import * as integrations from '../../shared/integrations/index.ts';

const SOURCE_FOLDERS = ['shared', 'functions', 'cli', 'infra', 'library', 'lab', 'scripts'];
const MOST_FILES = 25;

function sourcesIn(...folders) {
  return folders
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((path) => join(folder, path)))
    .filter((path) => /\.(ts|js|mjs|py)$/.test(path));
}

/** `argoCd`, `ARGO_CD` and `Argo CD` all give ` argo cd `. */
function words(text) {
  const parted = text.replace(/([a-z\d])([A-Z])|([A-Z])([A-Z][a-z])/g, '$1$3 $2$4');
  return ` ${parted.replace(/[^a-z\d]+/gi, ' ').trim()} `.toLowerCase();
}

describe('the core and the ports', () => {
  const folders = readdirSync('shared/integrations').filter((name) => name !== 'index.ts');
  const keys = Object.values(integrations).flatMap(({ sources = [], deliveries = [], finders = [], connectors = [] }) =>
    [...sources, ...deliveries, ...finders, ...connectors].flatMap(({ kind, section, key }) => [kind ?? section, key]),
  );
  // The core has ports of its own to Kubernetes and to Secrets Manager.
  const ports = ['kubernetes', 'secrets-manager', 'secretsManager'];
  // These keys are also plain words, or Kubernetes' own. Only their use as a string would tie the core to a kind.
  const plain = ['secret', 'secrets', 'hub', 'fleet', 'certificates', 'aws-identity', 'awsIdentity'];
  const names = [...new Set([...folders, ...keys, 'rancher', 'argo'])].filter((name) => name && !ports.includes(name));
  const naming = (line) =>
    names.filter((name) =>
      plain.includes(name)
        ? line.replace(/plural: '\w+'/, '').includes(`'${name}'`)
        : words(line.replace('automountServiceAccountToken', '')).includes(words(name)),
    );

  test('name no integration, and no kind of one', () => {
    const found = sourcesIn('shared/core', 'shared/ports', 'shared/model', 'shared/lib').flatMap((path) =>
      readFileSync(path, 'utf8')
        .split('\n')
        .flatMap((line, index) => naming(line).map((name) => `${path}:${index + 1} ${name}`)),
    );
    expect(found).toEqual([]);
  });

  test.each([
    ['// such as a Garage', 'garage'],
    ['const EKS_PREFIX = 1;', 'eks'],
    ['/** From Cluster API. */', 'cluster-api'],
    ['isConfigConnector(object)', 'config-connector'],
    ["kind === 'serviceAccountToken'", 'serviceAccountToken'],
  ])('would be caught at: %s', (line, name) => {
    expect(naming(line)).toContain(name);
  });
});

test(`no source folder has more than ${MOST_FILES} source files`, () => {
  const counts = new Map();
  for (const folder of sourcesIn(...SOURCE_FOLDERS).map(dirname)) counts.set(folder, (counts.get(folder) ?? 0) + 1);
  expect([...counts].filter(([, count]) => count > MOST_FILES)).toEqual([]);
});

describe('the lint rule for imports', () => {
  const circle = (...files) =>
    `This import makes a circle: ${files.map((name) => `shared/core/slots/${name}`).join(' > ')}.`;
  const CASES = [
    ['lets the core import a port', 'shared/core/slots/good.ts', '../../ports/port.ts', []],
    [
      'reports a port that imports the core',
      'shared/ports/bad.ts',
      '../core/slots/good.ts',
      ['shared/ports/ may import: shared/lib/, shared/model/.'],
    ],
    [
      'reports an integration that imports the core',
      'shared/integrations/one/index.ts',
      '../../core/slots/good.ts',
      [
        'shared/integrations/one/ may import: shared/lib/, shared/model/, shared/ports/, shared/integrations/kubernetes/.',
      ],
    ],
    [
      'reports a command that imports an integration',
      'cli/bad.ts',
      '../shared/integrations/one/index.ts',
      ['Only shared/integrations/index.ts names an integration. Use `kinds`.'],
    ],
    ['lets a folder of the core import one below it', 'shared/core/status/good.ts', '../slots/good.ts', []],
    [
      'reports one that imports a folder above it',
      'shared/core/store/bad.ts',
      '../slots/good.ts',
      ['shared/core/store/ may import: shared/lib/, shared/model/, shared/ports/.'],
    ],
    [
      'reports a helper that knows of tokenwheel',
      'shared/lib/bad.ts',
      '../model/names.ts',
      ['shared/lib/ may import: nothing else of ours.'],
    ],
    ['reports a circle', 'shared/core/slots/a.ts', './b.ts', [circle('b.ts', 'c.ts', 'a.ts')]],
    ['reports it at the next file', 'shared/core/slots/b.ts', './c.ts', [circle('c.ts', 'a.ts', 'b.ts')]],
    ['reports it at the last file', 'shared/core/slots/c.ts', './a.ts', [circle('a.ts', 'b.ts', 'c.ts')]],
  ];

  // In a process of its own, since ESLint and TypeScript load several times slower in jest's sandbox.
  const LINT = `
    const [eslint, rule] = process.argv.slice(1);
    const [{ ESLint }, { imports }] = await Promise.all([import(eslint), import(rule)]);
    const overrideConfig = { files: ['**/*.ts'], plugins: { layout: { rules: { imports } } }, rules: { 'layout/imports': 2 } };
    console.log(JSON.stringify(await new ESLint({ overrideConfigFile: true, overrideConfig }).lintFiles('.')));`;

  let folder, results;
  beforeAll(async () => {
    folder = scratchFolder();
    for (const [, file, target] of CASES) {
      mkdirSync(dirname(join(folder.path, file)), { recursive: true });
      writeFileSync(join(folder.path, file), `import '${target}';\n`);
    }
    const modules = [createRequire(import.meta.url).resolve('eslint'), resolve('scripts/lint/imports.js')];
    const args = ['--input-type=module', '--eval', LINT, ...modules];
    results = JSON.parse(await outputOf(process.execPath, args, { cwd: folder.path }));
  });
  afterAll(() => folder?.remove());

  test.each(CASES)('%s', (_sentence, file, _target, expected) => {
    const { messages } = results.find(({ filePath }) => filePath.endsWith(`/${file}`));
    expect(messages.map(({ message }) => message)).toEqual(expected);
  });
});
