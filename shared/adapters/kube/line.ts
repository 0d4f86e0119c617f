import type { Agent } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { checkMarks, MAX_JSON_MARKS } from '../../lib/json-bulk.ts';
import { withRetries } from '../../lib/retry.ts';
import type { Login } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { WRITE_TIMEOUT } from '../../model/kube.ts';
import { jsonOf } from '../../model/schema.ts';
import type { HttpReply, HttpRequest } from '../../ports/services/http.ts';
import { send } from '../http/send.ts';
import type { Share } from '../http/share.ts';

export const FIELD_MANAGER = 'tokenwheel';
const THROTTLED_RETRIES = 2;
const LONGEST_PAUSE = 2 * SECOND;
/** An API server stores no object over 1.5 MiB. */
const MAX_OBJECT_BYTES = 4 * 2 ** 20;
const MAX_OBJECT_MARKS = 250_000;

/** One identity's connections to one server. */
export interface Line {
  server: string;
  agent: Agent;
  /** Connections that show no client certificate, which would outrank a token. */
  plainAgent: Agent;
  token: string | undefined;
  impersonate: Login['impersonate'];
  signal: AbortSignal;
  /** The memory that each list took when it was last read. A pass keeps its lists until it ends. */
  listed: Map<string, number>;
  share: Share;
  dryRun?: boolean;
}

export interface Call {
  method: HttpRequest['method'];
  path: string;
  body?: object;
  type?: string;
  accept?: string;
  /** It asks for a page of a list, which may be larger than one object. */
  page?: boolean;
  /** It is a POST that no admission webhook sees. */
  review?: boolean;
}

/** A reply, which may come from anything between us and the API server. */
export interface Answer {
  /** The call, for messages. */
  title: string;
  sent: { token: string | undefined; body: unknown };
  status: number;
  ok: boolean;
  /** Undefined if it is not JSON. */
  json: unknown;
  bytes: number;
  marks: number;
}

/** Its message is the reply's Retry-After. */
class AskedToWait extends Error {}

export async function call(line: Line, asked: Call): Promise<Answer> {
  const { method, path, body, type = 'application/json', accept = 'application/json', page, review } = asked;
  const { server, agent, token, signal } = line;
  const headers = {
    accept,
    'user-agent': FIELD_MANAGER,
    ...(body && { 'content-type': type }),
    ...(token !== undefined && { authorization: `Bearer ${token}` }),
  };
  const request = { method, url: `${server}${path}`, headers, body: body && JSON.stringify(body), signal };
  const title = `${method} ${path.replace(/\?.*/, '')}`;
  const limits = {
    maxBytes: page ? undefined : MAX_OBJECT_BYTES,
    timeout: method === 'GET' || review ? undefined : WRITE_TIMEOUT,
  };
  let retries = 0;
  const attempt = async (): Promise<HttpReply> => {
    const reply = await send({ ...request, ...limits, lists: line.impersonate, share: line.share }, agent);
    if (reply.status === 429 && retries++ < THROTTLED_RETRIES) throw new AskedToWait(reply.retryAfter);
    return reply;
  };
  const { status, body: text } = await withRetries({ sleep }, attempt, (error) =>
    error instanceof AskedToWait ? Math.min(Number(error.message) * SECOND || SECOND, LONGEST_PAUSE) : undefined,
  );
  const ok = status >= 200 && status < 300;
  const marks = checkMarks(text, `the reply to ${title}`, ok && page ? MAX_JSON_MARKS : MAX_OBJECT_MARKS);
  return { title, sent: { token, body }, status, ok, json: jsonOf(text, Infinity), bytes: text.length, marks };
}
