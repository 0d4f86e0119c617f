import * as z from 'zod';
import { loggedReason } from '../shared/model/bugs.ts';
import { SECOND } from '../shared/model/duration.ts';
import { Throttled } from '../shared/model/errors.ts';
import { MAX_BODY_BYTES, Refusal, type RouteReply, type RouteRequest } from '../shared/model/messages/route.ts';
import { stringMap } from '../shared/model/schema.ts';
import type { StoreDeps } from '../shared/ports/services/deps.ts';
import type { FunctionDefinition } from './stack.ts';

/** What is used of the HTTP API's payload, version 2.0. */
const eventSchema = z.object({
  pathParameters: stringMap.default({}),
  headers: stringMap.default({}),
  body: z.string().default(''),
  isBase64Encoded: z.boolean().default(false),
});

export interface HttpResult {
  statusCode: number;
  headers: Record<string, string>;
  body: string;
}

export type RouteDefinition<Ports> = FunctionDefinition<Ports, z.infer<typeof eventSchema>, HttpResult>;

function resultOf({ status, body }: RouteReply, headers: HttpResult['headers'] = {}): HttpResult {
  return {
    statusCode: status,
    headers: { 'content-type': 'application/json', 'cache-control': 'no-store', ...headers },
    body: JSON.stringify(body),
  };
}

export function refusalResult({ status, message, retryAfter }: Refusal): HttpResult {
  const headers = retryAfter === undefined ? undefined : { 'retry-after': String(Math.ceil(retryAfter / SECOND)) };
  return resultOf({ status, body: { error: message } }, headers);
}

/** A function behind the HTTP API. The caller learns why only from a `Refusal`: any other error is for the log alone. */
export function route<Ports extends StoreDeps>(
  answer: (ports: Ports, request: RouteRequest) => Promise<RouteReply>,
): RouteDefinition<Ports> {
  return {
    event: eventSchema,
    async work({ pathParameters: parameters, headers, ...event }, { ports }) {
      try {
        const body = Buffer.from(event.body, event.isBase64Encoded ? 'base64' : 'utf8');
        if (body.length > MAX_BODY_BYTES)
          throw new Refusal(413, `the body is over ${MAX_BODY_BYTES} bytes. Send less.`);
        return resultOf(await answer(ports, { parameters, headers, body }));
      } catch (error) {
        const refused = error instanceof Refusal;
        ports.log.warn(refused ? 'a request was refused' : 'a request broke off', {
          reason: loggedReason(ports.log, error),
        });
        if (refused) return refusalResult(error);
        if (error instanceof Throttled) return refusalResult(new Refusal(429, 'too busy. Send it again.', SECOND));
        return refusalResult(new Refusal(503, 'the request could not be served. Send it again.', SECOND));
      }
    },
  };
}
