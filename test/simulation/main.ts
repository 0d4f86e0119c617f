import { once } from 'node:events';
import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { Command } from 'commander';
import * as z from 'zod';
import type { Failure, Share, Tally } from './batch.ts';
import { bundleSimulation, type Simulation } from './bundle.ts';
import { EXCUSES } from './checker/excuses.ts';
import { describe, MINUTE } from './history.ts';

const whole = z.coerce.number().int().min(0);
const options = z
  .object({
    count: whole.optional(),
    minutes: z.coerce.number().positive().optional(),
    from: whole,
    threads: whole.min(1),
    seed: whole.optional(),
  })
  .parse(
    new Command('npm run simulate --')
      .description('Plays seeded histories of faults against the real engine, and checks the promises.')
      .option('--count <histories>', 'how many to play (1000, unless --minutes is given)')
      .option('--minutes <minutes>', 'how long to play')
      .option('--from <seed>', 'the first seed', '1')
      .option('--threads <threads>', 'how many to play at once', String(availableParallelism()))
      .option('--seed <seed>', 'play this one, and print every write')
      .parse()
      .opts(),
  );

const file = await bundleSimulation();
const { generate, play, shrink }: Simulation = await import(file.href);

async function replay(seed: number): Promise<void> {
  const { violation } = await play(generate(seed));
  const history = violation ? await shrink(generate(seed), violation.rule) : generate(seed);
  const trace: string[] = [];
  const outcome = await play(history, trace);
  console.log([...trace, describe(history), JSON.stringify(outcome)].join('\n'));
  process.exitCode = violation ? 1 : 0;
}

async function report(failures: Failure[]): Promise<void> {
  for (const rule of new Set(failures.map((failure) => failure.rule))) {
    const alike = failures.filter((failure) => failure.rule === rule);
    const [{ history, detail }] = alike as [Failure];
    console.log(`\nBroken: promise ${rule} (${detail})`);
    console.log(
      `Seeds (${alike.length}): ${alike
        .slice(0, 12)
        .map((failure) => failure.history.seed)
        .join(' ')}`,
    );
    console.log(describe(await shrink(history, rule)));
    console.log(`For every write: npm run simulate -- --seed ${history.seed}`);
  }
}

async function playMany({ from, threads, minutes, count = minutes ? Infinity : 1000 }: typeof options): Promise<void> {
  const started = Date.now();
  const tallies = await Promise.all(
    Array.from({ length: threads }, async (_, index): Promise<Tally> => {
      const deadline = started + (minutes ?? Infinity) * MINUTE;
      const share: Share = { first: from + index, stride: threads, end: from + count, deadline };
      const resourceLimits = { maxYoungGenerationSizeMb: 192 };
      return (await once(new Worker(file, { workerData: { share }, execArgv: [], resourceLimits }), 'message'))[0];
    }),
  );
  const seconds = Math.round((Date.now() - started) / 1000);
  const sum = (key: Exclude<keyof Tally, 'failures' | 'excuses'>): string =>
    tallies.reduce((total, tally) => total + tally[key], 0).toLocaleString('en');
  const failures = tallies.flatMap((tally) => tally.failures);
  console.log(
    `${sum('histories')} histories in ${seconds} s on ${threads} threads: ${sum('passes')} passes, ${sum('calls')} calls, ${sum('faults')} faulty calls, ${failures.length} broken promises.`,
  );
  console.log(`${sum('beyond')} ended with a frozen delete of something declared again, where the promises stop.`);
  const histories = tallies.reduce((total, tally) => total + tally.histories, 0);
  for (const [excuse, meaning] of Object.entries(EXCUSES)) {
    const uses = tallies.reduce((total, tally) => total + (tally.excuses[excuse] ?? 0), 0);
    console.log(`${((100 * uses) / histories).toFixed(2).padStart(6)}% needed "${excuse}": ${meaning}.`);
  }
  // Last, since cutting a history down can take a minute.
  await report(failures);
  process.exitCode = failures.length > 0 ? 1 : 0;
}

await (options.seed === undefined ? playMany(options) : replay(options.seed));
