import { type Inventory } from '../../core/members/inventory.ts';
import { teamOf } from '../../model/teams.ts';

/** Warns of entries that would lose their team's limits, as when a team's file is given for the main one. */
export function droppedTeams({ config }: Inventory, { config: current }: Inventory): string[] {
  const names = [...config.credentials.keys(), ...config.deliveries.map(({ name }) => name)];
  const teams = new Set(names.flatMap((name) => (teamOf(config, name) === undefined && teamOf(current, name)) || []));
  return [...teams].map(
    (team) =>
      `teams.${team} is not in this configuration, so its entries would have no limits. If this is the team's file, give the main file instead.`,
  );
}
