import * as z from 'zod';
import { requestSchema } from '../../core/store/records.ts';
import { loadRow, modifyRow } from '../../core/store/rows.ts';
import { poll } from '../../lib/retry.ts';
import { SECOND } from '../../model/duration.ts';
import { HOOKS_PARTITION } from '../../model/webhook.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { RowKey } from '../../ports/services/table.ts';
import { submitRequest, ticketSchema } from '../commands/request.ts';

/** How long one invocation is left to record a message's request before a repeat of the message takes over. */
const RECORDING_TIME = 10 * SECOND;
const POLL = 100;

const messageSchema = z.object({
  ticket: ticketSchema,
  wish: requestSchema.pick({ actor: true, reason: true, action: true, revokeNow: true }),
  /** Set until the whole request is recorded. Until then, a missing share does not mean that it is done. */
  recording: z.object({ by: z.string(), until: z.number() }).optional(),
  forgetAt: z.number().optional(),
});
export type Message = z.infer<typeof messageSchema>;

function keyOf(id: string): RowKey {
  return { partition: HOOKS_PARTITION, key: `message#${id}` };
}

function modify(
  deps: StoreDeps,
  id: string,
  change: (message: Message | undefined) => Message | undefined,
): Promise<Message | undefined> {
  return modifyRow(deps, keyOf(id), messageSchema, change, ({ forgetAt }) => ({ discardAt: forgetAt }));
}

export function loadMessage(deps: StoreDeps, id: string): Promise<Message | undefined> {
  return loadRow(deps, keyOf(id), messageSchema);
}

/**
 * Remembers a message and records its request, and returns only when both are so. Of several copies that arrive at
 * once, one does it. If that one dies on the way, the next copy records the request again rather than lose it.
 */
export async function recordMessage(deps: StoreDeps, message: Message): Promise<void> {
  const { id } = message.ticket;
  const by = deps.newId();
  await poll(deps.clock, { every: POLL }, async () => {
    const ours = await modify(deps, id, (stored) => {
      const now = deps.clock.now();
      const free = !stored || (stored.recording && (stored.recording.by === by || stored.recording.until <= now));
      return free ? { ...(stored ?? message), recording: { by, until: now + RECORDING_TIME } } : undefined;
    });
    if (ours) {
      await submitRequest(deps, ours.ticket, ours.wish);
      await modify(deps, id, () => ({ ...ours, recording: undefined }));
      return true;
    }
    return (await loadMessage(deps, id))?.recording ? undefined : true;
  });
}
