import { existsSync, realpathSync } from 'node:fs';
import { InputError } from '../model/errors.ts';
import type { Kinds } from '../ports/integration.ts';
import { checkConfig, ConfigError, listed, readYaml, type LoadedConfig, type PlacedProblem } from './load.ts';
import { isTree, merge, type Part } from './merge.ts';
import { Parts } from './parts.ts';

// A configuration with all the files that it names, as one document that names none.

export interface FileOptions {
  /** For this team's sake: another team whose files have errors is left out, with a warning. Not fit to apply. */
  team?: string | undefined;
}

function checkParts({ parts: [root, ...others], problems }: Parts, kinds: Kinds): LoadedConfig {
  const isError = ({ warning }: PlacedProblem): boolean => !warning;
  // Without a file, all that refers to its entries would look wrong too.
  if (!root || problems.some(isError)) throw new ConfigError(listed(problems.filter(isError), 'error'));
  const merged = merge(root, others);
  const earlier = [...problems, ...merged.problems];
  return checkConfig(merged.value, root.name, kinds, merged.origins, earlier);
}

function loadParts(root: Part, kinds: Kinds, { team }: FileOptions): LoadedConfig {
  const real = root.file && existsSync(root.name) ? realpathSync(root.name) : undefined;
  const skipped = new Set<string>();
  for (;;) {
    const parts = new Parts(root, real, skipped);
    try {
      const loaded = checkParts(parts, kinds);
      const notes = [...skipped].map((other) => ({
        file: root.name,
        key: '',
        message: `The files of the team ${other} have errors, and were left out. Nothing can be applied until they are mended.`,
      }));
      return { ...loaded, warnings: [...notes, ...loaded.warnings] };
    } catch (error) {
      if (team === undefined || !(error instanceof ConfigError)) throw error;
      const teamOfFile = (file: string): string => parts.teamOfFile.get(file) ?? team;
      // Its own come first: a clash between two teams would vanish with the other's file.
      const own = error.problems.filter(({ file }) => teamOfFile(file) === team);
      if (own.length > 0) throw new ConfigError(own);
      const others = error.problems.map(({ file }) => teamOfFile(file)).filter((other) => !skipped.has(other));
      if (others.length === 0) throw error;
      for (const other of others) skipped.add(other);
    }
  }
}

function namesFiles(value: unknown): value is Part['value'] {
  return isTree(value) && (value.include !== undefined || value.teams !== undefined);
}

/** Reads a YAML or JSON configuration. Its `include` and `files` are relative to `name`. Throws `ConfigError`. */
export function loadFiles(bytes: Uint8Array, name: string, kinds: Kinds, options: FileOptions = {}): LoadedConfig {
  const file = readYaml(bytes, name);
  if (Array.isArray(file)) throw new ConfigError(listed(file, 'error'));
  const { value } = file;
  if (options.team !== undefined && !namesFiles(value))
    throw new InputError(
      `${name} declares no team. Give the main file, which has the limits and names the team's files.`,
    );
  return namesFiles(value) ? loadParts({ name, value, file }, kinds, options) : checkConfig(value, name, kinds, file);
}

/** The same for one that is already a value. Its files are relative to the working directory. */
export function checkWithFiles(value: unknown, name: string, kinds: Kinds): LoadedConfig {
  return namesFiles(value) ? loadParts({ name, value, file: undefined }, kinds, {}) : checkConfig(value, name, kinds);
}
