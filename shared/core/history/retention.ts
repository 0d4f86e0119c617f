import * as z from 'zod';
import { DAY } from '../../model/duration.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { RowKey } from '../../ports/services/table.ts';
import { loadRow, newRow } from '../store/rows.ts';

const KEY: RowKey = { partition: 'retention', key: 'history' };

const retentionSchema = z.object({
  /** `historyRetention`, as a pass last saw it. */
  inForce: z.number(),
  /** The longest that it has been. The table holds no older event. */
  longest: z.number(),
  /** After a rise: the rows written between these times may still be dropped too soon. */
  extending: z.object({ from: z.number(), to: z.number() }).optional(),
});
export type Retention = z.infer<typeof retentionSchema>;

/** Stored rows depend on this, so it stays whatever becomes of the setting's default. */
const NEVER_SET: Retention = { inForce: 90 * DAY, longest: 90 * DAY };

export async function loadRetention(deps: StoreDeps): Promise<Retention> {
  return (await loadRow(deps, KEY, retentionSchema)) ?? NEVER_SET;
}

/** Only the holder of the lease of `@aws` writes it. */
export async function saveRetention(deps: StoreDeps, retention: Retention): Promise<void> {
  await deps.table.put(newRow(deps, KEY, retention));
}
