import type * as z from 'zod';
import { InputError } from '../model/errors.ts';
import type { Problem } from '../model/schema.ts';
import { explain, flatten } from './issues.ts';
import type { YamlFile } from './yaml.ts';

// Reads as people mean it: an unquoted `1.30` is text where text is wanted, and an empty section is left out.

export type Tree = Record<PropertyKey, unknown>;

type Spellings = Pick<YamlFile, 'spellingOf'>;

const CONTAINERS: readonly string[] = ['object', 'record', 'array'];
/** Aliases can repeat a slip a million times, and each takes memory to describe. */
const MAX_FAULTS = 200_000;

/** `explain`, until there are too many faults. A number or a boolean may yet be mended, so it does not count. */
function explainUpToLimit(): z.core.$ZodErrorMap {
  let faults = 0;
  return (issue) => {
    if (issue.code === 'unrecognized_keys') faults += issue.keys.length;
    else if (typeof issue.input !== 'number' && typeof issue.input !== 'boolean') faults++;
    if (faults <= MAX_FAULTS) return explain(issue);
    throw new InputError(
      `the configuration has more than ${MAX_FAULTS} errors. Check that it is the right file, and what its aliases repeat.`,
    );
  };
}

function valueAt(root: unknown, path: readonly PropertyKey[]): unknown {
  return path.reduce<unknown>((node, key) => (node as Tree | undefined)?.[key], root);
}

function mend(root: unknown, issue: z.core.$ZodIssue, file: Spellings | undefined): boolean {
  const key = issue.path.at(-1);
  if (issue.code !== 'invalid_type' || key === undefined) return false;
  const parent = valueAt(root, issue.path.slice(0, -1)) as Tree | undefined;
  if (!parent) return false;
  const value = parent[key];
  if (issue.expected === 'string' && (typeof value === 'number' || typeof value === 'boolean')) {
    parent[key] = file?.spellingOf(issue.path) ?? String(value);
    return true;
  }
  // A named entry with nothing under it is a slip, not an empty section: dropping it would remove what it declared.
  const isEntry = issue.path.length === 2 && issue.path[0] !== 'settings';
  return (
    value === null &&
    CONTAINERS.includes(issue.expected) &&
    !Array.isArray(parent) &&
    !isEntry &&
    Reflect.deleteProperty(parent, key)
  );
}

/** An empty `namespaces:` looks like "none", and left out it means "all". */
function omissions(data: unknown, dropped: readonly z.core.$ZodIssue[]): Problem[] {
  const message = 'It is empty, so it counts as omitted, which may mean "all". Fill it in, or remove it.';
  return dropped
    .filter(({ path }) => valueAt(data, path) === undefined)
    .map(({ path }) => ({ path, message, warning: true }));
}

/** Parses `root`, which it changes. The issues are those that could not be mended. */
export function parseMending<T>(
  schema: z.ZodType<T>,
  root: unknown,
  file: Spellings | undefined,
): { data: T | undefined; issues: z.core.$ZodIssue[]; warnings: Problem[] } {
  for (let dropped: z.core.$ZodIssue[] = []; ;) {
    const { data, error } = schema.safeParse(root, { error: explainUpToLimit() });
    if (!error) return { data, issues: [], warnings: omissions(data, dropped) };
    const issues = flatten(error.issues);
    const mended = issues.filter((issue) => mend(root, issue, file));
    if (mended.length === 0) return { data, issues, warnings: [] };
    dropped = dropped.concat(mended.filter(({ path }) => valueAt(root, path) === undefined));
  }
}
