import { SCHEDULE_ACTOR } from '../../model/history.ts';
import type { PassActor } from '../pass/roles.ts';
import type { Revocation } from '../store/records.ts';

export const SEEN_REFUSED = {
  action: 'refused',
  reason: 'confirmed dead: the value was tried, and no longer works',
} as const;

/** Says in history that a revocation is confirmed, and by what. `tried`: the value itself was put to its source. */
export function noteConfirmed(
  pass: PassActor,
  credential: string,
  { generation, jti, actor = SCHEDULE_ACTOR }: Partial<Revocation> & { generation: string },
  tried: boolean,
): void {
  const finding = tried
    ? SEEN_REFUSED
    : { action: 'gone', reason: 'its source no longer lists it. No mirror holds the value, so it was not tried' };
  pass.note({ ...finding, actor, credential, generation, jti });
}
