import type { Request } from '../../core/store/records.ts';
import { loadAllRequests } from '../../core/store/requests.ts';
import { carryOut, type CommandContext } from '../commands/context.ts';
import type { Answer } from '../commands/request.ts';
import { scopeOf, selectSlots, type SelectedSlot, type SlotFilter } from '../commands/select.ts';

const NOTHING_TO_DO: Answer = { state: 'done', outcomes: [], slots: [], deliveries: [], unreached: [] };

/** A `revoke` that no pass has served yet counts too: a `resume` behind it in the queue would undo it. */
function isRevoked({ credential, record }: SelectedSlot, open: readonly Request[] = []): boolean {
  return (
    record?.paused === 'revoked' ||
    open.some(({ action, credentials }) => action === 'revoke' && (credentials?.includes(credential) ?? true))
  );
}

/** Ends pauses. A revoked slot gets a new value only if its credential is named. */
export async function resume(
  context: CommandContext,
  options: SlotFilter & { reason?: string | undefined },
): Promise<Answer> {
  const { deps } = context;
  const spec = { action: 'resume', reason: options.reason ?? 'asked to resume' } as const;
  if (options.credential !== undefined) return carryOut(context, scopeOf(await selectSlots(deps, options)), spec);

  // Before the records, into which a pass takes a request before it closes it.
  const open = await loadAllRequests(deps);
  const slots = await selectSlots(deps, options);
  const revoked = new Set(slots.filter((slot) => isRevoked(slot, open.get(slot.cluster))));
  // After a lost table, only its mirror knows whether a slot with no record was revoked.
  const others = slots.filter((slot) => slot.record && !revoked.has(slot));
  const answer = others.length > 0 ? await carryOut(context, scopeOf(others), spec) : NOTHING_TO_DO;
  return { ...answer, stillRevoked: [...revoked].map(({ credential, cluster }) => ({ credential, cluster })) };
}
