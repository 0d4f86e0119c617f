import pMap, { pMapSkip } from 'p-map';
import { Pending } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { parseVersionId } from '../store/version.ts';
import { loadInventory } from './inventory.ts';
import { hasOwnLogin } from './recovery.ts';
import { loadSlot } from './states.ts';

/**
 * The generations of our own access that the fleet uses or is about to, as far as ending this name's access needs to know.
 * `others`: the other names that have a token in its cluster.
 */
export async function accessInUse(
  deps: EngineDeps,
  name: string,
  others: readonly string[],
): Promise<{ names: Set<string>; generations: Set<string> }> {
  const inventory = await loadInventory(deps);
  const { entries, uninstall } = inventory.membership;
  if (!entries) throw new Pending('waiting for the clusters of a new table to be recovered');
  const logins = entries.flatMap((entry) =>
    [entry.adding?.login, ...entry.members.map(({ login }) => login)].flatMap((login) =>
      login?.own ? { name: entry.name, version: login.version } : [],
    ),
  );
  const renewals = await Promise.all(
    [name, ...inventory.formersOf(name)].map(async (cluster) => {
      const login = inventory.seats.get(cluster)?.member.login;
      if (!login?.own) return [];
      const record = await loadSlot(deps, { cluster, credential: ACCESS_CREDENTIAL }, inventory);
      if (cluster === name && !record?.current && !parseVersionId(login.version))
        throw new Pending(`waiting for a pass to see which token ${name} is reached with`);
      // Until a pass has used a new login, the record is still that of the one before.
      return record?.mirror === login.secret ? [record.current, record.intent, ...record.replaced] : [];
    }),
  );
  const values = [...logins.map(({ version }) => parseVersionId(version)), ...renewals.flat()];
  // A name that a lagging listing kept from a new table is not gone: it has yet to be found.
  const strangers = uninstall ? [] : others.filter((other) => !entries.some((entry) => entry.name === other));
  const unfound = await pMap(strangers, async (other) => ((await hasOwnLogin(deps, other)) ? other : pMapSkip), {
    concurrency: 4,
  });
  return {
    names: new Set([...logins.map((login) => login.name), ...unfound]),
    generations: new Set(values.flatMap((value) => value?.generation ?? [])),
  };
}
