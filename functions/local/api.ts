import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { InputError, messageOf } from '../../shared/model/errors.ts';
import { MAX_BODY_BYTES, Refusal } from '../../shared/model/messages/route.ts';
import { refusalResult, type HttpResult } from '../route.ts';

export const LOOPBACK = '127.0.0.1';
const WORTH_COMPRESSING = 4096;

export interface Route {
  method: 'GET' | 'POST';
  /** Its named groups are the parameters. */
  path: RegExp;
  invoke: (event: object) => Promise<HttpResult>;
}

export interface Address {
  host: string;
  port: number;
}

export interface Api {
  url: string;
  /** Takes no more requests, and waits for the answers that are being worked out. */
  close: () => Promise<void>;
}

/** Keeps just enough of a body to show that it is too large. The rest is read, so that the sender gets to hear why. */
async function bodyOf(request: IncomingMessage): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) {
    if (size <= MAX_BODY_BYTES) chunks.push(chunk);
    size += chunk.length;
  }
  return Buffer.concat(chunks);
}

function answer(routes: readonly Route[], request: IncomingMessage, body: Buffer): Promise<HttpResult> | undefined {
  const [path = ''] = (request.url ?? '').split('?');
  const method = request.method === 'HEAD' ? 'GET' : request.method;
  const route = routes.find((candidate) => candidate.method === method && candidate.path.test(path));
  return route?.invoke({
    pathParameters: { ...route.path.exec(path)?.groups },
    headers: Object.fromEntries(Object.entries(request.headersDistinct).map(([name, all]) => [name, all?.join(',')])),
    body: body.toString('base64'),
    isBase64Encoded: true,
  });
}

/** A large fleet's metrics and report are megabytes, and shrink twentyfold. A page is served many times over. */
const compressed = new WeakMap<HttpResult, Promise<Buffer>>();

async function send(request: IncomingMessage, response: ServerResponse, result: HttpResult): Promise<void> {
  const { statusCode, headers, body } = result;
  if (
    body.length < WORTH_COMPRESSING ||
    !/\bgzip\b(?!;\s*q=0(?![.\d]*[1-9]))/.test(String(request.headers['accept-encoding']))
  ) {
    response.writeHead(statusCode, headers).end(body);
    return;
  }
  const packing = compressed.get(result) ?? promisify(gzip)(body, { level: 1 });
  compressed.set(result, packing);
  const packed = await packing;
  response.writeHead(statusCode, { ...headers, 'content-encoding': 'gzip' }).end(packed);
}

function unusable({ host, port }: Address, error: unknown): InputError {
  const cause = messageOf(error);
  return new InputError(
    /EADDRINUSE|EACCES/.test(cause)
      ? `port ${port} cannot be used (${cause}). Choose another with --port, or 0 for any.`
      : `--host ${host} cannot be used (${cause}). Give an address of this machine, or 0.0.0.0 for all.`,
  );
}

/** Serves these routes, without TLS. `usage` is for whoever asks for another. */
export async function listen(address: Address, routes: readonly Route[], usage: string): Promise<Api> {
  const notFound = refusalResult(new Refusal(404, `there is no such route. ${usage}`));
  const answering = new Set<Promise<unknown>>();
  const server = createServer((request, response) => {
    const respond = async (body: Buffer): Promise<void> => {
      const answered = answer(routes, request, body) ?? Promise.resolve(notFound);
      const sent = answered.then((result) => send(request, response, result));
      answering.add(sent);
      await sent.finally(() => answering.delete(sent));
    };
    bodyOf(request)
      .then(respond)
      .catch(() => response.destroy());
  });
  const { host, port } = address;
  await once(server.listen(port, host), 'listening').catch((error: unknown) => {
    throw unusable(address, error);
  });
  return {
    url: `http://${isIPv6(host) ? `[${host}]` : host}:${(server.address() as AddressInfo).port}`,
    async close() {
      server.close();
      await Promise.allSettled(answering);
      server.closeAllConnections();
    },
  };
}
