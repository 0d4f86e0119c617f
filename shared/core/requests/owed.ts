import { sourceOf, type Kinds } from '../../ports/integration.ts';
import { isIrrevocable, isMinter } from '../../ports/source.ts';
import type { Request, SlotRecord } from '../store/records.ts';
import { revokes } from '../store/requests.ts';
import { liveGenerations, type Known } from '../store/slot-record.ts';
import type { ReadonlyState } from '../store/state.ts';

// The one list of values that should be dead and may still work. It follows from the records, so it cannot drift from them.

export const NOT_OURS_TO_REVOKE =
  'it is read, not minted, so it is not ours to revoke. Replace and revoke it where it was made.';

export interface OwedValue {
  credential: string;
  record: SlotRecord;
  value: Known;
  since: number;
  /** False while a former cluster's value waits for the sweep. */
  due: boolean;
  /** Why there is no way to its source any more. */
  stranded?: string | undefined;
  /** Nothing but its expiry ends it. */
  irrevocable: boolean;
}

export function mints(kinds: Kinds, { origins }: SlotRecord): boolean {
  return origins.some(({ kind }) => isMinter(sourceOf(kinds, kind)));
}

export function mintsIrrevocably(kinds: Kinds, { origins }: SlotRecord): boolean {
  return origins.some(({ kind }) => isIrrevocable(sourceOf(kinds, kind)));
}

/** The values of a slot that may work. A read source's are not ours. */
export function mintedValues(kinds: Kinds, record: SlotRecord, now: number): Known[] {
  return mints(kinds, record) ? liveGenerations(record, now) : [];
}

/** Since when a value should be dead, if it should. */
function dueSince(
  record: SlotRecord,
  { generation }: Known,
  asked: readonly Request[],
  now: number,
): number | undefined {
  const { removal, purge, paused, current } = record;
  const marked = record.condemned.find((entry) => entry.generation === generation);
  if (marked) return marked.at ?? now;
  if (removal && !removal.keep) return removal.at ?? record.unwantedSince ?? now;
  if (purge && (paused === 'revoked' || generation !== current?.generation)) return purge.at ?? now;
  return asked.find((request) => request.action !== 'revokeGeneration' || request.generation === generation)?.at;
}

/** `requests`: those of this cluster that are not finished. Pure. */
export function owedValuesOf(
  kinds: Kinds,
  state: ReadonlyState,
  requests: readonly Request[],
  now: number,
): OwedValue[] {
  const revoking = requests.filter(revokes).map((request) => ({ request, named: new Set(request.credentials) }));
  const movedAt = state.retiredAt;
  return state.slots.entries().flatMap(([credential, record]) => {
    const asked = revoking.filter(({ named }) => named.has(credential)).map(({ request }) => request);
    if (movedAt === undefined && asked.length + record.condemned.length === 0 && !record.removal && !record.purge)
      return [];
    return mintedValues(kinds, record, now).flatMap((value): OwedValue[] => {
      const due = dueSince(record, value, asked, now);
      const since = due ?? movedAt;
      const stranded =
        record.removal?.stranded ??
        record.condemned.find(({ generation }) => generation === value.generation)?.stranded;
      const irrevocable = mintsIrrevocably(kinds, record);
      return since === undefined
        ? []
        : [{ credential, record, value, since, due: due !== undefined, stranded, irrevocable }];
    });
  });
}
