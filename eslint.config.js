import js from '@eslint/js';
import { defineConfig } from 'eslint/config';
import tseslint from 'typescript-eslint';
import { imports } from './scripts/lint/imports.js';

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
      'no-restricted-syntax': [
        'error',
        {
          selector:
            "ImportDeclaration[source.value='zod'] > ImportSpecifier[imported.name='z'], MemberExpression[object.name='z'][property.name='core']",
          message: "This bundles all of zod's translations. Use `import * as z`, and no value from `z.core`.",
        },
      ],
      // Ports are asynchronous even where one implementation has nothing to wait for.
      '@typescript-eslint/require-await': 'off',
    },
  },
  { rules: { '@typescript-eslint/no-unused-vars': ['error', { argsIgnorePattern: '^_', ignoreRestSiblings: true }] } },
  {
    files: ['test/simulation/checker/**'],
    rules: {
      '@typescript-eslint/no-restricted-imports': [
        'error',
        {
          patterns: [
            {
              regex: '/(shared|cli|functions|library|infra)/',
              allowTypeImports: true,
              message: "A checker that runs the product's code shares its mistakes.",
            },
          ],
        },
      ],
    },
  },
  { ignores: ['test/**'], plugins: { layout: { rules: { imports } } }, rules: { 'layout/imports': 'error' } },
);
