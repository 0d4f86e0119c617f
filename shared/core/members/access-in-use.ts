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
  return {
    names: new Set(logins.map((login) => login.name)),
    generations: new Set(values.flatMap((value) => value?.generation ?? [])),
  };
}
