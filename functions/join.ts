import { offerToJoin } from '../shared/commands/join-offer.ts';
import { InputError, reasonOf } from '../shared/model/errors.ts';
import { Refusal } from '../shared/model/route.ts';
import { jsonOf } from '../shared/model/schema.ts';
import { decodeText } from '../shared/model/text.ts';
import type { World } from '../shared/model/world.ts';
import { withAdapters } from '../shared/wire/adapters.ts';
import { functionBooks } from '../shared/wire/function.ts';
import { route } from './route.ts';
import { lambda } from './stack.ts';

/** `POST /v1/join`. It adds offers to the inbox, and reads no secret. */
export const definition = route(async (world: World, { headers, body }) => {
  const joinToken = /^Bearer +(\S+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
  try {
    return { status: 200, body: await offerToJoin(world, joinToken, jsonOf(decodeText(body))) };
  } catch (error) {
    throw error instanceof InputError ? new Refusal(400, reasonOf(error)) : error;
  }
});

export const handler = lambda(definition, (log) => withAdapters(functionBooks(log)));
