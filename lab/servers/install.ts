import { createHash } from 'node:crypto';
import { existsSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import { runProgram } from './process.ts';

export interface ToolSet {
  name: string;
  /** conda-forge packages, pinned. */
  packages: readonly string[];
}

export const SERVERS: ToolSet = {
  name: 'servers',
  packages: [
    'kubernetes-server=1.34.3',
    'kubernetes-client=1.34.3',
    'etcd=3.4.16',
    'moto=5.1.22',
    'flask=3.1',
    'flask-cors=6',
    'garage=2.2.0',
    'openssl=3',
  ],
};

export const AWS_CLI: ToolSet = { name: 'aws-cli', packages: ['awscli=2'] };

/** The programs are not to be had on this machine. The message says why, and what would help. */
export class NotInstallable extends Error {}

function findInstaller(): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(Boolean);
  return ['micromamba', 'mamba', 'conda']
    .flatMap((program) => folders.map((folder) => join(folder, program)))
    .find((path) => existsSync(path));
}

/** Installs a set of programs from conda-forge, once for each user, and gives the folder that holds them. */
export async function installTools(
  { name, packages }: ToolSet,
  say: (line: string) => void = console.error,
): Promise<string> {
  const cache = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'tokenwheel');
  const link = join(cache, `${name}-${createHash('sha256').update(packages.join()).digest('hex').slice(0, 8)}`);
  if (!existsSync(link)) {
    const installer = findInstaller();
    if (!installer) {
      throw new NotInstallable(
        `the lab's ${name} come from conda-forge, and none of micromamba, mamba and conda is on PATH. Install one (https://mamba.readthedocs.io).`,
      );
    }
    say(`Installing ${packages.join(' ')} from conda-forge into ${cache}. This happens once.`);
    mkdirSync(cache, { recursive: true });
    // An environment cannot be moved. So each install has a folder of its own, and the first to finish gets the link.
    const attempt = mkdtempSync(`${link}.`);
    const prefix = join(attempt, 'env');
    const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
    try {
      const { code, stdout, stderr } = await runProgram(installer, [...args, ...packages]);
      if (code !== 0) {
        throw new NotInstallable(
          `${installer} could not install the lab's ${name}. It needs conda-forge, and Linux or Apple silicon. It said:\n${(stderr || stdout).trim().slice(-1000)}`,
        );
      }
      if (!existsSync(link)) rmSync(link, { force: true });
      symlinkSync(prefix, link);
    } catch (error) {
      rmSync(attempt, { recursive: true, force: true });
      if (!existsSync(link)) throw error;
    }
  }
  return join(realpathSync(link), 'bin');
}
