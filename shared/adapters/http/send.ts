import http, { type Agent, type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import * as z from 'zod';
import { TooLarge } from '../../lib/json-bulk.ts';
import { redact } from '../../lib/redact.ts';
import { droppingStale } from '../../model/aws/sockets.ts';
import { SECOND } from '../../model/duration.ts';
import { messageOf, Throttled, Unreachable } from '../../model/errors.ts';
import type { HttpReply, HttpRequest } from '../../ports/services/http.ts';
import { Room } from './room.ts';
import { NoRoom, PATIENCE, Share } from './share.ts';

export const CALL_TIMEOUT = 10 * SECOND;
export const MAX_REPLY_BYTES = 32 * 1024 * 1024;
const MAX_ERROR_BYTES = 4 * 1024 * 1024;

/** What a Buffer costs however short it is: a reply may come a byte at a time. */
const CHUNK_OVERHEAD = 256;

const arriving = new Room(2 * MAX_REPLY_BYTES);

/** For a call that brings no agent. Unlike a cluster's, these last from one invocation to the next. */
const KEPT = { keepAlive: true, timeout: 5 * SECOND };
const plain = { client: http, shared: droppingStale(new http.Agent(KEPT)) };
const secure = { client: https, shared: droppingStale(new https.Agent(KEPT)) };

const faultSchema = z.object({ code: z.string().optional() }).catch({});
const CAUSES: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'refused the connection',
  ECONNRESET: 'closed the connection',
  ENOTFOUND: 'has no DNS record',
};

function explain(error: unknown, { url, headers, timeout = CALL_TIMEOUT }: Request, timedOut: boolean): Error {
  const { code = '' } = faultSchema.parse(error);
  const { origin } = new URL(url);
  if (error instanceof TooLarge || error instanceof Throttled) return error;
  if (timedOut)
    return new Unreachable(
      `${origin} did not answer: timed out after ${timeout / SECOND}s. Check the route to it${timeout > CALL_TIMEOUT ? ', and its admission webhooks' : ''}.`,
    );
  const detail = redact(messageOf(error), [headers?.authorization?.split(' ')[1]]);
  if (/CERT|TLS|SSL|SIGNATURE/.test(code)) {
    return new Error(`TLS to ${origin} failed: ${detail}. Check its certificate authority and server name.`);
  }
  const cause = Object.hasOwn(CAUSES, code) ? `${CAUSES[code] ?? ''} (${code})` : `could not be reached: ${detail}`;
  return new Unreachable(`${origin} ${cause}. Check that it is up, and the route to it.`);
}

interface Request extends HttpRequest {
  maxBytes?: number | undefined;
  timeout?: number | undefined;
  /** The connection's. Omitted: the call stands alone. */
  share?: Share | undefined;
  /** Headers that are sent once for each value. */
  lists?: Readonly<Record<string, string[]>> | undefined;
}
type Reply = HttpReply & { retryAfter: string | undefined };

async function exchange(call: ClientRequest, url: URL, { body, maxBytes = MAX_REPLY_BYTES }: Request): Promise<Reply> {
  // The listener stays: ending a call in mid-reply is an error on both the call and the reply.
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    const onSilence = (): void => reject(new Error('it sent no reply'));
    call.once('response', resolve).on('error', reject).end(body);
    // A server that switches protocols unasked ends the call with neither.
    call.once('close', onSilence).once('response', () => call.off('close', onSilence));
  });
  const status = reply.statusCode ?? 0;
  const limit = status < 300 ? maxBytes : MAX_ERROR_BYTES;
  const what = `the reply from ${url.origin}`;
  const chunks = await arriving.gather<Buffer>(what, async (keep) => {
    let bytes = 0;
    for await (const chunk of reply as AsyncIterable<Buffer>) {
      if ((bytes += chunk.length) > limit)
        throw new TooLarge(`${what} is over the limit of ${limit / 2 ** 20} MiB. Check what answers at that address.`);
      keep(chunk, chunk.length + CHUNK_OVERHEAD);
    }
  });
  return {
    status,
    body: Buffer.concat(chunks).toString(),
    retryAfter: reply.headers['retry-after'],
  };
}

async function sendNow(request: Request, share: Share, agent: Agent | undefined, mayRepeat: boolean): Promise<Reply> {
  share.throwIfGaveWay();
  const { method, body, signal } = request;
  const headers = {
    ...request.headers,
    ...request.lists,
    ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }),
  };
  let call: ClientRequest | undefined;
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    call?.destroy(new Error('timed out'));
  }, request.timeout ?? CALL_TIMEOUT);
  const end = (): void => void call?.destroy(new Error('gave way'));
  if (method === 'GET') share.reads.add(end);
  try {
    signal?.throwIfAborted();
    const url = new URL(request.url);
    const { client, shared } = url.protocol === 'https:' ? secure : plain;
    call = client.request(url, { method, headers, agent: agent ?? shared, signal });
    return await exchange(call, url, request);
  } catch (error) {
    if (method === 'GET') share.throwIfGaveWay();
    // A server may close an idle connection just as it is reused.
    const stale = call?.reusedSocket && faultSchema.parse(error).code === 'ECONNRESET' && !timedOut;
    if (mayRepeat && stale) return await sendNow(request, share, agent, false);
    throw explain(error, request, timedOut);
  } finally {
    clearTimeout(timer);
    share.reads.delete(end);
  }
}

/** Its own function, so that a text that is refused is not held while its caller waits. */
async function sendAndWeigh(request: Request, share: Share, agent: Agent | undefined): Promise<Reply> {
  const reply = await sendNow(request, share, agent, request.method === 'GET');
  share.admit(reply.body, `the reply from ${new URL(request.url).origin}`);
  return reply;
}

/** The `Http` port. The time limit covers the whole reply, so one that trickles ends too. Redirects are not followed. */
export async function send(request: Request, agent?: Agent): Promise<Reply> {
  const { method, signal, share = new Share() } = request;
  for (let deadline: number | undefined; ;) {
    try {
      return await sendAndWeigh(request, share, agent);
    } catch (error) {
      if (!(error instanceof NoRoom) || method !== 'GET') throw error;
      await share.waitForRoom(error, (deadline ??= performance.now() + PATIENCE), signal);
    }
  }
}
