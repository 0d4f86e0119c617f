import { markDue } from '../../shared/core/store/schedule.ts';
import { SECOND } from '../../shared/model/duration.ts';
import { envelopesFor } from '../../shared/model/messages/queue.ts';
import { AWS_CLUSTER } from '../../shared/model/names.ts';
import type { Bench, Figure } from './bench.ts';
import { Cloud, eventFor, SLOTS_EACH } from './cloud/cloud.ts';
import { ASSUMPTIONS } from './cloud/services.ts';
import { STACK } from './cloud/stack.ts';
import { cpuSeconds, RUNTIME_MEGABYTES, weigh } from './cloud/weigh.ts';

/** Each function's hardest invocation, cold: the sweep, a tick with all due, and a full batch with the pass that lists the fleet. */
async function weighFunctions(cloud: Cloud) {
  const batch = envelopesFor([AWS_CLUSTER, ...cloud.names])
    .map(({ message }) => message)
    .slice(0, STACK.batchSize);
  const sweep = await weigh(cloud, () => cloud.invoke('sweep'));
  await markDue(cloud.twins, cloud.names);
  const dispatch = await weigh(cloud, () => cloud.invoke('dispatch'));
  return { sweep, dispatch, reconcile: await weigh(cloud, () => cloud.invoke('reconcile', eventFor(batch))) };
}

async function measure(size: number) {
  const cloud = await new Cloud(size).fill();
  await cloud.runUntilIdle();
  const [calls, cpu] = [cloud.services.callsSoFar(), cpuSeconds()];
  cloud.services.throttled.clear();
  const seconds = await cloud.carryOut({ action: 'sync' });
  const burst = { seconds, throttled: cloud.services.callsSoFar('table.', cloud.services.throttled) / size };
  const perCluster = {
    calls: (cloud.services.callsSoFar() - calls) / size,
    ms: (1000 * (cpuSeconds() - cpu)) / size,
  };
  const functions = await weighFunctions(cloud);
  const KB = (1024 * Math.max(...Object.values(functions).map(({ megabytes }) => megabytes))) / size;
  return { size, burst, perCluster: { ...perCluster, KB }, functions, longest: cloud.longest };
}

const LABELS = { calls: 'calls of a resync', ms: 'processor time of a resync', KB: "hungriest function's memory" };

const bench: Bench = async ({ quick }) => {
  const sizes = quick ? [10, 100] : [100, 1000, 10_000];
  // Once for nothing, so that the first size does not pay for compiling.
  await measure(sizes[0]);
  const fleets = [];
  for (const size of sizes) fleets.push(await measure(size));
  const [smallest, largest] = [fleets[0], fleets.at(-1)];
  const growth = Object.entries(LABELS).flatMap(([unit, label]): Figure[] => [
    ...fleets.map(({ size, perCluster }) => ({
      label: `${label}, ${size} clusters`,
      value: perCluster[unit],
      unit: `${unit} a cluster`,
    })),
    {
      label: `${label}, growth`,
      value: Math.max(...fleets.slice(1).map(({ perCluster }) => perCluster[unit])) / smallest.perCluster[unit],
      unit: 'times',
      target: { atMost: 1.5 },
    },
  ]);
  const limits = Object.entries(largest.functions).flatMap(([name, { seconds, megabytes }]): Figure[] => [
    {
      label: `${name}, ${largest.size} clusters`,
      value: Math.max(seconds, largest.longest[name] / SECOND),
      unit: 's',
      target: { atMost: STACK.timeouts[name] / SECOND },
    },
    {
      label: `${name}, ${largest.size} clusters`,
      value: RUNTIME_MEGABYTES + megabytes,
      unit: 'MB',
      target: { atMost: STACK.megabytes },
    },
  ]);
  return {
    method: `Simulated: the functions' own code over the in-memory twins, for clusters of ${SLOTS_EACH} slots, with ${ASSUMPTIONS}. Processor time includes the twins' and leaves out the SDK's. A function's time is its longest in the run, or its hardest invocation with processor time stretched to Lambda's share at ${STACK.megabytes} MB. Its memory is its live heap, sampled, and its largest read, on an assumed ${RUNTIME_MEGABYTES} MB of runtime.`,
    figures: [
      ...growth,
      ...limits,
      { label: `a resync of all ${largest.size}`, value: largest.burst.seconds, unit: 's' },
      { label: 'throttled by a partition meanwhile', value: largest.burst.throttled, unit: 'calls a cluster' },
    ],
  };
};
export default bench;
