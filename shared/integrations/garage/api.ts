import * as z from 'zod';
import { checkMarks } from '../../lib/json-bulk.ts';
import { redact } from '../../lib/redact.ts';
import { Refused, Throttled, Unreachable } from '../../model/errors.ts';
import { jsonOf, parseAs } from '../../model/schema.ts';
import type { Http } from '../../ports/services/http.ts';

// Calls to Garage's admin API v2, and what its errors mean.

/** How to get at one Garage. */
export interface GarageAccess {
  /** Ways to its nodes, to be tried in turn. */
  routes: Http[];
  /** Where we call it. */
  url: string;
  /** Where consumers call it. */
  endpoint: string;
  adminToken: string;
  /** Where that token is kept, for messages. */
  adminTokenPlace: string;
}

/** A node that has answered. One pass keeps to it, since each node checks tokens against its own copy of the table. */
export interface Garage extends Omit<GarageAccess, 'routes'> {
  http: Http;
  /** As they were when it first answered. */
  tokens: TokenInfo[];
}

export const infoSchema = z.object({
  /** Null for the tokens in Garage's configuration file. */
  id: z.string().max(64).nullish(),
  name: z.string(),
  expiration: z.string().nullish(),
  expired: z.boolean(),
  scope: z.array(z.string()),
});
export type TokenInfo = z.infer<typeof infoSchema>;
const faultSchema = z.object({ code: z.string().optional(), message: z.string() });

export interface Call {
  token?: string;
  id?: string;
  method?: 'GET' | 'POST';
  body?: object;
}

export async function call(garage: Omit<Garage, 'tokens'>, endpoint: string, options: Call = {}): Promise<unknown> {
  const { token = garage.adminToken, id, method = 'GET', body } = options;
  const reply = await garage.http({
    method,
    url: `${garage.url}/v2/${endpoint}${id === undefined ? '' : `?id=${encodeURIComponent(id)}`}`,
    headers: { authorization: `Bearer ${token}`, ...(body && { 'content-type': 'application/json' }) },
    body: body && JSON.stringify(body),
  });
  checkMarks(reply.body, `Garage's reply to ${endpoint}`);
  const json = jsonOf(reply.body, Infinity);
  if (reply.status >= 200 && reply.status < 300) return json;
  const fault = faultSchema.safeParse(json).data;
  const said = fault ? `: ${redact(fault.message, [token, token.split('.')[1], garage.adminToken]).slice(0, 200)}` : '';
  const message = `Garage answered ${reply.status} to ${endpoint}${said}`;
  if (reply.status === 429) throw new Throttled(message);
  if (reply.status === 403 && options.token === undefined) {
    throw new Refused(403, `${message}. Check that ${garage.adminTokenPlace} holds a token that may manage tokens.`);
  }
  // A proxy's 404 must not pass for "there is no such token", nor its 403 for "this token is dead".
  if ((reply.status === 404 && fault?.code !== 'NoSuchAdminToken') || (reply.status === 403 && !fault?.code)) {
    throw new Error(`${message}. Check that this is the admin port of Garage 2.0 or later.`);
  }
  throw new Refused(reply.status, message);
}

/** Lists the tokens by the first route that answers. */
export async function openGarage({ routes, ...access }: GarageAccess): Promise<Garage> {
  let silence: unknown = new Unreachable('there is no way to Garage');
  for (const http of routes) {
    try {
      const reply = await call({ ...access, http }, 'ListAdminTokens');
      return { ...access, http, tokens: parseAs(z.array(infoSchema), reply, "Garage's list of admin tokens") };
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      silence = error;
    }
  }
  throw silence;
}
