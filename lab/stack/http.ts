import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import * as z from 'zod';
import { messageOf } from '../../shared/model/errors.ts';

const replySchema = z.object({
  statusCode: z.number(),
  headers: z.record(z.string(), z.string()).optional(),
  body: z.string().optional(),
});

export interface Listener {
  url: string;
  close: () => void;
}

/** On loopback. `answer` gives a reply in the shape of the HTTP API's. */
export async function listen(answer: (request: IncomingMessage, body: string) => Promise<unknown>): Promise<Listener> {
  const server = createServer((request, response) => {
    void text(request)
      .then(async (body) => replySchema.parse(await answer(request, body)))
      .catch((error: unknown): z.infer<typeof replySchema> => ({ statusCode: 500, body: messageOf(error) }))
      .then(({ statusCode, headers, body }) => response.writeHead(statusCode, headers).end(body));
  }).unref();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}

export interface Route {
  /** Such as `POST /v1/hooks/{name}`. */
  key: string;
  invoke: (event: object) => Promise<unknown>;
}

/** A stand-in for the HTTP API, with payload version 2.0. */
export function startApi(routes: () => readonly Route[]): Promise<Listener> {
  return listen(async ({ method, url, headers }, body) => {
    for (const { key, invoke } of routes()) {
      const match = new RegExp(`^${key.replace(/\{(\w+)\}/g, '(?<$1>[^/]+)')}$`).exec(`${method} ${url}`);
      if (match) return invoke({ pathParameters: match.groups, headers, body });
    }
    return { statusCode: 404, body: '{"message":"Not Found"}' };
  });
}

const answerSchema = z.looseObject({ Status: z.string() });

/** Sends a custom resource's function an event, and gives what it tells CloudFormation. The first `refusals` replies fail. */
export async function askResource(
  invoke: Route['invoke'],
  event: object,
  refusals: number = 0,
): Promise<object | undefined> {
  const replies: object[] = [];
  const { url, close } = await listen(async ({ method, headers }, body) => {
    replies.push({ method, contentType: headers['content-type'], ...answerSchema.parse(JSON.parse(body)) });
    return { statusCode: replies.length > refusals ? 200 : 503 };
  });
  await invoke({ ResponseURL: `${url}/reply`, ...event }).finally(close);
  return replies.at(-1);
}
