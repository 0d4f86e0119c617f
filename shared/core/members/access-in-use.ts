import { Pending } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { parseVersionId } from '../store/version.ts';
import { loadInventory } from './inventory.ts';
import { loadSlot } from './states.ts';

/** The generations of our own access that the fleet uses or is about to, as far as ending this name's access needs to know. */
export async function accessInUse(
  deps: StoreDeps,
  name: string,
): Promise<{ names: Set<string>; generations: Set<string> }> {
  const inventory = await loadInventory(deps);
  const { entries } = inventory.membership;
  if (!entries) throw new Pending('waiting for the clusters of a new table to be recovered');
  const logins = entries.flatMap((entry) =>
    [entry.adding?.login, ...entry.members.map(({ login }) => login)].flatMap((login) =>
      login?.own ? { name: entry.name, version: login.version } : [],
    ),
  );
  const holders = [name, ...inventory.formersOf(name)].filter(
    (cluster) => inventory.seats.get(cluster)?.member.login?.own,
  );
  const records = await Promise.all(
    holders.map((cluster) => loadSlot(deps, { cluster, credential: ACCESS_CREDENTIAL }, inventory)),
  );
  const unseen = holders.find(
    (cluster, index) =>
      !records[index]?.current && !parseVersionId(inventory.seats.get(cluster)?.member.login?.version),
  );
  if (unseen === name) throw new Pending(`waiting for a pass to see which token ${name} is reached with`);
  const values = [
    ...logins.map(({ version }) => parseVersionId(version)),
    // Until a pass has used a new login, the record is still that of the one before.
    ...records.flatMap((record, index) =>
      record?.mirror === inventory.seats.get(holders[index] ?? '')?.member.login?.secret
        ? [record?.current, record?.intent, ...(record?.replaced ?? [])]
        : [],
    ),
  ];
  return {
    names: new Set(logins.map((login) => login.name)),
    generations: new Set(values.flatMap((value) => value?.generation ?? [])),
  };
}
