import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { CloudWatchClient } from '@aws-sdk/client-cloudwatch';
import { SQSClient } from '@aws-sdk/client-sqs';
import * as z from 'zod';
import { MINUTE } from '../../shared/model/duration.ts';
import { messageOf } from '../../shared/model/errors.ts';
import { ACCOUNT, awsCalls, awsClientConfig, type AwsCall } from '../servers/aws.ts';
import type { LabState } from '../servers/lab.ts';
import { accessesOf } from './accesses.ts';
import { functionIn, readDeployed, resourcesSchema, type Resources } from './deployed.ts';
import { eventsOf, matches } from './events.ts';
import { Functions } from './functions.ts';
import { askResource, listen, startApi } from './http.ts';
import { permits } from './iam.ts';
import { publishAlarm, publishMetrics } from './monitoring.ts';
import { handOver, receive } from './queue-trigger.ts';

const STEP = 200;

const newsSchema = z.object({
  stack: z.string(),
  resources: resourcesSchema,
  event: z.looseObject({ ResourceProperties: z.looseObject({ ServiceToken: z.string() }) }).optional(),
});

export interface RunnerOptions {
  /** How long a minute of a schedule lasts, in milliseconds. */
  minute?: number;
  /** Told of a call that its function's role does not allow, and of an invocation that fails. */
  complain: (line: string) => void;
}

export interface Runner {
  /** What the functions have logged. */
  logFile: string;
  /** The functions that have made a call, each of which has been judged. */
  judged: ReadonlySet<string>;
  stop: () => Promise<void>;
}

/**
 * A stand-in for all that runs a deployed stack: Lambda, the schedules, the queue's trigger, the event rules and the HTTP
 * API. It knows only what `moto_stacks.py` has deployed. A call is judged after it is made, and is never refused.
 */
export async function startRunner(
  { aws, folder }: LabState,
  { minute = MINUTE, complain }: RunnerOptions,
): Promise<Runner> {
  const [functions, stacks, logFile] = [
    new Functions(aws),
    new Map<string, Resources>(),
    join(folder, 'functions.log'),
  ];
  const cloudWatch = new CloudWatchClient(awsClientConfig(aws, 'LAB'));
  const [firedAt, asked, judged, underWay] = [
    new Map<string, number>(),
    new Set<string>(),
    new Set<string>(),
    new Set<Promise<unknown>>(),
  ];
  let [deployed, seen, running, batches] = [readDeployed([]), 0, true, 0];

  const invoker = (name: string) => (event: unknown) => functions.invoke(deployed, name, event);
  function begin(work: Promise<unknown>): void {
    const watched = work.catch((error: unknown) => complain(messageOf(error))).finally(() => underWay.delete(watched));
    underWay.add(watched);
  }

  function fireSchedules(): void {
    for (const { target, minutes, input } of deployed.schedules) {
      if (Date.now() - (firedAt.get(target) ?? 0) < minutes * minute) continue;
      // As with Scheduler's rates, the first run is at once.
      firedAt.set(target, Date.now());
      begin(invoker(target)(input));
    }
  }

  async function judge(call: AwsCall): Promise<void> {
    const caller = functions.byAccessKey.get(call.accessKeyId);
    if (!caller) return;
    judged.add(caller.name);
    for (const access of accessesOf(call)) {
      const question = JSON.stringify([call.accessKeyId, access]);
      if (!asked.has(question) && !(await permits(caller.policy, access)))
        complain(`the role of ${caller.name} does not allow ${JSON.stringify(access)}`);
      asked.add(question);
    }
  }

  async function followCalls(): Promise<void> {
    const output = functions.newOutput();
    appendFileSync(logFile, output);
    await publishMetrics(cloudWatch, output);
    const calls = await awsCalls(aws, '', seen);
    seen += calls.length;
    for (const event of running ? calls.flatMap(eventsOf) : [])
      for (const { target, pattern } of deployed.rules) if (matches(pattern, event)) begin(invoker(target)(event));
    for (const call of calls) await judge(call);
  }

  async function pollQueues(): Promise<void> {
    if (deployed.triggers.length === 0) await sleep(STEP);
    for (const { target, queue, batchSize, concurrency } of deployed.triggers) {
      while (batches >= concurrency) await sleep(STEP);
      // Lambda polls with the function's own role.
      const [sqs, url] = [
        new SQSClient(awsClientConfig(aws, functions.accessKeyOf(deployed, target))),
        `${aws}/${ACCOUNT}/${queue}`,
      ];
      // The queue may go with its stack meanwhile.
      const messages = await receive(sqs, url, batchSize).catch(() => sleep(STEP, []));
      if (messages.length === 0 || deployed.triggers.length === 0) {
        sqs.destroy();
        continue;
      }
      batches++;
      begin(handOver(sqs, url, messages, invoker(target)).finally(() => (batches--, sqs.destroy())));
    }
  }

  async function repeat(work: () => Promise<unknown>): Promise<void> {
    while (running) await work().catch((error: unknown) => sleep(STEP, complain(messageOf(error))));
  }

  const api = await startApi(() => deployed.routes.map(({ key, target }) => ({ key, invoke: invoker(target) })));
  const door = await listen(async (_request, body) => {
    const { stack, resources, event } = newsSchema.parse(JSON.parse(body));
    stacks.set(stack, resources);
    deployed = readDeployed([...stacks.values()].flatMap((each) => Object.values(each)));
    if (!event) for (const alarm of deployed.alarms) await publishAlarm(cloudWatch, alarm);
    const reply = event && (await askResource(invoker(functionIn(event.ResourceProperties.ServiceToken)), event));
    return { statusCode: 200, body: JSON.stringify(reply ?? {}) };
  });
  await fetch(`${aws}/_lab/runner`, { method: 'POST', body: JSON.stringify({ url: door.url, api: api.url, folder }) });
  const loops = [repeat(pollQueues), repeat(() => Promise.all([followCalls(), sleep(STEP).then(fireSchedules)]))];
  return {
    logFile,
    judged,
    async stop() {
      running = false;
      await Promise.all(loops);
      await Promise.all(underWay);
      await followCalls();
      await functions.stop();
      for (const each of [api, door]) each.close();
    },
  };
}
