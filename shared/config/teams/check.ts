import type { Host } from '../../model/cluster.ts';
import { formatDuration, parseDuration } from '../../model/duration.ts';
import { suggest } from '../../model/errors.ts';
import { problemIf, type Problem } from '../../model/schema.ts';
import { teamFor, teamOf } from '../../model/teams.ts';
import type { Config } from '../../ports/config.ts';
import { under, type CheckContext } from '../check-context.ts';
import { checkAllowed } from './allowed.ts';
import { inNamespaces, type Limits } from './limits.ts';
import { checkOthers, usesIn } from './others.ts';

// The limits belong to an entry's name, not to its file, so they hold in the merged document too.

function checkAgainstEarlier(team: Limits, earlier: readonly Limits[]): Problem[] {
  const overlap = (a: string | undefined, b: string | undefined): boolean =>
    a !== undefined && b !== undefined && (a.startsWith(b) || b.startsWith(a));
  const namesake = earlier.find(({ name }) => overlap(`${name}-`, `${team.name}-`));
  const neighbour = earlier.find(({ secretPrefix }) => overlap(secretPrefix, team.secretPrefix));
  return [
    ...problemIf(
      namesake,
      [],
      `A name could start with both "${team.name}-" and "${namesake?.name ?? ''}-", and so be of two teams. Rename one.`,
    ),
    ...problemIf(
      neighbour,
      ['secretPrefix'],
      `It overlaps the prefix of the team ${neighbour?.name ?? ''}. Give each its own, ending in "/".`,
    ),
  ];
}

function checkLimits(team: Limits, { credentialNames, config, settingsKnown }: CheckContext): Problem[] {
  const least = 2 * config.settings.minInterval;
  return [
    ...(team.from ?? []).flatMap((name, index) =>
      problemIf(
        !credentialNames.includes(name),
        ['from', index],
        `There is no credential "${name}". ${suggest(name, credentialNames)}`,
        // It may be another team's to add or remove.
        teamOf(config, name) === undefined ? undefined : true,
      ),
    ),
    ...(team.accounts ?? []).flatMap((account, index) =>
      problemIf(
        inNamespaces(account.slice(0, account.indexOf('/')), team),
        ['accounts', index],
        "It is not in one of the team's namespaces. Add its namespace to those, or remove it.",
      ),
    ),
    ...problemIf(
      settingsKnown && team.maxTtl !== undefined && parseDuration(team.maxTtl) < least,
      ['maxTtl'],
      `No ttl can be less than twice minInterval. Use at least ${formatDuration(least)}.`,
    ),
  ];
}

export function checkTeams(context: CheckContext): Problem[] {
  const { document, config, teamNames } = context;
  const hooks = config.notify.flatMap(({ team }, index) =>
    problemIf(
      team !== undefined && !teamNames.includes(team),
      ['notify', index, 'team'],
      `There is no team "${team ?? ''}". ${suggest(team ?? '', teamNames)}`,
    ),
  );
  const teams = Object.entries(document.teams ?? {}).map(([name, limits]) => ({ ...limits, name }));
  if (teams.length === 0) return hooks;
  const uses = usesIn(context);
  const ofTeam = (section: string, name: string, check: (team: Limits) => Problem[]): Problem[] => {
    const team = teams.find((each) => name.startsWith(`${each.name}-`));
    return team ? under([section, name], check(team)) : [];
  };
  return [
    ...hooks,
    ...teams.flatMap((team, index) =>
      under(['teams', team.name], [...checkAgainstEarlier(team, teams.slice(0, index)), ...checkLimits(team, context)]),
    ),
    ...Object.entries(document.credentials).flatMap(([name, credential]) =>
      ofTeam('credentials', name, (team) => [
        ...checkAllowed('credentials', credential, team),
        ...checkOthers(name, credential, team, uses),
      ]),
    ),
    ...config.deliveries.flatMap(({ section, name, spec }) =>
      ofTeam(section, name, (team) => checkAllowed(section, { ...spec }, team)),
    ),
    ...checkNarrowing(config, config.clusters),
  ];
}

/** Warns of a cluster that a team's entry lists in vain. `known` are those whose labels are known. */
export function checkNarrowing(config: Config, known: readonly Host[]): Problem[] {
  const hosts = new Map(known.map((host) => [host.name, host]));
  const credentials = [...config.credentials.values()].map(({ name, picks }) => ({
    section: 'credentials',
    name,
    picks,
  }));
  return [...credentials, ...config.deliveries].flatMap(({ section, name, picks }) => {
    const team = teamFor(config.settings, name);
    if (!team || !Array.isArray(picks?.selector)) return [];
    const byName = Array.isArray(team.clusters.selector);
    return picks.selector.flatMap((cluster, index) =>
      problemIf(
        (byName || hosts.has(cluster)) && !team.clusters(hosts.get(cluster) ?? { name: cluster, labels: {} }),
        [section, name, 'clusters', index],
        `The cluster "${cluster}" is outside teams.${team.name}.clusters, so it is left out. Remove it, or ask an administrator to change that limit.`,
        true,
      ),
    );
  });
}
