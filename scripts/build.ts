import { chmod, rm } from 'node:fs/promises';
import { build, type BuildOptions } from 'esbuild';

const bundle: BuildOptions = {
  bundle: true,
  platform: 'node',
  target: 'node20',
  format: 'esm',
  // ES modules first, so that what is not used can be left out.
  mainFields: ['module', 'main'],
  minify: true,
  keepNames: true,
  // Some dependencies are CommonJS, and require Node's own modules.
  banner: {
    js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
  },
  logLevel: 'warning',
};

await rm('dist', { recursive: true, force: true });
await build({ ...bundle, entryPoints: ['cli/main.ts'], outdir: 'dist/cli', splitting: true });
await chmod('dist/cli/main.js', 0o755);
