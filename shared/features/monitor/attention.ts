import type { Status } from '../../model/status.ts';

/** Whether anything calls for a person: the meaning of exit code 1. */
export function needsAttention({ clusters, slots, deliveries, findings, owed, heldRemovals, aws }: Status): boolean {
  return (
    heldRemovals > 0 ||
    aws !== undefined ||
    [...clusters, ...slots, ...deliveries, ...findings, ...owed].some(({ state }) => state === 'failing')
  );
}
