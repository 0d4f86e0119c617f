import { matchesGlob } from '../../lib/glob.ts';
import { parseDuration } from '../../model/duration.ts';
import { hasNamespace, isAccessNamespace } from '../../model/teams.ts';
import { placeholdersOf } from '../../model/template.ts';

// One value against one of a team's limits. Each check gives the refusal, or nothing.

type List = readonly string[] | undefined;

export interface Limits {
  name: string;
  namespaces: readonly string[];
  accounts?: List;
  roles?: List;
  readers?: List;
  sources?: List;
  from?: List;
  secretPrefix?: string | undefined;
  maxTtl?: string | undefined;
}

export type Check = (value: unknown, team: Limits) => string | undefined;

export function beyond(team: Limits, limit: keyof Limits, what: string, fix: string): string {
  const allowed = [team[limit] ?? []].flat().join(', ') || 'none';
  return `${what} is outside teams.${team.name}.${limit} (${allowed}). ${fix}, or ask an administrator to change that limit.`;
}

export const inNamespaces: Check = (value, team) => {
  const namespace = String(value);
  if (isAccessNamespace(namespace)) return `"${namespace}" is tokenwheel's own namespace, which is closed to teams.`;
  if (hasNamespace(team, namespace)) return undefined;
  return beyond(team, 'namespaces', `The namespace "${namespace}"`, 'Name another');
};

/** What a template or a glob comes to is judged in each pass. */
export const inNamespacesIfPlain: Check = (value, team) =>
  placeholdersOf(String(value)).length > 0 || String(value).includes('*') ? undefined : inNamespaces(value, team);

export const inRoles: Check = (value, team) =>
  team.roles?.includes(String(value))
    ? undefined
    : beyond(team, 'roles', `The role "${String(value)}"`, 'Name another');

export const inReaders: Check = (value, team) =>
  team.readers?.some((pattern) => matchesGlob(pattern, String(value)))
    ? undefined
    : beyond(team, 'readers', `The reader "${String(value)}"`, 'Remove it');

export const inFrom: Check = (value, team) =>
  String(value).startsWith(`${team.name}-`) || team.from?.includes(String(value))
    ? undefined
    : beyond(team, 'from', `The credential "${String(value)}"`, "Name one of the team's own");

/** A template must spell the prefix out, so no variable can lead elsewhere. An ARN never starts with one. */
export const underSecretPrefix: Check = (value, team) => {
  const [name, { secretPrefix }] = [String(value), team];
  if (secretPrefix !== undefined && name.startsWith(secretPrefix) && !name.includes(':')) return undefined;
  const fix = secretPrefix === undefined ? 'Remove it' : `Start it with "${secretPrefix}"`;
  return beyond(team, 'secretPrefix', `The secret "${name}"`, fix);
};

export const withinMaxTtl: Check = (value, team) =>
  team.maxTtl !== undefined && parseDuration(String(value)) > parseDuration(team.maxTtl)
    ? beyond(team, 'maxTtl', `A lifetime of ${String(value)}`, 'Use less')
    : undefined;

export function closedText({ name }: Limits): string {
  return `It is closed to teams, and this entry is the team ${name}'s. Remove it, or ask an administrator to declare the entry.`;
}

/** For a key that the schema fills in even where it was not written. */
export const leftOff: Check = (value, team) =>
  value === false || (Array.isArray(value) && value.length === 0) ? undefined : closedText(team);

export function oneOf(...choices: string[]): Check {
  return (value) =>
    choices.includes(String(value))
      ? undefined
      : `"${String(value)}" is closed to teams. Use one of: ${choices.join(', ')}.`;
}
