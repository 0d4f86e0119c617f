import { randomBytes } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { dynamoTable } from '../adapters/aws/table.ts';
import { compileStored } from '../config/compile.ts';
import type { Clock } from '../lib/clock.ts';
import type { AwsOptions } from '../model/aws/calls.ts';
import type { Deployment } from '../model/names.ts';
import type { Kinds } from '../ports/integration.ts';
import type { Log, Queue, StoreDeps } from '../ports/services/deps.ts';
import type { Table } from '../ports/services/table.ts';
import { kinds as allKinds } from './kinds.ts';

export const systemClock: Clock = {
  now: () => Date.now(),
  sleep: (milliseconds) => sleep(milliseconds),
  timeout(milliseconds) {
    const signal = AbortSignal.timeout(Math.ceil(milliseconds));
    // Every call of a pass listens to it.
    setMaxListeners(0, signal);
    return signal;
  },
};

export function newId(): string {
  return randomBytes(8).toString('hex');
}

const silent: Log = { info: () => undefined, warn: () => undefined };

export interface StoreDepsOptions {
  aws?: AwsOptions | undefined;
  kinds?: Kinds | undefined;
  log?: Log | undefined;
  queue?: Queue | undefined;
  table?: Table | undefined;
}

/** The table and the clock, and nothing that reaches a secret or a cluster. */
export function openStoreDeps(
  deployment: Deployment,
  { aws, kinds = allKinds, log = silent, queue, table = dynamoTable(deployment.name, aws) }: StoreDepsOptions = {},
): StoreDeps {
  return {
    deployment,
    clock: systemClock,
    newId,
    table,
    queue,
    log,
    kinds,
    compile: (document) => compileStored(document, kinds),
  };
}
