import { namingSlot } from '../../core/status/advice.ts';
import { InputError } from '../../model/errors.ts';
import { sourceOf } from '../../ports/integration.ts';
import { isMinter } from '../../ports/source.ts';
import { carryOut, type CommandContext } from '../commands/context.ts';
import type { Answer } from '../commands/request.ts';
import { scopeOf, selectLingering, selectSlot, selectSlots, type SlotFilter } from '../commands/select.ts';

export { resume } from './resume.ts';

type Named = SlotFilter & { credential: string };

/** The reason goes into history. */
interface Reasoned {
  reason?: string | undefined;
}

export async function rotate(
  context: CommandContext,
  options: Named & Reasoned & { revokeNow?: boolean | undefined; force?: boolean | undefined },
): Promise<Answer> {
  const slots = await selectSlots(context.deps, options);
  if (slots.every(({ record }) => record?.paused)) {
    const where = options.cluster === undefined ? '' : ` --cluster ${options.cluster}`;
    throw new InputError(
      `"${options.credential}" is paused. Run \`tokenwheel resume ${options.credential}${where}\` first.`,
    );
  }
  const { revokeNow, force, reason = revokeNow ? 'asked to rotate and revoke' : 'asked to rotate' } = options;
  return carryOut(context, scopeOf(slots), { action: 'rotate', urgent: true, revokeNow, force, reason });
}

/** Puts the previous generation back in force, as a new publication, if it still works. */
export async function rollback(context: CommandContext, options: Named & Reasoned): Promise<Answer> {
  const slot = await selectSlot(context.deps, options);
  const generation = slot.record?.replaced.at(-1)?.generation;
  if (generation === undefined) {
    const next = namingSlot('Use `tokenwheel rotate` for a new one.', slot);
    throw new InputError(`"${slot.credential}" in ${slot.cluster} has no earlier generation left. ${next}`);
  }
  return carryOut(context, scopeOf([slot]), {
    action: 'rollback',
    generation,
    reason: options.reason ?? 'asked to roll back',
  });
}

/** Revokes every generation, the current one too, and leaves the slot paused. It need not be wanted any more. */
export async function revoke(context: CommandContext, options: Named & Reasoned): Promise<Answer> {
  const { deps } = context;
  const lingering = await selectLingering(deps, options);
  const wanted = await selectSlots(deps, options).catch((error: unknown) => {
    if (lingering.length > 0 && error instanceof InputError) return [];
    throw error;
  });
  const isRead = ({ kind }: { kind: string }): boolean => !isMinter(sourceOf(deps.kinds, kind));
  const minted = lingering.filter(({ record }) => !record.origins.every(isRead));
  if (wanted.some(({ source }) => isRead(source)) || wanted.length + minted.length === 0) {
    throw new InputError(
      `"${options.credential}" is read, not minted, so tokenwheel cannot revoke it. Revoke it where it was made.`,
    );
  }
  return carryOut(context, scopeOf([...wanted, ...minted]), {
    action: 'revoke',
    reason: options.reason ?? 'asked to revoke',
  });
}

export async function pause(context: CommandContext, options: SlotFilter & Reasoned): Promise<Answer> {
  const slots = await selectSlots(context.deps, options);
  return carryOut(context, scopeOf(slots), { action: 'pause', reason: options.reason ?? 'asked to pause' });
}
