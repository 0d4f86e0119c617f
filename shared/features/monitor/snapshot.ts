import { Inventory } from '../../core/members/inventory.ts';
import { loadStanding } from '../../core/status/load.ts';
import type { Schedule } from '../../core/store/records.ts';
import { MINUTE, SECOND, timestamp } from '../../model/duration.ts';
import type { Deployment } from '../../model/names.ts';
import type { Status } from '../../model/status.ts';
import type { Config } from '../../ports/config.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

/** Longer than a tick and a whole pass together. */
export const STALLED_AFTER = 5 * MINUTE;
export const SNAPSHOT_LIFE = 30 * SECOND;

/** How everything stood at one time. */
export interface Snapshot {
  deployment: Deployment;
  at: number;
  status: Status;
  config: Pick<Config, 'teams' | 'credentials'>;
  /** Set if passes have stopped: since when work has been waiting for one. */
  stalledSince: number | undefined;
  /** Set while the table may know less than there is, for being new: what to do. */
  newTable?: string | undefined;
}

/** A long queue is not a stall, as long as some cluster is being checked. */
function stalledSinceOf(schedules: readonly Schedule[], now: number): number | undefined {
  const firstDue = schedules.reduce((first, { dueAt }) => Math.min(first, dueAt), Infinity);
  const lastChecked = schedules.reduce((last, { checkedAt = 0 }) => Math.max(last, checkedAt), 0);
  return now - Math.max(firstDue, lastChecked) > STALLED_AFTER ? firstDue : undefined;
}

function newTableText({ membership: { entries, foundNewAt }, applied }: Inventory): string | undefined {
  if (foundNewAt !== undefined)
    return applied
      ? undefined
      : `The table is new since ${timestamp(foundNewAt)}, and has no configuration, so nothing is renewed. Run \`tokenwheel apply FILE\`.`;
  return entries
    ? undefined
    : 'The table is new. If it replaces a lost one, `tokenwheel apply FILE` and `tokenwheel run` recover its clusters. If not, add one with `tokenwheel clusters add`.';
}

export async function loadSnapshot(deps: StoreDeps): Promise<Snapshot> {
  const {
    status,
    inventory,
    records: { schedules },
  } = await loadStanding(deps);
  const at = deps.clock.now();
  return {
    deployment: deps.deployment,
    at,
    status,
    config: inventory.config,
    stalledSince: stalledSinceOf(
      [...schedules.values()].filter((schedule) => schedule !== undefined),
      at,
    ),
    newTable: newTableText(inventory),
  };
}

/** However many ask, the table is read at most once in `SNAPSHOT_LIFE`. A failed read is shared too. */
export function cachedSnapshots(deps: StoreDeps): () => Promise<Snapshot> {
  let last: { snapshot: Promise<Snapshot>; until: number } | undefined;
  return () => {
    const now = deps.clock.now();
    if (last && now < last.until) return last.snapshot;
    const read = {
      until: Infinity,
      snapshot: loadSnapshot(deps).finally(() => {
        read.until = now + SNAPSHOT_LIFE;
      }),
    };
    last = read;
    return read.snapshot;
  };
}
