import * as z from 'zod';
import type { Policy } from './iam.ts';
import type { FunctionSettings } from './lambda.ts';

/** By logical id, as moto has deployed them: every reference is resolved. */
export const resourcesSchema = z.record(
  z.string(),
  z.object({ Type: z.string(), Properties: z.unknown(), id: z.string(), folder: z.string().optional() }),
);
export type Resources = z.infer<typeof resourcesSchema>;

const text = z.string();
const functionSchema = z.object({
  Handler: text,
  Role: text,
  Timeout: z.number(),
  Environment: z.object({ Variables: z.record(text, text) }),
});
const policySchema = z.object({
  Roles: z.array(text).default([]),
  PolicyDocument: z.object({ Statement: z.array(z.looseObject({ Effect: text })) }),
});
const scheduleSchema = z.object({
  ScheduleExpression: text.regex(/^rate\(\d+ (minute|hour)s?\)$/),
  Target: z.object({ Arn: text, Input: text }),
});
const triggerSchema = z.object({
  EventSourceArn: text,
  FunctionName: text,
  BatchSize: z.number(),
  ScalingConfig: z.object({ MaximumConcurrency: z.number() }),
});

/** What the stacks say should run, and when. A function goes by its physical id. */
export interface Deployed {
  functions: Map<string, FunctionSettings & { policy: Policy }>;
  schedules: { target: string; minutes: number; input: unknown }[];
  triggers: { target: string; queue: string; batchSize: number; concurrency: number }[];
  rules: { target: string; pattern: unknown }[];
  routes: { target: string; key: string }[];
  alarms: unknown[];
}

export function functionIn(arn: string): string {
  return arn.slice(arn.lastIndexOf(':') + 1);
}

export function readDeployed(resources: readonly Resources[string][]): Deployed {
  const all = <T extends object>(type: string, schema: z.ZodType<T>): (T & { id: string; folder: string })[] =>
    resources
      .filter(({ Type }) => Type === `AWS::${type}`)
      .map(({ Properties, id, folder = '' }) => ({ ...schema.parse(Properties), id, folder }));
  const policies = [...all('IAM::Policy', policySchema), ...all('IAM::ManagedPolicy', policySchema)];
  const policyOf = (role: string): Policy => ({
    Statement: policies.flatMap(({ Roles, PolicyDocument }) =>
      Roles.some((name) => role.endsWith(`/${name}`)) ? PolicyDocument.Statement : [],
    ),
  });
  const integrations = all('ApiGatewayV2::Integration', z.object({ IntegrationUri: text }));
  return {
    functions: new Map(
      all('Lambda::Function', functionSchema).map(({ id, folder, Handler, Role, Timeout, Environment }) => [
        id,
        { folder, handler: Handler, env: Environment.Variables, timeoutSeconds: Timeout, policy: policyOf(Role) },
      ]),
    ),
    schedules: all('Scheduler::Schedule', scheduleSchema).map(({ ScheduleExpression: rate, Target }) => ({
      target: functionIn(Target.Arn),
      minutes: Number(/\d+/.exec(rate)?.[0]) * (rate.includes('hour') ? 60 : 1),
      input: JSON.parse(Target.Input) as unknown,
    })),
    triggers: all('Lambda::EventSourceMapping', triggerSchema).map((trigger) => ({
      target: trigger.FunctionName,
      queue: functionIn(trigger.EventSourceArn),
      batchSize: trigger.BatchSize,
      concurrency: trigger.ScalingConfig.MaximumConcurrency,
    })),
    rules: all(
      'Events::Rule',
      z.object({ EventPattern: z.unknown(), Targets: z.array(z.object({ Arn: text })) }),
    ).flatMap(({ EventPattern, Targets }) =>
      Targets.map(({ Arn }) => ({ target: functionIn(Arn), pattern: EventPattern })),
    ),
    routes: all('ApiGatewayV2::Route', z.object({ RouteKey: text, Target: text })).map(({ RouteKey, Target }) => ({
      key: RouteKey,
      target: functionIn(integrations.find(({ id }) => Target === `integrations/${id}`)?.IntegrationUri ?? ''),
    })),
    alarms: all('CloudWatch::Alarm', z.looseObject({})),
  };
}
