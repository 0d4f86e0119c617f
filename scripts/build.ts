import { chmod, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { build, type BuildOptions } from 'esbuild';
import { configJsonSchema } from './json-schema.ts';

const common: BuildOptions = { bundle: true, platform: 'node', target: 'node20', format: 'esm', logLevel: 'warning' };

/** Holds its dependencies. What is imported on first use goes in a file of its own, to keep start-up quick. */
const standalone: BuildOptions = {
  ...common,
  splitting: true,
  // ES modules first, so that what is not used can be left out.
  mainFields: ['module', 'main'],
  minify: true,
  keepNames: true,
  // Some dependencies are CommonJS, and require Node's own modules.
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
};

/** Shares its dependencies with the program that imports it. */
const importable: BuildOptions = { ...common, packages: 'external' };

async function buildFunction(file: string): Promise<void> {
  if (!/^export const handler\b/m.test(await readFile(`functions/${file}`, 'utf8'))) return;
  await build({
    ...standalone,
    entryPoints: { index: `functions/${file}` },
    outdir: `dist/functions/${basename(file, '.ts')}`,
    outExtension: { '.js': '.mjs' },
  });
}

await Promise.all(['cli', 'functions', 'library'].map((part) => rm(`dist/${part}`, { recursive: true, force: true })));
await Promise.all([
  build({ ...standalone, entryPoints: ['cli/main.ts'], outdir: 'dist/cli' }),
  build({ ...importable, entryPoints: ['library/index.ts'], outdir: 'dist/library', splitting: true }),
  build({ ...importable, entryPoints: ['infra/index.ts'], outfile: 'dist/cdk.js' }),
  ...(await readdir('functions')).filter((file) => file.endsWith('.ts')).map(buildFunction),
]);
await chmod('dist/cli/main.js', 0o755);
await writeFile('dist/schema.json', `${JSON.stringify(configJsonSchema(), undefined, 2)}\n`);
