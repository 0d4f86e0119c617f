import type { Agent } from 'node:http';
import fetch, { type Response } from 'node-fetch';
import { z } from 'zod';
import { SECOND } from '../model/duration.ts';
import { messageOf, Unreachable } from '../model/errors.ts';
import type { HttpReply, HttpRequest } from '../model/http.ts';
import { redact } from '../model/redact.ts';

export const CALL_TIMEOUT = 10 * SECOND;
export const MAX_REPLY_BYTES = 32 * 1024 * 1024;

const faultSchema = z.object({ type: z.string().optional(), code: z.string().optional() }).catch({});
const CAUSES: Readonly<Record<string, string>> = {
  ECONNREFUSED: 'refused the connection',
  ECONNRESET: 'closed the connection',
  ENOTFOUND: 'has no DNS record',
};

function explain(error: unknown, { url, headers }: HttpRequest, timedOut: boolean): Error {
  const { type, code = '' } = faultSchema.parse(error);
  const { origin } = new URL(url);
  if (type === 'max-size')
    return new Error(`the reply from ${origin} is over the limit of ${MAX_REPLY_BYTES / 2 ** 20} MiB`);
  if (timedOut)
    return new Unreachable(
      `${origin} did not answer: timed out after ${CALL_TIMEOUT / SECOND}s. Check the route to it.`,
    );
  const detail = redact(messageOf(error).replace(/^request to \S+ failed, reason: /, ''), [
    headers?.authorization?.split(' ')[1],
  ]);
  if (/CERT|TLS|SSL|SIGNATURE/.test(code)) {
    return new Error(`TLS to ${origin} failed: ${detail}. Check its certificate authority and server name.`);
  }
  const cause = Object.hasOwn(CAUSES, code) ? `${CAUSES[code] ?? ''} (${code})` : `could not be reached: ${detail}`;
  return new Unreachable(`${origin} ${cause}. Check that it is up, and the route to it.`);
}

/** The `Http` port. The time limit covers the whole reply, so one that trickles ends too. */
export async function send(request: HttpRequest, agent?: Agent): Promise<HttpReply & { retryAfter: string | null }> {
  const { url, method, headers, body } = request;
  const timeout = AbortSignal.timeout(CALL_TIMEOUT);
  const signal = request.signal ? AbortSignal.any([request.signal, timeout]) : timeout;
  try {
    // node-fetch would end the process over a body whose signal has fired already.
    signal.throwIfAborted();
    const call = (): Promise<Response> =>
      fetch(url, { method, headers, body, agent, signal, redirect: 'manual', size: MAX_REPLY_BYTES });
    // A server may close an idle connection just as it is reused.
    const reply = await call().catch((error: unknown) => {
      if (
        method === 'GET' &&
        agent &&
        'keepAlive' in agent &&
        agent.keepAlive &&
        faultSchema.parse(error).code === 'ECONNRESET' &&
        !signal.aborted
      )
        return call();
      throw error;
    });
    return { status: reply.status, body: await reply.text(), retryAfter: reply.headers.get('retry-after') };
  } catch (error) {
    throw explain(error, request, timeout.aborted);
  }
}
