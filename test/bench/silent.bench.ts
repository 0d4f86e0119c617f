import { fraction } from '../../shared/lib/hash.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import type { Bench, Figure } from './bench.ts';
import { Cloud, SLOTS_EACH } from './cloud/cloud.ts';
import { ASSUMPTIONS } from './cloud/services.ts';

const isStricken = (name: string): boolean => fraction(`silent ${name}`) < 0.3;

/** The virtual seconds until the clusters that are never stricken have done each thing. */
async function secondsForHealthy(size: number, strike: boolean) {
  const cloud = await new Cloud(size).fill();
  await cloud.runUntilIdle();
  if (strike) for (const name of cloud.names.filter(isStricken)) cloud.services.silent.add(`https://${name}.invalid`);
  const healthy = cloud.names.filter((name) => !isStricken(name));
  const resync = await cloud.carryOut({ action: 'sync' }, healthy);
  const later = cloud.clock.now() + MINUTE;
  await cloud.runUntil(() => cloud.clock.now() >= later);
  return { resync, rotation: await cloud.carryOut({ action: 'rotate', urgent: true }, healthy) };
}

const bench: Bench = async ({ quick }) => {
  const size = quick ? 30 : 1000;
  const [calm, stricken] = [await secondsForHealthy(size, false), await secondsForHealthy(size, true)];
  return {
    method: `Simulated: ${size} clusters of ${SLOTS_EACH} slots are all asked to resync, then to rotate. Timed until the healthy 70% are done, when the rest answer and when they have just gone silent. With ${ASSUMPTIONS}.`,
    figures: Object.keys(calm).flatMap((work): Figure[] => [
      { label: `${work}, all answering`, value: calm[work], unit: 's' },
      { label: `${work}, 30% silent`, value: stricken[work], unit: 's' },
      { label: `${work}, ratio`, value: stricken[work] / calm[work], unit: 'times', target: { atMost: 1.2 } },
    ]),
  };
};
export default bench;
