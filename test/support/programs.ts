import { spawnSync } from 'node:child_process';

/** Whether to skip what needs this program, which is then said aloud. Under `CI=true` nothing is skipped. */
export function isMissing(program: string, needer: string): boolean {
  const missing = process.env.CI !== 'true' && spawnSync(program, ['--version']).error !== undefined;
  if (missing) process.stderr.write(`\nSKIPPED: ${needer}. Put ${program} on PATH to run that.\n\n`);
  return missing;
}
