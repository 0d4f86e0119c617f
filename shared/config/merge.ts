import * as z from 'zod';
import type { Problem } from '../model/schema.ts';
import { typoHint } from '../model/typo.ts';
import type { Origins, PlacedProblem } from './load.ts';
import { OPEN_SECTIONS } from './teams/allowed.ts';
import type { YamlFile } from './yaml.ts';

// Puts several files together, and remembers which one each entry came from. No file overrides another.

type Tree = Record<string, unknown>;

export interface Part {
  name: string;
  value: Tree;
  /** Undefined for a configuration that was given as a value. */
  file: YamlFile | undefined;
  /** Whose file it is. Undefined: an administrator's. */
  team?: string | undefined;
}

interface Section {
  /** The first to have it. */
  part: Part;
  value: unknown;
  /** By key or index in the merged section. `key` is that in its own file. */
  entries: Map<string, { part: Part; key: string | number; value: unknown }>;
}

export function isTree(value: unknown): value is Tree {
  return z.util.isPlainObject(value);
}

export function placed({ name, file }: Part, problem: Problem): PlacedProblem {
  return { ...problem, file: name, line: file?.lineOf(problem.path) };
}

function shapeOf(value: unknown): string {
  return Array.isArray(value) ? 'a list' : isTree(value) ? 'a map of keys' : 'a single value';
}

function whyNotSection({ team }: Part, section: string, value: unknown, earlier?: Section): string | undefined {
  if (team !== undefined && !OPEN_SECTIONS.includes(section))
    return `A file of the team ${team} may hold only ${OPEN_SECTIONS.join(' and ')}. ${typoHint(section, OPEN_SECTIONS) ?? 'Remove this, or ask an administrator to declare it.'}`;
  if (value === null) return undefined;
  if (team !== undefined && !isTree(value)) return 'It is not a map. Write a map of keys.';
  if (!earlier || (typeof value === 'object' && shapeOf(value) === shapeOf(earlier.value))) return undefined;
  return `It is ${shapeOf(value)} here and ${shapeOf(earlier.value)} in ${earlier.part.name}, which cannot be put together. Change one of them.`;
}

function whyNotEntry({ team }: Part, section: string, key: string, { entries }: Section): string | undefined {
  if (team !== undefined && !key.startsWith(`${team}-`))
    return `The names of the team ${team} start with "${team}-". Call it "${team}-${key}".`;
  const first = entries.get(key)?.part;
  if (!first) return undefined;
  const line = first.file ? `:${first.file.lineOf([section, key])}` : '';
  return `Duplicate key "${key}", first in ${first.name}${line}. Merge the two, or rename one.`;
}

function addSection(sections: Map<string, Section>, part: Part, name: string, value: unknown): Problem[] {
  const message = whyNotSection(part, name, value, sections.get(name));
  if (message !== undefined) return [{ path: [name], message }];
  if (value === null) return [];
  const section: Section = sections.get(name) ?? { part, value, entries: new Map() };
  sections.set(name, section);
  const { entries } = section;
  for (const [key, item] of Array.isArray(value) ? value.entries() : [])
    entries.set(String(entries.size), { part, key, value: item });
  return Object.entries(isTree(value) ? value : {}).flatMap(([key, item]) => {
    const refusal = whyNotEntry(part, name, key, section);
    if (refusal !== undefined) return [{ path: [name, key], message: refusal }];
    entries.set(key, { part, key, value: item });
    return [];
  });
}

function valueOf({ value, entries }: Section): unknown {
  if (Array.isArray(value)) return [...entries.values()].map((entry) => entry.value);
  return isTree(value) ? Object.fromEntries([...entries].map(([key, entry]) => [key, entry.value])) : value;
}

/** A Secret that names a credential which was left out would only repeat that fault. */
function dropDependents(sections: ReadonlyMap<string, Section>, problems: readonly Problem[]): void {
  const leftOut = new Set<unknown>(
    problems.flatMap(({ path: [section, key] }) => (section === 'credentials' && key) || []),
  );
  const entries = sections.get('secrets')?.entries;
  for (const [key, { value }] of entries ?? []) if (isTree(value) && leftOut.has(value.from)) entries?.delete(key);
}

/** What cannot be merged is left out, and is among the problems. */
export function merge(
  root: Part,
  others: readonly Part[],
): { value: Tree; origins: Origins; problems: PlacedProblem[] } {
  const sections = new Map<string, Section>();
  const problems = [root, ...others].flatMap((part) =>
    Object.entries(part.value)
      .flatMap(([name, value]): Problem[] => {
        if (part === root || !['version', '$schema'].includes(name)) return addSection(sections, part, name, value);
        if (name === '$schema' || value === 1) return [];
        return [{ path: [name], message: 'This tokenwheel reads version 1. Write version: 1, or remove it.' }];
      })
      .map((problem) => placed(part, problem)),
  );
  dropDependents(sections, problems);
  const find = (path: readonly PropertyKey[]): { part: Part; path: readonly PropertyKey[] } => {
    const [name = '', key, ...rest] = path;
    const section = sections.get(String(name));
    const entry = key === undefined ? undefined : section?.entries.get(String(key));
    return entry ? { part: entry.part, path: [name, entry.key, ...rest] } : { part: section?.part ?? root, path };
  };
  const origins: Origins = {
    fileOf: (path) => find(path).part.name,
    lineOf: (path) => find(path).part.file?.lineOf(find(path).path),
    spellingOf: (path) => find(path).part.file?.spellingOf(find(path).path),
  };
  const value = Object.fromEntries([...sections].map(([name, section]) => [name, valueOf(section)]));
  return { value, origins, problems };
}
