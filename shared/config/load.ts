import { count, decodeText } from '../lib/text.ts';
import { InputError, printable } from '../model/errors.ts';
import type { Problem } from '../model/schema.ts';
import type { Kinds } from '../ports/integration.ts';
import { checkDocument } from './check.ts';
import { withSourceDefaults } from './compile.ts';
import { problemsOf } from './issues.ts';
import { parseMending, type Tree } from './mend.ts';
import { configSchema, type ConfigDocument } from './schema.ts';
import { MAX_CONFIG_BYTES, parseYamlFile, type YamlFile } from './yaml.ts';

const MAX_PROBLEMS = 100;
const MAX_TEXT_LENGTH = 1000;

/** A problem, placed in its file. */
export interface ConfigProblem {
  file: string;
  line?: number | undefined;
  key: string;
  message: string;
  /** On the last entry of a list that was cut short: how many were left out. */
  more?: number;
}

export interface PlacedProblem extends Problem {
  file: string;
  line?: number | undefined;
}

/** Where each key of a configuration was written, and how. */
export interface Origins extends Pick<YamlFile, 'spellingOf'> {
  /** Omitted: there is just one. */
  fileOf?(path: readonly PropertyKey[]): string;
  lineOf(path: readonly PropertyKey[]): number | undefined;
}

/** The end of a message holds its fix, so it is the middle that goes. */
function clipped(text: string): string {
  const half = MAX_TEXT_LENGTH / 2;
  return text.length > MAX_TEXT_LENGTH ? `${text.slice(0, half)}...${text.slice(-half)}` : text;
}

/** The first problems, by file and line, and then how many more there are. */
export function listed(problems: readonly PlacedProblem[], noun: string): ConfigProblem[] {
  const first = problems
    .toSorted((a, b) => (a.file === b.file ? (a.line ?? 0) - (b.line ?? 0) : a.file < b.file ? -1 : 1))
    .slice(0, MAX_PROBLEMS)
    .map(({ file, line, path, message }) => ({ file, line, key: clipped(keyText(path)), message: clipped(message) }));
  const file = first.at(-1)?.file ?? '';
  const more = problems.length - first.length;
  const message = `And ${count(more, `more ${noun}`)}. Fix these first.`;
  return more > 0 ? [...first, { file, key: '', message, more }] : first;
}

export function formatProblem({ file, line, key, message }: ConfigProblem): string {
  return printable(`${file}${line === undefined ? '' : `:${line}`}: ${key ? `${key}: ` : ''}${message}`);
}

/** What is wrong with a configuration, at once. */
export class ConfigError extends InputError {
  override readonly name: string = 'ConfigError';
  readonly problems: readonly ConfigProblem[];

  constructor(problems: readonly ConfigProblem[]) {
    super(problems.map(formatProblem).join('\n'));
    this.problems = problems;
  }
}

export interface LoadedConfig {
  /** With its defaults filled in. */
  document: ConfigDocument;
  warnings: ConfigProblem[];
  /** Places problems that only show beside something else, such as the registered clusters. */
  locate(problems: readonly Problem[]): ConfigProblem[];
}

/** The configuration less the entries that could not be read, so that the rest can still be checked. */
function withoutFaulty(root: Tree, problems: readonly Problem[]): Tree {
  const rest = structuredClone(root);
  for (const {
    path: [section = '', entry],
  } of problems) {
    const container = rest[section];
    if (entry === undefined || section === 'settings' || Array.isArray(container))
      Reflect.deleteProperty(rest, section);
    else if (typeof container === 'object' && container !== null) Reflect.deleteProperty(container, entry);
  }
  return { ...rest, version: 1 };
}

function keyText(path: readonly PropertyKey[]): string {
  return path
    .map((key, index) => (typeof key === 'number' ? `[${key}]` : `${index > 0 ? '.' : ''}${String(key)}`))
    .join('');
}

/** Checks a configuration that is one value. `earlier` is what was found while putting it together. Throws `ConfigError`. */
export function checkConfig(
  given: unknown,
  name: string,
  kinds: Kinds,
  file?: Origins,
  earlier: readonly PlacedProblem[] = [],
): LoadedConfig {
  const schema = configSchema(kinds);
  // A copy in which nothing is shared, since an alias may stand where text is wanted and where a number is.
  const root = JSON.parse(JSON.stringify(given) ?? 'null') as Tree | null;
  const { data, issues, warnings } = parseMending(schema, root, file);

  const problems = problemsOf(issues, schema);
  const readable =
    data ??
    (problems.every(({ path }) => path.length > 0)
      ? schema.safeParse(withoutFaulty(root ?? {}, problems)).data
      : undefined);
  const document = readable && withSourceDefaults(readable, kinds);
  if (document) {
    const credentialNames = Object.keys(root?.credentials ?? {});
    const settingsKnown = !problems.some(({ path }) => path[0] === 'settings');
    const teamNames = Object.keys(root?.teams ?? {});
    for (const problem of checkDocument({ document, kinds, credentialNames, teamNames, settingsKnown }))
      problems.push(problem);
  }

  const place = (found: readonly Problem[]): PlacedProblem[] =>
    found.map((problem) => ({
      ...problem,
      file: file?.fileOf?.(problem.path) ?? name,
      line: file?.lineOf(problem.path),
    }));
  const all = [...earlier, ...place([...warnings, ...problems])];
  const errors = all.filter(({ warning }) => !warning);
  if (!document || errors.length > 0) throw new ConfigError(listed(errors, 'error'));
  return { document, warnings: listed(all, 'warning'), locate: (found) => listed(place(found), 'error') };
}

export function readYaml(bytes: Uint8Array, file: string, ifEmpty?: string): YamlFile | PlacedProblem[] {
  const message = `The file is over ${MAX_CONFIG_BYTES / 2 ** 20} MiB. Use selectors and anchors to say less.`;
  const parsed = bytes.length > MAX_CONFIG_BYTES ? [{ line: 1, message }] : parseYamlFile(decodeText(bytes), ifEmpty);
  return Array.isArray(parsed) ? parsed.map((fault) => ({ ...fault, file, path: [] })) : parsed;
}

/** Reads a YAML or JSON configuration that names no other file. Throws `ConfigError`. */
export function loadConfig(bytes: Uint8Array, name: string, kinds: Kinds): LoadedConfig {
  const file = readYaml(bytes, name);
  if (Array.isArray(file)) throw new ConfigError(listed(file, 'error'));
  return checkConfig(file.value, name, kinds, file);
}
