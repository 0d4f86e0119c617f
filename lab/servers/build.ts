import { fileURLToPath } from 'node:url';
import { outputOf } from './process.ts';

export const BUILT_CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Brings `dist/` up to date with the source: these parts of it, or all. */
export async function build(...parts: string[]): Promise<void> {
  await outputOf('npm', ['run', '--silent', 'build', '--', ...parts], {
    cwd: fileURLToPath(new URL('../..', import.meta.url)),
  });
}
