import { CreateQueueCommand, SQSClient } from '@aws-sdk/client-sqs';
import { Command } from 'commander';
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap from 'p-map';
import * as z from 'zod';
import { build } from '../../lab/servers/build.ts';
import { openDeployment, type LabDeployment } from '../../lab/servers/deployment.ts';
import { eventually } from '../../lab/servers/eventually.ts';
import { CLUSTER_NAMES, startLab } from '../../lab/servers/lab.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { history } from '../../shared/features/history/history.ts';
import { bundle } from '../simulation/bundle.ts';
import { accepts, Consumer, type Slot } from './consumer.ts';
import { Crew } from './crew.ts';
import { startTap, type Tap } from './tap.ts';

process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= 'true';

const FUNCTION_TIMEOUT = 30_000;
/** An API server goes on accepting a revoked token for ten seconds. */
const TOKEN_CACHE = 12_000;
const MINUTES_TO_JUDGE_HEAP = 10;
const MOST_HEAP_GROWTH = 1.15;

const options = z
  .object({
    minutes: z.coerce.number().positive(),
    slots: z.coerce.number().int().min(1),
    rights: z.enum(['minimal', 'full']),
  })
  .parse(
    new Command('npm run soak --')
      .description(
        'Rotates without pause on real servers, while workers are killed and API servers stop, freeze and restart.',
      )
      .option('--minutes <minutes>', 'how long the faults go on', '20')
      .option('--slots <slots>', 'how many slots, each with a delivery to another cluster', '200')
      .option('--rights <rights>', 'minimal or full', 'minimal')
      .parse()
      .opts(),
  );

type Lab = Awaited<ReturnType<typeof startLab>>;

function configure(wheel: LabDeployment, slots: Slot[], renewAt: string): Promise<void> {
  const { namespace } = wheel;
  const each = (declare: (slot: Slot) => object): object =>
    Object.fromEntries(slots.map((slot) => [slot.name, declare(slot)]));
  return wheel.configure({
    settings: { settle: '10s', minInterval: '20s', resync: '2m', rights: options.rights },
    // No token expires during the run, so one that is dead was revoked.
    credentials: each(({ name, source }) => ({
      clusters: [source.name],
      serviceAccountToken: { namespace, name, create: true },
      ttl: '24h',
      renewAt,
      overlap: '5s',
    })),
    secrets: each(({ name, target }) => ({ from: name, clusters: [target.name], metadata: { namespace, name } })),
  });
}

async function startCrew(wheel: LabDeployment, tap: Tap): Promise<Crew> {
  const Attributes = { FifoQueue: 'true', VisibilityTimeout: String(FUNCTION_TIMEOUT / 1000) };
  const queue = await new SQSClient(wheel.aws).send(
    new CreateQueueCommand({ QueueName: `${wheel.name}.fifo`, Attributes }),
  );
  return new Crew(await bundle(new URL('worker.ts', import.meta.url)), {
    ...wheel.env,
    AWS_ENDPOINT_URL: tap.url,
    TOKENWHEEL_ACCOUNT: wheel.deps.deployment.account,
    TOKENWHEEL_QUEUE_URL: tap.url + new URL(queue.QueueUrl ?? '').pathname,
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
    SOAK_TIMEOUT: String(FUNCTION_TIMEOUT),
  });
}

/** One API server at a time is frozen, stopped or restarted. Gives how often. */
async function disturb(lab: Lab, until: number, starting: Set<string>): Promise<number> {
  for (let outages = 0; ; outages++) {
    await sleep(Math.max(0, Math.min(randomInt(15_000, 45_000), until - Date.now())));
    if (Date.now() >= until) return outages;
    const name = CLUSTER_NAMES[randomInt(CLUSTER_NAMES.length)] ?? 'hub';
    const cluster = lab.clusters[name];
    const fault = (['freeze', 'stop', 'restart'] as const)[outages % 3];
    console.error(`${fault} ${name}`);
    if (fault === 'freeze') {
      cluster.freeze();
      await sleep(randomInt(5_000, 40_000));
      cluster.thaw();
      continue;
    }
    // Until it is ready, an API server may refuse any service account's token.
    starting.add(name);
    await cluster.stop();
    if (fault === 'stop') await sleep(randomInt(5_000, 30_000));
    await cluster.restart();
    starting.delete(name);
  }
}

/** The median heap in the second and last quarters of the run, in MiB. The first is warm-up. */
function heapGrowth({ heap }: Crew, from: number, until: number): { early: number; late: number } {
  const median = (quarter: number): number => {
    const inside = heap.filter(({ at }) => Math.floor((4 * (at - from)) / (until - from)) === quarter);
    return (inside.map(({ bytes }) => bytes).sort((a, b) => a - b)[inside.length >> 1] ?? Number.NaN) / 2 ** 20;
  };
  return { early: median(1), late: median(3) };
}

async function soak(lab: Lab, tap: Tap): Promise<boolean> {
  const clusters = CLUSTER_NAMES.map((name) => lab.state.clusters[name]);
  const at = (index: number): Slot['source'] => clusters[index % clusters.length] as Slot['source'];
  const slots = Array.from({ length: options.slots }, (_, index) => ({
    name: `slot-${index}`,
    source: at(index),
    target: at(index + 1),
  }));
  const wheel = await openDeployment(lab.state);
  await configure(wheel, slots, '40s');
  await build('cli');
  for (const name of CLUSTER_NAMES) {
    const { code, stderr } = await wheel.cli([
      'clusters',
      'add',
      name,
      '--kubeconfig',
      wheel.clusters[name].kubeconfigFile,
    ]);
    if (code !== 0) throw new Error(stderr);
  }
  const [crew, consumer] = [await startCrew(wheel, tap), new Consumer(wheel)];
  try {
    const from = Date.now();
    const until = from + options.minutes * 60_000;
    const starting = new Set<string>();
    let consuming = true;
    const consumption = (async () => {
      for (; consuming; await sleep(2000))
        await pMap(slots, (slot) => consumer.use(slot, () => starting.has(slot.source.name)), { concurrency: 4 });
    })();
    const outages = await disturb(lab, until, starting);

    console.error('the faults have stopped; waiting for the last revocations');
    crew.killing = false;
    await configure(wheel, slots, '66%');
    const countAnchors = async (): Promise<number> =>
      (await pMap(clusters, (cluster) => consumer.anchors(cluster))).reduce<number>(
        (sum, count) => sum + (count ?? Number.NaN),
        0,
      );
    const isCalm = async (): Promise<boolean> => {
      const status = await loadStatus(wheel.deps);
      return (
        [...status.slots, ...status.deliveries].every(({ state }) => state === 'ready') &&
        (await countAnchors()) === slots.length
      );
    };
    const converged = await eventually(isCalm, { timeout: 720_000, interval: 3000 }).catch(() => false);
    await sleep(TOKEN_CACHE);
    consuming = false;
    await consumption;

    const current = await pMap(slots, (slot) => consumer.mirrored(slot), { concurrency: 4 });
    const delivered = await pMap(slots, (slot) => consumer.delivered(slot), { concurrency: 4 });
    const wrong = await pMap(
      tap.tokens,
      async ([token, server]) =>
        (await accepts(clusters.find((cluster) => cluster.server === server) as Slot['source'], token)) !==
          current.includes(token) && token,
      { concurrency: 4 },
    );
    const elsewhere = [...tap.services].filter(([service]) => service !== 'secretsmanager');
    const rotations = (await history(wheel.deps)).filter(({ action }) => action === 'rotated').length;
    const { early, late } = heapGrowth(crew, from, until);
    const faults = {
      'refusals of a published token':
        consumer.refusals.length + wrong.filter((token) => token && current.includes(token)).length,
      'live tokens that should be dead': wrong.filter((token) => token && !current.includes(token)).length,
      'anchors left over': (await countAnchors()) - slots.length,
      'deliveries that are behind': slots.filter((_, index) => !current[index] || delivered[index] !== current[index])
        .length,
      'log lines with a token': crew.logLinesWithToken,
      'requests with a token to anything but Secrets Manager': elsewhere.reduce(
        (sum, [, { withToken }]) => sum + withToken,
        0,
      ),
      'workers that ended by themselves': crew.crashes,
    };
    console.log(
      `${options.minutes} minutes, ${slots.length} slots, ${options.rights} rights: ${rotations} rotations in history, ${tap.tokens.size} tokens, ${consumer.uses} logins, ${crew.kills} kills, ${outages} outages.`,
    );
    console.log(
      `Searched: ${crew.logLines} log lines; requests to ${elsewhere.map(([service, { requests }]) => `${service} ${requests}`).join(', ')}.`,
    );
    for (const [what, count] of Object.entries(faults)) console.log(`${String(count).padStart(6)} ${what}`);
    for (const refusal of consumer.refusals) console.log(`       refused: ${refusal}`);
    const tooShort = options.minutes < MINUTES_TO_JUDGE_HEAP;
    const flat = tooShort || late <= early * MOST_HEAP_GROWTH;
    console.log(
      tooShort
        ? 'The run is too short to judge memory.'
        : `Heap of the worker that was spared: ${early.toFixed(1)} MiB in the second quarter, ${late.toFixed(1)} MiB in the last.`,
    );
    console.log(converged ? 'Every slot and delivery became ready.' : 'It did not converge.');
    const exercised = tap.tokens.size > slots.length && consumer.uses > 0;
    return converged && exercised && Object.values(faults).every((count) => count === 0) && flat;
  } finally {
    crew.stop();
  }
}

const lab = await startLab(console.error);
const tap = await startTap(lab.state.aws);
try {
  const passed = await soak(lab, tap);
  console.log(passed ? 'Passed.' : 'FAILED.');
  process.exitCode = passed ? 0 : 1;
} finally {
  tap.close();
  await lab.stop();
}
process.exit();
