import { DAY } from '../../model/duration.ts';
import { Unreachable } from '../../model/errors.ts';
import type { Progress, SlotRecord } from '../store/records.ts';
import { whyStranded } from '../store/slot-record.ts';
import type { PassReader } from './roles.ts';

/** `lockedOut`: it answers, and does not know our login. `lost`: there is no login for it any more. */
export type Reachability = 'reached' | 'silent' | 'lockedOut' | 'lost';

/** An API server that is starting rejects good tokens for a moment, so one rejection settles nothing. */
export function isLongLockedOut(pass: PassReader, reachability: Reachability): boolean {
  const since = pass.state.record?.failure?.since ?? Infinity;
  return reachability === 'lockedOut' && pass.now() >= since + pass.settings.settle;
}

/** Whether a cluster that has left the fleet will never be reached again. Nobody renews a former one's login. */
export function isBeyondReach(pass: PassReader, reachability: Reachability): boolean {
  const isLeaving = pass.cluster?.leaving && pass.cluster.origin === 'registered';
  if (pass.inventory.names.includes(pass.name) && !isLeaving) return false;
  return reachability === 'lost' || (pass.state.retiredAt !== undefined && isLongLockedOut(pass, reachability));
}

/** Why a removal that cannot be done is given up, if it is. */
export function whyAbandoned(
  pass: PassReader,
  { removal, unwantedSince = 0, condemned }: Progress & Partial<Pick<SlotRecord, 'condemned'>>,
): string | undefined {
  const cause = pass.state.record?.failure?.reason ?? whyStranded(condemned) ?? 'it could not be cleaned up';
  if (removal?.abandon) return `--abandon was given: ${cause}`;
  const overdue = !pass.inventory.names.includes(pass.name) && pass.now() - unwantedSince > ABANDON_AFTER;
  return overdue ? `its cluster has been out of reach for seven days: ${cause}` : undefined;
}

export function outOfReach(): Unreachable {
  return new Unreachable('its cluster is out of reach, and this will be done when that returns');
}

// Revoking one generation, and seeing that it has stopped working.

/** How long we go on trying where there is no way in, or a cluster that has left does not answer. */
export const ABANDON_AFTER = 7 * DAY;
