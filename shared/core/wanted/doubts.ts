import { digest } from '../../lib/hash.ts';
import { suggest } from '../../model/errors.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import { matcherOf, type Matcher } from '../../model/selector.ts';
import type { Team } from '../../model/settings.ts';
import { teamOf } from '../../model/teams.ts';
import type { Inventory } from '../members/inventory.ts';

/** A declaration whose choice of clusters looks like a typo. */
export interface Doubt {
  /** `credentials`, a section of deliveries, `discover` or `adopt`. */
  section: string;
  /** The declaration's name, or a finder's kind. */
  name: string;
  /** The names in its list that no cluster has. Empty: it is a label selector, and selects nothing. */
  unknown: string[];
  reason: string;
}

function doubtOf(inventory: Inventory, section: string, name: string, picks: Matcher | undefined): Doubt[] {
  if (!picks) return [];
  const { selector } = picks;
  const clusters = [...inventory.clusters.values()];
  if (!Array.isArray(selector)) {
    if (clusters.length === 0 || clusters.some(picks)) return [];
    const team = teamOf(inventory.config, name);
    const limit = typeof picks.within === 'string' ? picks.within : JSON.stringify(picks.within);
    const within = picks.within ? ` within teams.${team ?? ''}.clusters (${limit})` : '';
    const reason = `${section}.${name} selects no cluster${within}. Check its selector against \`tokenwheel clusters list\`.`;
    return [{ section, name, unknown: [], reason }];
  }
  const unknown = selector.filter((cluster) => cluster !== AWS_CLUSTER && !inventory.clusters.has(cluster));
  const [first] = unknown;
  if (first === undefined) return [];
  const more = unknown.length > 1 ? ` (and ${unknown.length - 1} more)` : '';
  const nearest = suggest(first, [...inventory.clusters.keys()]);
  const reason = `${section}.${name} names the cluster "${first}"${more}, which is not in the fleet. ${nearest}`;
  return [{ section, name, unknown, reason }];
}

/** Why a team's own limit on clusters looks like a typo, if it does. */
export function doubtAboutLimit(inventory: Inventory, { name, clusters }: Team): string | undefined {
  return inventory.once(
    `limit ${name}`,
    () => doubtOf(inventory, 'teams', `${name}.clusters`, matcherOf(clusters.selector))[0]?.reason,
  );
}

export function doubtsAbout(inventory: Inventory): readonly Doubt[] {
  const { credentials, deliveries, finders } = inventory.config;
  return inventory.once(doubtsAbout, () => [
    ...[...credentials.values()].flatMap(({ name, picks }) => doubtOf(inventory, 'credentials', name, picks)),
    ...deliveries.flatMap(({ section, name, picks }) => doubtOf(inventory, section, name, picks)),
    ...finders.flatMap(({ finder, picks }) => doubtOf(inventory, finder.section, finder.kind, picks)),
  ]);
}

/** An edit of a team's `clusters` is an edit of its entries' selectors. */
function choiceOf(picks: Matcher | undefined): unknown {
  return picks?.within ? [picks.selector, picks.within] : picks?.selector;
}

/** A digest of the selectors that say where a configured credential or delivery belongs. Undefined if there is none. */
export function selectorsOf(inventory: Inventory, section: string, name: string): string | undefined {
  const { credentials, deliveries } = inventory.config;
  const all = inventory.once(selectorsOf, () => {
    const selectorOf = (credential: string = ''): unknown => choiceOf(credentials.get(credential)?.picks);
    return new Map([
      ...[...credentials.keys()].map((key) => [`credentials.${key}`, digest([selectorOf(key)])] as const),
      ...deliveries.map(
        (one) =>
          [
            `${one.section}.${one.name}`,
            digest([choiceOf(one.picks ?? one.limits?.clusters), selectorOf(one.spec.from)]),
          ] as const,
      ),
    ]);
  });
  return all.get(`${section}.${name}`);
}
