import { fraction } from '../../shared/lib/hash.ts';
import { HOUR, MINUTE } from '../../shared/model/duration.ts';
import type { Bench } from './bench.ts';
import { Cloud, SLOTS_EACH } from './cloud/cloud.ts';
import { ASSUMPTIONS, QUOTAS } from './cloud/services.ts';
import { STACK } from './cloud/stack.ts';

/** A rotation is two writes: stage, then promote. */
const BEST_RATE = QUOTAS.write / 2;

async function rotateAll(size: number) {
  const slots = size * SLOTS_EACH;
  const cloud = await new Cloud(size, (index) => (fraction(`cap ${index}`) < 0.1 ? HOUR : Infinity)).fill();
  await cloud.runUntilIdle();
  const { publications, expiries } = cloud.secrets;
  const soonest = [...expiries].sort(([, a], [, b]) => a - b).slice(0, slots / 20);
  publications.length = 0;
  const { services } = cloud;
  services.calls.clear();
  const seconds = await cloud.carryOut({ action: 'rotate', urgent: true });
  const published = publications.length;
  const rotated = [...new Set(publications.map(({ mirror }) => mirror))];
  if (rotated.length !== slots) throw new Error(`only ${rotated.length} of ${slots} slots were rotated`);
  const early = new Set(rotated.slice(0, slots / 5));
  const lapsed =
    publications.filter(({ at, replacedExpiry }) => replacedExpiry < at).length +
    [...expiries.values()].filter((expiry) => expiry < cloud.clock.now()).length;
  return {
    method: `Simulated: one request to rotate ${slots} slots in ${size} clusters, a tenth of which grant tokens for an hour. The functions' own code runs ${STACK.concurrency} at a time on batches of ${STACK.batchSize}, with ticks, resyncs and sweeps going on, under ${ASSUMPTIONS}. The quota allows ${BEST_RATE} rotations a second; renewals that fall due meanwhile count among them.`,
    figures: [
      { label: 'time', value: (seconds * 1000) / MINUTE, unit: 'minutes' },
      { label: 'rate', value: published / seconds / BEST_RATE, unit: 'of the quota', target: { atLeast: 0.9 } },
      {
        label: 'of the 5% nearest expiry, among the first 20% done',
        value: (100 * soonest.filter(([mirror]) => early.has(mirror)).length) / soonest.length,
        unit: '%',
        target: { atLeast: 100 },
      },
      {
        label: 'writes sent, throttled ones included',
        value: (services.callsSoFar('secrets.put') + services.callsSoFar('secrets.promote')) / (2 * published),
        unit: 'times those needed',
      },
      { label: 'expired while in force', value: lapsed, unit: 'values', target: { atMost: 0 } },
    ],
  };
}

const bench: Bench = ({ quick }) => rotateAll(quick ? 40 : 10_000);
export default bench;
