import * as z from 'zod';
import { timestamp } from '../../model/duration.ts';
import { historyEventSchema, type HistoryEvent } from '../../model/history.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { MAX_ROW_BYTES, type Row } from '../../ports/services/table.ts';
import { Inventory, loadInventory } from '../members/inventory.ts';
import { decodeRow, newRow } from '../store/rows.ts';
import { loadRetention } from './retention.ts';

const PARTITION = 'history';
const EVENTS_PER_ROW = 100;
const CLIPPED_LENGTH = 4000;
const rowSchema = z.array(historyEventSchema);

/** Keeps the order of rows that one process writes within a millisecond. */
let rowsWritten = 0;

export function eventAt(time: number, event: Omit<HistoryEvent, 'at'>): HistoryEvent {
  return { at: timestamp(time), ...event };
}

function fits(events: readonly object[]): boolean {
  return Buffer.byteLength(JSON.stringify(events)) <= MAX_ROW_BYTES;
}

/** Halves the events until each batch fits a row. One that is too large alone is clipped, rather than lost. */
function batchesOf(events: readonly HistoryEvent[]): (readonly object[])[] {
  if (fits(events)) return [events];
  const half = Math.floor(events.length / 2);
  if (half > 0) return [...batchesOf(events.slice(0, half)), ...batchesOf(events.slice(half))];
  const clip = ([key, value]: [string, unknown]): [string, unknown] => [
    key,
    typeof value === 'string' ? value.slice(0, CLIPPED_LENGTH) : value,
  ];
  return [events.map((event) => Object.fromEntries(Object.entries(event).map(clip)))];
}

/** How far back history goes. It outlives the configuration, and then keeps the retention that it last had. */
export async function retentionOf(deps: StoreDeps, inventory?: Inventory): Promise<number> {
  const { applied, config } = inventory ?? (await loadInventory(deps));
  return applied ? config.settings.historyRetention : (await loadRetention(deps)).inForce;
}

/** A caller that has the settings at hand gives `retention`, and saves a read. */
export async function appendHistory(
  deps: StoreDeps,
  events: readonly HistoryEvent[],
  retention?: number,
): Promise<void> {
  if (events.length === 0) return;
  const kept = retention ?? (await retentionOf(deps));
  for (let start = 0; start < events.length; start += EVENTS_PER_ROW) {
    for (const batch of batchesOf(events.slice(start, start + EVENTS_PER_ROW))) {
      const now = deps.clock.now();
      const key = `${new Date(now).toISOString()}#${String(rowsWritten++).padStart(9, '0')}#${deps.newId()}`;
      await deps.table.put(newRow(deps, { partition: PARTITION, key }, batch, { discardAt: now + kept }));
    }
  }
}

/** The rows that were written on the day, in UTC, of this time. */
export function historyRowsOn(deps: StoreDeps, time: number): Promise<Row[]> {
  return deps.table.query(PARTITION, { prefix: new Date(time).toISOString().slice(0, 'YYYY-MM-DD'.length) });
}

/** When the table may drop a row under this retention. */
export function keptUntil({ key }: Row, retention: number): number {
  return Date.parse(key.slice(0, key.indexOf('#'))) + retention;
}

/** Oldest first. */
export async function loadHistory(deps: StoreDeps, since: number): Promise<HistoryEvent[]> {
  const from = Math.max(since, deps.clock.now() - (await retentionOf(deps)), 0);
  const rows = await deps.table.query(PARTITION, { from: new Date(from).toISOString() });
  return rows
    .flatMap((row) => decodeRow(row, rowSchema))
    .filter((event) => Date.parse(event.at) >= from)
    .sort((a, b) => Date.parse(a.at) - Date.parse(b.at));
}
