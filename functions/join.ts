import { offerToJoin } from '../shared/features/join/offer.ts';
import { decodeText } from '../shared/lib/text.ts';
import { InputError, reasonOf } from '../shared/model/errors.ts';
import { Refusal } from '../shared/model/messages/route.ts';
import { jsonOf } from '../shared/model/schema.ts';
import type { EngineDeps } from '../shared/ports/services/deps.ts';
import { withAdapters } from '../shared/wire/adapters.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { route } from './route.ts';
import { lambda } from './stack.ts';

/** `POST /v1/join`. It adds offers to the inbox, and reads no secret. */
export const definition = route(async (deps: EngineDeps, { headers, body }) => {
  const joinToken = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
  try {
    return { status: 200, body: await offerToJoin(deps, joinToken, jsonOf(decodeText(body))) };
  } catch (error) {
    throw error instanceof InputError ? new Refusal(400, reasonOf(error)) : error;
  }
});

export const handler = lambda(definition, (log) => withAdapters(functionDeps(log)));
