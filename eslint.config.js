import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';

const LAYERS = [
  'model',
  'engine',
  'sources',
  'deliveries',
  'finders',
  'commands',
  'kube',
  'aws',
  'http',
  'config',
  'wire',
];
const OUTSIDE = ['cli', 'functions', 'infra', 'library', 'lab', 'scripts', 'test'];

function forbid(files, folders, message) {
  const patterns = [{ regex: `^(\\.\\./)+(shared/)?(${folders.join('|')})/`, message }];
  return { files, rules: { 'no-restricted-imports': ['error', { patterns }] } };
}

/** A folder of `shared/` may import itself and these, and nothing else of ours. */
function layer(name, allowed) {
  const others = LAYERS.filter((other) => other !== name && !allowed.includes(other));
  return forbid(
    [`shared/${name}/**`],
    [...others, ...OUTSIDE],
    `shared/${name} may import: ${allowed.join(', ') || 'nothing of ours'}.`,
  );
}

export default defineConfig(
  { ignores: ['dist', 'cdk.out', 'coverage'] },
  js.configs.recommended,
  tseslint.configs.strict,
  {
    files: ['**/*.{js,mjs}'],
    languageOptions: { globals: { process: 'readonly', console: 'readonly', URL: 'readonly' } },
  },
  {
    files: ['**/*.ts'],
    ignores: ['test/**'],
    extends: [tseslint.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, jsDocParsingMode: 'type-info' } },
    rules: {
      '@typescript-eslint/explicit-function-return-type': ['error', { allowExpressions: true }],
      '@typescript-eslint/switch-exhaustiveness-check': ['error', { considerDefaultExhaustiveForUnions: true }],
      // Ports are asynchronous even where one implementation has nothing to wait for.
      '@typescript-eslint/require-await': 'off',
    },
  },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }] } },
  layer('model', []),
  ...['engine', 'sources', 'deliveries', 'finders', 'aws', 'http', 'config'].map((name) => layer(name, ['model'])),
  layer('kube', ['http', 'model']),
  layer('commands', ['engine', 'model']),
  layer('wire', LAYERS),
  forbid(['cli/**'], ['infra', 'lab', 'test'], 'The command line imports shared/, and functions/ to serve them.'),
  forbid(['functions/**'], ['cli', 'infra', 'lab', 'test'], 'A function imports shared/ only.'),
  forbid(['infra/**'], ['cli', 'functions', 'lab', 'test'], 'The construct imports shared/ only.'),
  forbid(['library/**'], ['cli', 'functions', 'infra', 'lab', 'test'], 'The library imports shared/ only.'),
);
