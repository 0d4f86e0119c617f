import { createReadStream } from 'node:fs';
import { checkNames } from '../../shared/config/check-names.ts';
import { ConfigError, formatProblem, type ConfigProblem, type LoadedConfig } from '../../shared/config/load.ts';
import { checkNarrowing } from '../../shared/config/teams/check.ts';
import { MAX_CONFIG_BYTES } from '../../shared/config/yaml.ts';
import type { Inventory } from '../../shared/core/members/inventory.ts';
import { InputError, messageOf, suggest } from '../../shared/model/errors.ts';
import type { Labels } from '../../shared/model/names.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import type { Invocation } from '../invocation.ts';

/** Reads just far enough to show that there is more than `limit`. */
async function readPast(file: string, limit: number): Promise<Uint8Array> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      chunks.push(chunk);
      if ((bytes += chunk.length) > limit) break;
    }
  } catch (error) {
    throw new InputError(`${file} cannot be read (${messageOf(error).replace(/,.*/, '')}). Check the path.`);
  }
  return Buffer.concat(chunks);
}

/** A file's bytes, or standard input's for `-`: all of them, or an error. */
export async function readInput(file: string, limit: number = MAX_CONFIG_BYTES): Promise<Uint8Array> {
  const bytes = await readPast(file, limit);
  if (bytes.length <= limit) return bytes;
  throw new InputError(
    `${file === '-' ? 'standard input' : file} is over ${limit / 2 ** 20} MiB, so none of it was used. Give only the part that is needed.`,
  );
}

export function requireTeam(teams: readonly string[], team: string | undefined): void {
  if (team !== undefined && !teams.includes(team))
    throw new InputError(`there is no team "${team}". ${suggest(team, teams)}`);
}

/** With a team: those about its entries, its limits or the files as a whole. */
export function warningsFor(team: string | undefined, warnings: readonly ConfigProblem[]): ConfigProblem[] {
  return warnings.filter(({ key }) => {
    const entry = key.slice(key.indexOf('.') + 1);
    return team === undefined || key === '' || entry.startsWith(`${team}-`) || key.startsWith(`teams.${team}.`);
  });
}

/** A valid configuration, with the files that it names. Its warnings go to stderr. */
export async function readConfig({ progress }: Invocation, file: string, team?: string): Promise<LoadedConfig> {
  const { loadFiles } = await import('../../shared/config/files.ts');
  const loaded = loadFiles(await readPast(file, MAX_CONFIG_BYTES), file, kinds, { team });
  requireTeam(Object.keys(loaded.document.teams ?? {}), team);
  const warnings = warningsFor(team, loaded.warnings);
  for (const warning of warnings) progress.warn(formatProblem(warning));
  return { ...loaded, warnings };
}

/**
 * Refuses a configuration in which two things render one name once the registered clusters are counted too. Gives the
 * warnings that only those clusters show.
 */
export function checkAgainstInventory(loaded: LoadedConfig, { config, clusters }: Inventory): ConfigProblem[] {
  const hosts = [...clusters.values()];
  const problems = [...checkNames(config, kinds, hosts), ...checkNarrowing(config, hosts)];
  const errors = problems.filter(({ warning }) => !warning);
  if (errors.length > 0) throw new ConfigError(loaded.locate(errors));
  const known = new Set(loaded.warnings.map(formatProblem));
  return loaded.locate(problems).filter((warning) => !known.has(formatProblem(warning)));
}

/** For an option that may be given several times. */
export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function parseLabels(pairs: readonly string[] = []): Labels {
  return Object.fromEntries(
    pairs.map((pair) => {
      const equals = pair.indexOf('=');
      if (equals < 1) throw new InputError(`"${pair}" is not a label. Write KEY=VALUE.`);
      return [pair.slice(0, equals), pair.slice(equals + 1)];
    }),
  );
}
