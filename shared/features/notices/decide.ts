import * as z from 'zod';
import { LONGEST_BACKOFF } from '../../core/pass/backoff.ts';
import { earliest } from '../../core/pass/progress.ts';
import { HOUR, MINUTE } from '../../model/duration.ts';
import type { Settings } from '../../model/settings.ts';
import type { Sighting, Trouble } from './troubles.ts';

// What a hook is told, and when. All of it is pure.

const LONGEST_CALM = 2 * HOUR;
/** How long after a recovery the same trouble counts as flapping. */
const FLAP_MEMORY = 6 * HOUR;

/** What is remembered of one trouble, for one hook. */
export const entrySchema = z.object({
  id: z.string(),
  cluster: z.string().optional(),
  subjects: z.array(z.string()),
  since: z.number(),
  /** The notice that covers it, which it may have joined after that was posted. */
  told: z.object({ cause: z.string(), at: z.number() }).optional(),
  /** When it was first seen to be over, and how it ended. */
  over: z.object({ at: z.number(), how: z.enum(['recovered', 'paused', 'removed']) }).optional(),
  /** How many times its recovery has been posted lately. */
  flaps: z.number(),
});
export type Entry = z.infer<typeof entrySchema>;

export interface Timing {
  /** How long something must be in trouble before it is posted. */
  hold: number;
  /** How long it must be well before its recovery is. */
  calm: number;
  /** Within this time every cluster has had a pass, so one event has shown all that it will. */
  round: number;
}

export function timingOf({ settle, resync }: Pick<Settings, 'settle' | 'resync'>): Timing {
  return {
    hold: Math.min(settle, MINUTE),
    calm: Math.min(settle, 5 * MINUTE),
    round: Math.max(Math.min(resync, HOUR), LONGEST_BACKOFF) + 2 * MINUTE,
  };
}

export interface News {
  /** By cause. */
  begun: Trouble[][];
  ended: Entry[];
  /** What is still in trouble, of notices that are over in part. */
  lasting: Entry[];
}

export interface Decision {
  news: News;
  /** What to remember if the news is not posted, and if it is. */
  unposted: Entry[];
  posted: Entry[];
}

function groupsOf<T>(items: Iterable<T>, keyOf: (item: T) => string): Map<string, T[]> {
  const groups = new Map<string, T[]>();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

function noticesOf(entries: Iterable<Entry>): Entry[][] {
  const told = [...entries].filter((entry) => entry.told);
  return [...groupsOf(told, (entry) => `${entry.told?.cause} ${entry.told?.at}`).values()];
}

function observe(before: readonly Entry[], { troubles, others }: Sighting, now: number): Map<string, Entry> {
  const entries = new Map<string, Entry>();
  const known = new Map(before.map((entry) => [entry.id, entry]));
  for (const { id, cluster, subjects } of troubles) {
    const { told, over, since = now, flaps = 0 } = known.get(id) ?? {};
    entries.set(id, { id, cluster, subjects: [...new Set(subjects)], since: over && !told ? now : since, told, flaps });
  }
  for (const entry of before.filter(({ id }) => !entries.has(id))) {
    const state = others.get(entry.id);
    // Not seen is not recovered.
    if (entry.told && (state === 'pending' || state === 'offline')) entries.set(entry.id, entry);
    else if (entry.told || (entry.flaps > 0 && now < (entry.over?.at ?? now) + FLAP_MEMORY)) {
      const how = state === 'ready' ? 'recovered' : state === 'paused' ? 'paused' : 'removed';
      entries.set(entry.id, { ...entry, over: { at: entry.over?.at ?? now, how } });
    }
  }
  return entries;
}

/** When the end of a notice, or of a part of it, is to be posted. The part waits for the rest to have had a pass. */
function endOf(notice: readonly Entry[], { calm, round }: Timing): number | undefined {
  const times = notice.flatMap(({ over, flaps }) => (over ? over.at + Math.min(calm * 4 ** flaps, LONGEST_CALM) : []));
  if (times.length === 0) return undefined;
  return times.reduce((a, b) => Math.max(a, b)) + (times.length < notice.length ? round : 0);
}

/** When time alone may give the hook something to hear. */
export function nextNewsAt(entries: readonly Entry[], timing: Timing): number | undefined {
  const held = entries.map(({ told, over, since }) => (told || over ? undefined : since + timing.hold));
  return earliest([...new Set(held), ...noticesOf(entries).map((notice) => endOf(notice, timing))]);
}

export function decideNews(
  before: readonly Entry[],
  sighting: Sighting,
  causeOf: (trouble: Trouble) => string,
  timing: Timing,
  now: number,
): Decision {
  const entries = observe(before, sighting, now);
  const recent = new Map<string, number>();
  for (const { told } of entries.values()) if (told && now <= told.at + timing.round) recent.set(told.cause, told.at);

  const news: News = { begun: [], ended: [], lasting: [] };
  const changes = new Map<string, Partial<Entry>>();
  const untold = sighting.troubles.filter(({ id }) => !entries.get(id)?.told);
  for (const [cause, troubles] of groupsOf(untold, causeOf)) {
    const at = recent.get(cause);
    const own = troubles.flatMap(({ id }) => entries.get(id) ?? []);
    if (at !== undefined) {
      for (const entry of own) entries.set(entry.id, { ...entry, told: { cause, at } });
    } else if (own.some(({ since }) => now >= since + timing.hold)) {
      news.begun.push(troubles);
      for (const { id } of own) changes.set(id, { told: { cause, at: now } });
    }
  }
  for (const notice of noticesOf(entries.values()).filter((each) => now >= (endOf(each, timing) ?? Infinity))) {
    for (const entry of notice) {
      news[entry.over ? 'ended' : 'lasting'].push(entry);
      if (entry.over) changes.set(entry.id, { told: undefined, flaps: entry.flaps + 1 });
    }
  }
  const unposted = [...entries.values()];
  return { news, unposted, posted: unposted.map((entry) => ({ ...entry, ...changes.get(entry.id) })) };
}
