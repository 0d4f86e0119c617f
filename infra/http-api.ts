import { Fn, Stack } from 'aws-cdk-lib';
import { AccessLogFormat } from 'aws-cdk-lib/aws-apigateway';
import { HttpApi, HttpMethod, HttpStage, LogGroupLogDestination } from 'aws-cdk-lib/aws-apigatewayv2';
import { HttpLambdaIntegration } from 'aws-cdk-lib/aws-apigatewayv2-integrations';
import { LogGroup } from 'aws-cdk-lib/aws-logs';
import type { Construct } from 'constructs';
import { acknowledge } from './acknowledge.ts';
import type { LogSettings, Worker } from './worker.ts';

/** No header and no body: they hold signatures, join tokens and kubeconfigs. */
const ACCESS_LOG = {
  requestId: '$context.requestId',
  time: '$context.requestTime',
  sourceIp: '$context.identity.sourceIp',
  route: '$context.routeKey',
  path: '$context.path',
  status: '$context.status',
  latency: '$context.responseLatency',
};

export interface Route {
  path: string;
  worker: Worker;
  /** How the function tells who may call. */
  guard: string;
}

export function addHttpApi(scope: Construct, name: string, logs: LogSettings, routes: readonly Route[]): HttpApi {
  const httpApi = new HttpApi(scope, 'Api', { apiName: name, createDefaultStage: false });
  // Under this prefix, the account's policy for log delivery does not grow towards its limit. The stack's id keeps the
  // name apart from that of a log which an earlier stack has left.
  const logGroupName = `/aws/vendedlogs/${name}/api-${Fn.select(2, Fn.split('/', Stack.of(scope).stackId))}`;
  new HttpStage(scope, 'ApiStage', {
    httpApi,
    autoDeploy: true,
    throttle: { rateLimit: 10, burstLimit: 50 },
    accessLogSettings: {
      destination: new LogGroupLogDestination(new LogGroup(scope, 'ApiLogs', { ...logs, logGroupName })),
      format: AccessLogFormat.custom(JSON.stringify(ACCESS_LOG)),
    },
  });
  for (const { path, worker, guard } of routes) {
    const integration = new HttpLambdaIntegration(worker.node.id, worker.function);
    for (const route of httpApi.addRoutes({ path, methods: [HttpMethod.POST], integration }))
      acknowledge(route, 'APIG4', guard);
  }
  return httpApi;
}
