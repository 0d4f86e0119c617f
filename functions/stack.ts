import { Logger } from '@aws-lambda-powertools/logger';
import { injectLambdaContext } from '@aws-lambda-powertools/logger/middleware';
import { Metrics, MetricUnit } from '@aws-lambda-powertools/metrics';
import middy from '@middy/core';
import type { Context } from 'aws-lambda';
import type * as z from 'zod';
import { loggedReason } from '../shared/model/bugs.ts';
import { METRIC_NAMESPACE, type MetricName } from '../shared/model/messages/metrics.ts';
import { parseAs } from '../shared/model/schema.ts';
import type { Log } from '../shared/ports/services/deps.ts';
import { withMappedStack } from '../shared/wire/source-positions.ts';

/** What a function's work is given beside its event. */
export interface Invocation<Ports> {
  ports: Ports;
  /** Milliseconds until Lambda ends the invocation. */
  remaining: () => number;
  count: (metric: MetricName, amount: number) => void;
}

/** A function, apart from where it runs. */
export interface FunctionDefinition<Ports, Event, Result> {
  event: z.ZodType<Event>;
  work: (event: Event, invocation: Invocation<Ports>) => Promise<Result>;
}

export type Handler<Result> = (event: unknown, context: Context) => Promise<Result>;

/** The middy stack of every function. The ports are opened on the first invocation, and kept. */
export function lambda<Ports, Event, Result>(
  definition: FunctionDefinition<Ports, Event, Result>,
  open: (log: Log) => Ports,
): Handler<Result> {
  const serviceName = process.env.TOKENWHEEL_NAME;
  const logger = new Logger({ serviceName });
  const metrics = new Metrics({ serviceName, namespace: METRIC_NAMESPACE });
  const log: Log = {
    info: (message, fields = {}) => logger.info(message, fields),
    warn: (message, fields) => logger.warn(message, withMappedStack(fields)),
  };
  // Powertools' own middleware prints a warning for every invocation that counts nothing.
  const flushMetrics = (): void => {
    if (metrics.hasStoredMetrics()) metrics.publishStoredMetrics();
  };
  let ports: Ports | undefined;

  const stack = middy<unknown, Result>()
    // Never the event itself: it may hold a kubeconfig or a join token.
    .use(injectLambdaContext(logger, { logEvent: false }))
    .use({ after: flushMetrics, onError: flushMetrics })
    .onError((request) => {
      // Lambda prints a thrown error whole, causes included.
      request.error = new Error(loggedReason(log, request.error));
      logger.error(request.error.message);
    })
    .handler((event, context) =>
      definition.work(parseAs(definition.event, event, 'the event'), {
        ports: (ports ??= open(log)),
        remaining: () => context.getRemainingTimeInMillis(),
        count: (metric, amount) =>
          metrics.addMetric(metric, metric.endsWith('Seconds') ? MetricUnit.Seconds : MetricUnit.Count, amount),
      }),
    );
  // Lambda's Node 24 runtime refuses a handler that declares a third parameter.
  return (event, context) => stack(event, context);
}
