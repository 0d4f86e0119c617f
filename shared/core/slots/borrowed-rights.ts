import { SECOND } from '../../model/duration.ts';
import { isMinter } from '../../ports/source.ts';
import type { PassScope } from '../pass/roles.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import type { SlotStep } from './decide.ts';

/** Longer than a command waits for anything, so that it leaves and the next tick finds the slot due. */
const HAND_OVER = 40 * SECOND;

/** A value that gets its minter's AWS rights is minted only by the stack's function, since we set no one else's. */
export function withoutBorrowing(
  { deps, inventory }: PassScope,
  { source, spec }: WantedSlot,
  steps: SlotStep[],
): SlotStep[] {
  const minting = steps.findIndex((step) => step.do === 'publish' && !step.rollback);
  const fix = minting >= 0 && !deps.inStack && isMinter(source) ? source.borrowsRights?.(spec) : undefined;
  if (fix === undefined) return steps;
  const cause = 'a value minted here would have the AWS rights of this process';
  // `serve` stays, and would take the slot before the stack each time.
  const instead: SlotStep =
    inventory.applied?.by === 'stack' && deps.runBy !== undefined
      ? {
          do: 'wait',
          reason: `${cause}, so the stack mints it within two minutes. With --remote it does so at once.`,
          until: deps.clock.now() + HAND_OVER,
        }
      : { do: 'fail', reason: `${cause}. ${fix}` };
  return [...steps.slice(0, minting), instead];
}
