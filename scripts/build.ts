import { chmod, mkdir, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { basename } from 'node:path';
import { build, type BuildOptions } from 'esbuild';

const common: BuildOptions = { bundle: true, platform: 'node', target: 'node20', format: 'esm', logLevel: 'warning' };

/** Holds its dependencies. What is imported on first use goes in a file of its own, to keep start-up quick. */
const standalone: BuildOptions = {
  ...common,
  splitting: true,
  // ES modules first, so that what is not used can be left out.
  mainFields: ['module', 'main'],
  minify: true,
  keepNames: true,
  // For the stack of an unexpected error. Positions are enough, and the text would triple the size.
  sourcemap: 'linked',
  sourcesContent: false,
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

/** Each is a folder or a file of `dist/`. */
const PARTS: Record<string, () => Promise<unknown>> = {
  async cli() {
    await build({ ...standalone, entryPoints: ['cli/main.ts'], outdir: 'dist/cli' });
    await chmod('dist/cli/main.js', 0o755);
  },
  functions: async () =>
    Promise.all((await readdir('functions')).filter((file) => file.endsWith('.ts')).map(buildFunction)),
  library: () =>
    build({
      ...importable,
      entryPoints: ['library/index.ts', 'library/kubernetes.ts'],
      outdir: 'dist/library',
      splitting: true,
    }),
  'cdk.js': () => build({ ...importable, entryPoints: ['infra/index.ts'], outfile: 'dist/cdk.js' }),
  async 'schema.json'() {
    const { configJsonSchema } = await import('./json-schema.ts');
    await writeFile('dist/schema.json', `${JSON.stringify(configJsonSchema(), undefined, 2)}\n`);
  },
};

// `npm run build -- cli` builds just that part.
const asked = process.argv.slice(2);
await mkdir('dist', { recursive: true });
await Promise.all(
  (asked.length > 0 ? asked : Object.keys(PARTS)).map(async (name) => {
    const buildPart = PARTS[name];
    if (!buildPart) throw new Error(`there is no part "${name}". Use one of: ${Object.keys(PARTS).join(', ')}.`);
    await rm(`dist/${name}`, { recursive: true, force: true });
    await buildPart();
  }),
);
