import { run } from '../../shared/features/apply/run.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { uninstall } from '../../shared/features/uninstall/uninstall.ts';
import type { Bench, Figure } from './bench.ts';
import { Cloud } from './cloud/cloud.ts';

const COMMANDS = [
  [
    'run --resync',
    10,
    async (context) => (await run(context, { resync: true })).slots.every(({ state }) => state === 'ready'),
  ],
  ['rotate', 20, async (context) => (await rotate(context, { credential: 'app-0' })).state === 'done'],
  ['uninstall', 50, async (context) => (await uninstall(context, { confirm: async () => true })).state === 'done'],
];

async function callsEach(size: number, cloud: Cloud): Promise<Figure[]> {
  const copy = { from: 'app-0', metadata: { namespace: 'default', name: 'copy' } };
  await cloud.fill({ slots: 1, secrets: { copy } });
  await cloud.runUntilIdle();
  const { services } = cloud;
  const figures: Figure[] = [];
  for (const [label, atMost, command] of COMMANDS) {
    services.throttled.clear();
    const calls = await cloud.callsOf(async () => {
      if (!(await command({ deps: services.connect(), actor: 'bench' }))) throw new Error(`${label} did not finish`);
    });
    const value = (services.callsSoFar('', calls) - services.callsSoFar('', services.throttled)) / size;
    figures.push({ label, value, unit: 'calls a cluster', target: { atMost } });
  }
  return figures;
}

const bench: Bench = async ({ quick }) => {
  const size = quick ? 10 : 200;
  const figures = await callsEach(size, new Cloud(size));
  const { value, unit } = (await callsEach(size, new Cloud(size).keepTokensCached())).at(-1);
  return {
    method: `Simulated: each command does its own passes over ${size} clusters, with one slot and one delivery each. All calls to the table, Secrets Manager, the queue and the bus count, but not the repeats of a throttled one.`,
    figures: [...figures, { label: "uninstall, waiting for the API servers' caches", value, unit }],
  };
};
export default bench;
