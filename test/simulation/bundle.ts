import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { scratchFolder } from '../../lab/servers/process.ts';

export type Simulation = typeof import('./batch.ts');

/** In this file of the product, this exact text is replaced. */
export type Patch = [file: string, from: string, to: string];

const ROOT = fileURLToPath(new URL('../../', import.meta.url));
const folder = scratchFolder().path;

function patched(patches: readonly Patch[]): Map<string, string> {
  const sources = new Map<string, string>();
  for (const [file, from, to] of patches) {
    const path = join(ROOT, file);
    const parts = (sources.get(path) ?? readFileSync(path, 'utf8')).split(from);
    if (parts.length !== 2)
      throw new Error(`${file} holds "${from}" ${parts.length - 1} times, not once. Update the mutant.`);
    sources.set(path, parts.join(to));
  }
  return sources;
}

let bundles = 0;

/** A program and the product in one file, with these changes to the product. It starts and runs faster than under tsx. */
export async function bundle(entry: URL, patches: readonly Patch[] = []): Promise<URL> {
  const sources = patched(patches);
  const plugin: Plugin = {
    name: 'patches',
    setup(builder) {
      builder.onResolve({ filter: /^[^./]/ }, ({ path }) => ({ path: import.meta.resolve(path), external: true }));
      if (sources.size === 0) return;
      builder.onLoad({ filter: /\.ts$/ }, ({ path }) =>
        sources.has(path) ? { contents: sources.get(path), loader: 'ts' } : undefined,
      );
    },
  };
  const outfile = join(folder, `${bundles++}.mjs`);
  const entryPoints = [fileURLToPath(entry)];
  await build({
    entryPoints,
    outfile,
    bundle: true,
    platform: 'node',
    format: 'esm',
    plugins: [plugin],
    logLevel: 'error',
  });
  return pathToFileURL(outfile);
}

export function bundleSimulation(patches?: readonly Patch[]): Promise<URL> {
  return bundle(new URL('batch.ts', import.meta.url), patches);
}
