import http, { type Agent, type ClientRequest, type IncomingMessage } from 'node:http';
import https from 'node:https';
import { z } from 'zod';
import { SECOND } from '../model/duration.ts';
import { messageOf, Unreachable } from '../model/errors.ts';
import type { HttpReply, HttpRequest } from '../model/http.ts';
import { redact } from '../model/redact.ts';

export const CALL_TIMEOUT = 10 * SECOND;
export const MAX_REPLY_BYTES = 32 * 1024 * 1024;

const faultSchema = z.object({ code: z.string().optional() }).catch({});
const CAUSES: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'refused the connection',
  ECONNRESET: 'closed the connection',
  ENOTFOUND: 'has no DNS record',
};

function explain(error: unknown, { url, headers }: HttpRequest, timedOut: boolean): Error {
  const { code = '' } = faultSchema.parse(error);
  const { origin } = new URL(url);
  if (error instanceof RangeError)
    return new Error(`the reply from ${origin} is over the limit of ${MAX_REPLY_BYTES / 2 ** 20} MiB`);
  if (timedOut)
    return new Unreachable(
      `${origin} did not answer: timed out after ${CALL_TIMEOUT / SECOND}s. Check the route to it.`,
    );
  const detail = redact(messageOf(error), [headers?.authorization?.split(' ')[1]]);
  if (/CERT|TLS|SSL|SIGNATURE/.test(code)) {
    return new Error(`TLS to ${origin} failed: ${detail}. Check its certificate authority and server name.`);
  }
  const cause = Object.hasOwn(CAUSES, code) ? `${CAUSES[code] ?? ''} (${code})` : `could not be reached: ${detail}`;
  return new Unreachable(`${origin} ${cause}. Check that it is up, and the route to it.`);
}

type Reply = HttpReply & { retryAfter: string | undefined };

async function exchange(call: ClientRequest, body: string | undefined): Promise<Reply> {
  // The listener stays: ending a call in mid-reply is an error on both the call and the reply.
  const reply = await new Promise<IncomingMessage>((resolve, reject) => {
    call.once('response', resolve).on('error', reject).end(body);
    // A server that switches protocols unasked ends the call with neither.
    call.once('close', () => reject(new Error('it sent no reply')));
  });
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of reply as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > MAX_REPLY_BYTES) throw new RangeError();
    chunks.push(chunk);
  }
  return {
    status: reply.statusCode ?? 0,
    body: Buffer.concat(chunks).toString(),
    retryAfter: reply.headers['retry-after'],
  };
}

/** The `Http` port. The time limit covers the whole reply, so one that trickles ends too. Redirects are not followed. */
export async function send(request: HttpRequest, agent?: Agent, mayRepeat = request.method === 'GET'): Promise<Reply> {
  const { url, method, body, signal } = request;
  const headers = { ...request.headers, ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }) };
  let call: ClientRequest | undefined;
  let timedOut = false;
  const timer = setTimeout(() => {
    timedOut = true;
    call?.destroy(new Error('timed out'));
  }, CALL_TIMEOUT);
  try {
    signal?.throwIfAborted();
    call = (/^https:/i.test(url) ? https : http).request(url, { method, headers, agent, signal });
    return await exchange(call, body);
  } catch (error) {
    // A server may close an idle connection just as it is reused.
    const stale = call?.reusedSocket && faultSchema.parse(error).code === 'ECONNRESET' && !timedOut;
    if (mayRepeat && stale) return await send(request, agent, false);
    throw explain(error, request, timedOut);
  } finally {
    clearTimeout(timer);
  }
}
