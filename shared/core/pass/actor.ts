import { SCHEDULE_ACTOR } from '../../model/history.ts';
import type { PassReader } from './roles.ts';

/** The id of the request that `run --resync` leaves in every cluster. */
export const RESYNC_REQUEST = 'resync';

/** Whom history names for an event of a pass. What nobody ordered is the doing of whoever started the pass. */
export function actorBehind({ deps, agenda }: Pick<PassReader, 'deps' | 'agenda'>, actor: string): string {
  if (actor !== SCHEDULE_ACTOR) return actor;
  // A request stays open while its cluster is away, and the later tries are the schedule's.
  return deps.runBy ?? agenda.requests.find(({ id, tried }) => id === RESYNC_REQUEST && !tried)?.actor ?? actor;
}
