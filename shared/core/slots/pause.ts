import { reasonOf } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { dueAtOnce } from '../pass/progress.ts';
import type { PassScope, PassWriter } from '../pass/roles.ts';
import type { Request, SlotKey, SlotRecord } from '../store/records.ts';
import { generationOf, markForRevocation, newSlotRecord, withRevocations } from '../store/slot-record.ts';
import { isMirrorOf } from './mirror.ts';

const ACTIONS = { pause: 'paused', revoke: 'paused', resume: 'resumed' } as const;

export function resumed(record: SlotRecord): SlotRecord {
  // A revocation that has not reached its cluster yet still stands: the value in force is replaced, and then revoked.
  const owed =
    record.purge && record.paused === 'revoked' && record.current && record.current.former === undefined
      ? [{ ...generationOf(record.current), ...record.purge, confirm: true }]
      : [];
  const others = record.condemned.filter(({ generation }) => generation !== owed[0]?.generation);
  return {
    ...dueAtOnce(record),
    paused: undefined,
    pausedAsFormer: undefined,
    resumed: record.current ? undefined : true,
    repairs: undefined,
    condemned: [...others, ...owed],
  };
}

function after(record: SlotRecord, { action, actor, reason, at }: Request): SlotRecord {
  if (action === 'resume') return resumed(record);
  const due = dueAtOnce(record);
  // By name, since a former cluster's purge spares what was made after its name moved.
  const begun = record.minting
    ? [markForRevocation(record, record.minting.generation, { actor, reason }, at, true)]
    : [];
  // Safeguard: revoke pauses the slot first.
  if (action === 'revoke') return { ...withRevocations(due, begun), paused: 'revoked', purge: { actor, reason, at } };
  return { ...due, paused: record.paused ?? 'paused' };
}

/** The pause is kept on the mirror too, where it outlives the table. */
async function markMirror(pass: PassScope, slot: SlotKey & { mirror: string }, { paused }: SlotRecord): Promise<void> {
  const { secrets, deployment } = pass.deps;
  const head = await secrets.describe(slot.mirror);
  if (!head || head.deleted || !isMirrorOf(head, deployment, slot)) return;
  if (paused) await secrets.tag(head.arn, { [MARK.paused]: paused });
  else await secrets.untag(head.arn, [MARK.paused]);
}

/** Pauses and resumes need no cluster, so they take effect even while it is out of reach. */
export async function applyPauses(pass: PassWriter): Promise<void> {
  const recorded = pass.state.slots
    .entries()
    .map(([credential, { mirror }]) => ({ credential, cluster: pass.name, mirror }));
  const unwanted = recorded.filter(({ credential }) => !pass.wanted.slots.has(credential));
  await pass.each([...pass.wanted.slots.values(), ...unwanted], async (slot) => {
    const { credential } = slot;
    for (const request of pass.agenda.of(credential)) {
      const { action, actor, reason } = request;
      if (action !== 'pause' && action !== 'resume' && action !== 'revoke') continue;
      if (action !== 'revoke' && !pass.wanted.slots.has(credential)) continue;
      if (credential === ACCESS_CREDENTIAL) {
        pass.agenda.refuse(request, credential, 'that would lock tokenwheel out. Use `tokenwheel clusters rotate`.');
        continue;
      }
      const before = pass.state.slots.get(credential) ?? newSlotRecord(slot.mirror, pass.now());
      const isFormers = pass.state.retiredAt !== undefined && !before.paused;
      const record = { ...after(before, request), ...(isFormers && { pausedAsFormer: true }) };
      pass.state.slots.set(credential, record);
      pass.agenda.serve(request, credential);
      pass.note({ action: ACTIONS[action], credential, actor, reason });
      // The record holds the pause from here on, and the next look at the mirror mends its tag.
      await markMirror(pass, slot, record).catch((error: unknown) => {
        pass.deps.log.warn('the pause is not on the mirror yet', {
          credential,
          cluster: pass.name,
          reason: reasonOf(error),
        });
      });
    }
  });
}
