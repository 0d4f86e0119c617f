import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { digest } from '../../lib/hash.ts';
import { DAY } from '../../model/duration.ts';
import { printable, reasonOf } from '../../model/errors.ts';
import { Refusal, type RouteReply, type RouteRequest } from '../../model/messages/route.ts';
import { jsonOf, parseAs } from '../../model/schema.ts';
import { hookActionSchema, type HookAction, type Webhook } from '../../model/webhook.ts';
import type { SigningKeys, StoreDeps } from '../../ports/services/deps.ts';
import { requestOutcome } from '../commands/request.ts';
import { spendAllowances } from './allowance.ts';
import { loadMessage, recordMessage } from './message.ts';
import { scopeOfMessage } from './scope.ts';
import { schemes } from './signature.ts';

const MAX_ACTION_BYTES = 64 * 1024;
/** Longer than senders retry. GitHub's signatures never go stale, so its messages are remembered for good. */
const REMEMBERED = 7 * DAY;

export type HookPorts = StoreDeps & { signingKeys: SigningKeys };

/** The reason goes to the log alone: a stranger must not learn which hooks exist. */
async function authenticate(
  ports: HookPorts,
  inventory: Inventory,
  name: string,
  request: RouteRequest,
): Promise<{ hook: Webhook; id: string }> {
  const refuse = (reason: string): never => {
    ports.log.warn('a webhook was not believed', { hook: printable(name).slice(0, 63), reason });
    throw new Refusal(401, 'the hook is unknown, or the signature is wrong or stale.');
  };
  const hook = inventory.config.webhooks.get(name) ?? refuse('there is no such hook');
  const keys = await ports.signingKeys(hook.secret);
  if (keys.length === 0) refuse(`the secret ${hook.secret} is missing, or holds no text`);
  const verdict = schemes[hook.scheme](request, keys, ports.clock.now());
  return 'id' in verdict ? { hook, id: verdict.id } : refuse(verdict.doubt);
}

/** GitHub pings a hook when it is set up, which is no reason to act. */
function counts({ scheme, events }: Webhook, { headers }: RouteRequest): boolean {
  const event = headers['x-github-event'] ?? '';
  return scheme !== 'github' || (events?.includes(event) ?? event !== 'ping');
}

function actionOf(body: Uint8Array): HookAction {
  if (body.length > MAX_ACTION_BYTES) throw new Refusal(413, `the body is over ${MAX_ACTION_BYTES} bytes. Send less.`);
  try {
    return parseAs(hookActionSchema, jsonOf(new TextDecoder().decode(body)), 'the body');
  } catch (error) {
    throw new Refusal(400, `${reasonOf(error)}. Send JSON such as {"action": "sync"}.`);
  }
}

/** `POST /v1/hooks/{name}`. A new message records a request; the same message again asks how that stands. */
export async function receiveWebhook(ports: HookPorts, request: RouteRequest): Promise<RouteReply> {
  const name = request.parameters.name ?? '';
  const inventory = await loadInventory(ports);
  const { hook, id: messageId } = await authenticate(ports, inventory, name, request);
  if (!counts(hook, request)) return { status: 200, body: { state: 'ignored' } };

  const id = digest([name, messageId]);
  const pending = { status: 202, body: { request: id, state: 'pending' } };
  const known = await loadMessage(ports, id);
  if (known && !known.recording) {
    const { state, outcomes, slots } = await requestOutcome(ports, known.ticket, { mayBeOld: true });
    return state === 'pending' ? pending : { status: 200, body: { request: id, state, outcomes, slots } };
  }
  if (known) {
    await recordMessage(ports, known);
    return pending;
  }

  const asked = hook.do ?? actionOf(request.body);
  const { action, revokeNow = false } = asked;
  const ticket = { id, scope: await scopeOfMessage(ports, inventory, hook, asked) };
  await spendAllowances(ports, name, ticket, revokeNow);
  await recordMessage(ports, {
    ticket,
    wish: { actor: `webhook:${name}`, reason: `webhook request ${id}`, action, revokeNow },
    forgetAt: hook.scheme === 'github' ? undefined : ports.clock.now() + REMEMBERED,
  });
  ports.log.info('a webhook was accepted', { hook: name, request: id, action, revokeNow });
  return pending;
}
