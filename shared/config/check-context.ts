import type { Problem } from '../model/schema.ts';
import type { Config } from '../ports/config.ts';
import type { Kinds } from '../ports/integration.ts';
import type { ConfigDocument } from './schema.ts';

export interface CheckContext {
  document: ConfigDocument;
  config: Config;
  kinds: Kinds;
  /** Every credential that the file names, also those that could not be read. */
  credentialNames: readonly string[];
  /** The same, of teams. */
  teamNames: readonly string[];
  /** False if the settings could not be read, and the defaults stand in for them. */
  settingsKnown: boolean;
}

export function under(path: PropertyKey[], problems: readonly Problem[] = []): Problem[] {
  return problems.map((problem) => ({ ...problem, path: [...path, ...problem.path] }));
}
