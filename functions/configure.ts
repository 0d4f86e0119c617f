import * as z from 'zod';
import { readObject } from '../shared/adapters/aws/objects.ts';
import { checkConfig } from '../shared/config/load.ts';
import type { ConfigDocument } from '../shared/config/schema.ts';
import { CONFIGURATION } from '../shared/core/members/inventory.ts';
import { migrate } from '../shared/core/members/membership.ts';
import { documentHeads, modifyDocument } from '../shared/core/store/documents.ts';
import { loadSchedules, wake } from '../shared/core/store/schedule.ts';
import { storeConfiguration } from '../shared/features/apply/apply.ts';
import { poll, withRetries } from '../shared/lib/retry.ts';
import { loggedReason } from '../shared/model/bugs.ts';
import { HOUR, MINUTE, SECOND } from '../shared/model/duration.ts';
import { InputError } from '../shared/model/errors.ts';
import { jsonOf, parseAs } from '../shared/model/schema.ts';
import type { StoreDeps } from '../shared/ports/services/deps.ts';
import type { Monitoring } from '../shared/ports/services/monitoring.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { lambda, type FunctionDefinition } from './stack.ts';

const REPLY_ATTEMPTS = 4;
/** A new metric takes a minute or two to show. The function has four. */
const UNTIL_SHOWN = { every: 5 * SECOND, within: 150 * SECOND };

/** The functions beside reconcile, each of which needs room to run while it is busy. */
const OTHER_FUNCTIONS = 5;

type Ports = StoreDeps & { monitoring: () => Promise<Monitoring>; lambdaQuota: () => Promise<number> };

const eventSchema = z.object({
  RequestType: z.enum(['Create', 'Update', 'Delete']),
  ResponseURL: z.url(),
  StackId: z.string(),
  RequestId: z.string(),
  LogicalResourceId: z.string(),
  ResourceType: z.string().optional(),
  PhysicalResourceId: z.string().optional(),
  // Read later, so that CloudFormation hears of a fault in them.
  ResourceProperties: z.unknown(),
});
type Event = z.infer<typeof eventSchema>;

const propertiesSchema = z.object({
  Bucket: z.string(),
  Key: z.string(),
  MirrorKey: z.string().optional(),
  // CloudFormation sends numbers as text. A rollback to an earlier release sends none.
  Concurrency: z.coerce.number().optional(),
});

/** The stack's second custom resource, which is its deploy's last step. */
function isFormat({ ResourceType }: Event): boolean {
  return ResourceType === 'Custom::TokenwheelFormat';
}

/** Until now, the new functions have left the table as the earlier ones can read it. */
async function upgrade(deps: StoreDeps): Promise<void> {
  await migrate(deps);
  await wake(deps, (await loadSchedules(deps)).keys());
}

function withMirrorKey(document: ConfigDocument, kmsKeyId: string): ConfigDocument {
  const credentials = Object.entries(document.credentials).map(
    ([name, credential]) => [name, { ...credential, mirror: { kmsKeyId, ...credential.mirror } }] as const,
  );
  return { ...document, credentials: Object.fromEntries(credentials) };
}

/**
 * Lambda takes a trigger that is over the account's quota, and then throttles every function in the account. A first
 * deploy is stopped. A later one may be an urgent fix or a rollback, so it only warns.
 */
async function checkQuota({ lambdaQuota, log }: Ports, { RequestType }: Event, concurrency: number): Promise<void> {
  const quota = await lambdaQuota().catch((error: unknown) => {
    log.warn("Lambda's quota could not be checked", { reason: loggedReason(log, error) });
    return Infinity;
  });
  if (concurrency + OTHER_FUNCTIONS <= quota) return;
  const fits = Math.max(quota - OTHER_FUNCTIONS, 2);
  const reason = `concurrency is ${concurrency}, but Lambda lets this account run ${quota} functions at once in this region. Deploy with \`-c concurrency=${fits}\` (or the construct's concurrency), or raise "Concurrent executions" in Service Quotas.`;
  if (RequestType === 'Create' && concurrency > quota) throw new InputError(reason);
  log.warn('the functions may be throttled', { reason });
}

/** A rollback is an update to the earlier properties, whose asset is still in the bucket. */
async function hold(deps: Ports, event: Event): Promise<void> {
  const { ResourceProperties, StackId } = event;
  const { Bucket, Key, MirrorKey, Concurrency } = parseAs(
    propertiesSchema,
    ResourceProperties,
    "the resource's properties",
  );
  if (Concurrency !== undefined) await checkQuota(deps, event, Concurrency);
  const { document } = checkConfig(jsonOf(await readObject(Bucket, Key), Infinity), Key, deps.kinds);
  const applied = MirrorKey === undefined ? document : withMirrorKey(document, MirrorKey);
  await storeConfiguration(deps, { document: applied, by: 'stack' }, StackId);
}

/** Leaves the configuration in force, so that nothing becomes unwanted, and lets `apply` change it again. */
async function letGo(deps: StoreDeps, { PhysicalResourceId }: Event): Promise<void> {
  // After a change of name, the old deployment's Delete comes to the new one's function.
  if (PhysicalResourceId !== deps.deployment.name) return;
  const heads = await documentHeads(deps).catch((error: unknown) => {
    // A table that is gone must not keep the stack from going.
    if (error instanceof InputError) return [];
    throw error;
  });
  if (heads.some(({ key }) => key === CONFIGURATION.name))
    await modifyDocument(deps, CONFIGURATION, (stored) => ({ document: stored?.document, by: 'cli' as const }));
}

/**
 * The silence alarms take no data for an outage, and are made after this resource. So the deploy counts as a tick and a
 * sweep, in this period and the one before: the alarms then go off only if the schedules never follow.
 */
async function startTheClocks({ monitoring: open, clock }: Ports): Promise<void> {
  const [monitoring, now] = [await open(), clock.now()];
  await monitoring.record([
    ...[now - 5 * MINUTE, now].map((at) => ({ metric: 'Ticks' as const, value: 1, at })),
    ...[now - HOUR, now].map((at) => ({ metric: 'HeldRemovals' as const, value: 0, at })),
  ]);
  const shown = await poll(clock, UNTIL_SHOWN, async () => {
    const since = now - 10 * MINUTE;
    return (
      ((await monitoring.hasData('Ticks', since)) && (await monitoring.hasData('HeldRemovals', since))) || undefined
    );
  });
  if (!shown) throw new Error('CloudWatch does not show the first data points yet');
}

// middy's cloudformation-response only shapes a return value for CDK's provider framework, which is a second function.
async function reply(deps: StoreDeps, event: Event, failure: string | undefined): Promise<void> {
  const { StackId, RequestId, LogicalResourceId } = event;
  // An earlier release takes a Delete with the deployment's name for the configuration's.
  const name = deps.deployment.name + (isFormat(event) ? '-format' : '');
  // A new id means a replacement, which only a change of name that went through is.
  const replaced = event.RequestType === 'Update' && failure === undefined;
  const answer = {
    Status: failure === undefined ? 'SUCCESS' : 'FAILED',
    Reason: failure,
    PhysicalResourceId: replaced ? name : (event.PhysicalResourceId ?? name),
    StackId,
    RequestId,
    LogicalResourceId,
  };
  // As bytes, which go with no content type: the address is signed for none.
  const body = Buffer.from(JSON.stringify(answer));
  const put = async (): Promise<void> => {
    const signal = deps.clock.timeout(10 * SECOND);
    const response = await fetch(event.ResponseURL, { method: 'PUT', body, signal }).catch(() => undefined);
    if (!response?.ok) throw new Error(`the reply was not taken (${response?.status ?? 'no answer'})`);
  };
  await withRetries(deps.clock, put, (_error, failures) => (failures < REPLY_ATTEMPTS ? failures * SECOND : undefined));
}

/** The stack's custom resource: makes the deployed configuration the one in force. */
export const definition: FunctionDefinition<Ports, Event, void> = {
  event: eventSchema,
  async work(event, { ports: deps }) {
    const change = event.RequestType === 'Delete' ? letGo : isFormat(event) ? upgrade : hold;
    const failure = await change(deps, event).then(
      () => undefined,
      (error: unknown) => loggedReason(deps.log, error),
    );
    if (failure !== undefined) deps.log.warn('the configuration was not changed', { reason: failure });
    if (failure === undefined && event.RequestType === 'Create' && !isFormat(event)) {
      // A false alarm is no reason to roll a deploy back.
      await startTheClocks(deps).catch((error: unknown) => {
        deps.log.warn('the silence alarms may go off for a while', { reason: loggedReason(deps.log, error) });
      });
    }
    await reply(deps, event, failure);
  },
};

export const handler = lambda(definition, (log) => {
  const deps = functionDeps(log);
  const monitoring = async (): Promise<Monitoring> =>
    (await import('../shared/adapters/aws/monitoring.ts')).cloudWatch(deps.deployment.name);
  const lambdaQuota = async (): Promise<number> =>
    (await import('../shared/adapters/aws/lambda-quota.ts')).unreservedConcurrency();
  return { ...deps, monitoring, lambdaQuota };
});
