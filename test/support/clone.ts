import { cpSync, existsSync, symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { outputOf } from '../../lab/servers/process.ts';

/** The working tree as a clone would have it, with this one's `node_modules`. */
export async function copyRepository(to: string): Promise<void> {
  const files = (await outputOf('git', ['ls-files', '--cached', '--others', '--exclude-standard', '-z'])).split('\0');
  for (const file of files.filter((each) => existsSync(each))) cpSync(file, join(to, file));
  symlinkSync(resolve('node_modules'), join(to, 'node_modules'));
}
