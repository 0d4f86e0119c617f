import { setTimeout as sleep } from 'node:timers/promises';
import { addCluster } from '../../shared/features/clusters/add.ts';
import { SECOND } from '../../shared/model/duration.ts';

/**
 * Runs no pass from the moment that the named renewal comes due, and gives the credentials whose tokens the API server
 * refuses just before the margin ends, and `leeway` after it.
 */
export async function sitOutMargin(wheel, credentials, leeway) {
  const { hub } = wheel.clusters;
  await wheel.configure({ settings: { rights: 'minimal' }, credentials });
  await addCluster(wheel.context, 'hub', hub.login, {});
  await wheel.run();
  const { outageMargin, slots } = (await wheel.cli(['status', '--json'])).json;
  const tokens = await Promise.all(slots.map(async ({ credential }) => (await wheel.mirror(credential, 'hub')).token));
  const { renewAt } = slots.find(({ credential }) => credential === outageMargin.credential);
  const refusedAt = async (offset) => {
    await sleep(Math.max(0, Date.parse(renewAt) + outageMargin.seconds * SECOND + offset - Date.now()));
    const accepted = await Promise.all(tokens.map((token) => wheel.accepts(token, hub)));
    return slots.filter((_, index) => !accepted[index]).map(({ credential }) => credential);
  };
  return { named: outageMargin.credential, under: await refusedAt(-8 * SECOND), over: await refusedAt(leeway) };
}
