import { fileURLToPath } from 'node:url';
import { outputOf } from './process.ts';

export const BUILT_CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** Brings `dist/` up to date with the source. */
export async function build(): Promise<void> {
  await outputOf('npm', ['run', '--silent', 'build'], { cwd: fileURLToPath(new URL('../..', import.meta.url)) });
}
