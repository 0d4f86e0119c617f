import { basename, join } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { build, type Plugin } from 'esbuild';
import { scratchFolder } from '../../lab/servers/process.ts';

export type Simulation = typeof import('./batch.ts');

const folder = scratchFolder().path;
let bundles = 0;

/** A program and the product in one file, with these texts in place of those files. It starts and runs faster than under tsx. */
export async function bundle(entry: URL, sources: ReadonlyMap<string, string> = new Map()): Promise<URL> {
  const plugin: Plugin = {
    name: 'patches',
    setup(builder) {
      builder.onResolve({ filter: /^[^./]/ }, ({ path }) => ({ path: import.meta.resolve(path), external: true }));
      if (sources.size === 0) return;
      // Each file that passes the filter costs a round trip to esbuild's process.
      const names = [...sources.keys()].map((path) => basename(path));
      builder.onLoad({ filter: new RegExp(`(${names.join('|')})$`) }, ({ path }) =>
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

export function bundleSimulation(sources?: ReadonlyMap<string, string>): Promise<URL> {
  return bundle(new URL('batch.ts', import.meta.url), sources);
}
