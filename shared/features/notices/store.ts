import * as z from 'zod';
import { getParts, pack, partKeys, putParts, unpack } from '../../core/store/parts.ts';
import { decodeRow, newRow, unchanged } from '../../core/store/rows.ts';
import { parseAs } from '../../model/schema.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Row, RowKey } from '../../ports/services/table.ts';
import { entrySchema } from './decide.ts';

// One small row says when to look again. What each hook has been told can outgrow a row, and is in parts behind it.

const HEAD = { partition: 'notices', key: 'head' };

const headSchema = z.object({
  lookedAt: z.number(),
  nextAt: z.number(),
  /** Set while a worker looks and posts. */
  leasedUntil: z.number().optional(),
  /** A digest of the hooks and the teams at the last look. */
  hooks: z.string(),
  /** How many hooks did not take their last notice. */
  unsent: z.number(),
  /** `selftest` has asked for a test notice to each hook. Once those are posted: why any was not taken. */
  test: z.object({ failures: z.array(z.string()).optional() }).optional(),
  parts: z.object({ id: z.string(), length: z.number() }),
});
export type Head = z.infer<typeof headSchema>;
export type StoredHead = Head & { row?: Row };

const hookStateSchema = z.object({
  entries: z.array(entrySchema),
  failure: z.object({ count: z.number(), retryAt: z.number() }).optional(),
});
export type HookState = z.infer<typeof hookStateSchema>;
const statesSchema = z.record(z.string(), hookStateSchema);
export type HookStates = z.infer<typeof statesSchema>;

function keysOf({ id, length }: Head['parts']): RowKey[] {
  return partKeys(HEAD, id, length);
}

export async function loadHead(deps: StoreDeps): Promise<StoredHead> {
  const row = await deps.table.get(HEAD);
  if (row) return { ...decodeRow(row, headSchema), row };
  return { lookedAt: 0, nextAt: 0, hooks: '', unsent: 0, parts: { id: '', length: 0 } };
}

/** Undefined if another worker has written it since it was read. */
export async function swapHead(
  deps: StoreDeps,
  from: StoredHead,
  change: Partial<Head>,
): Promise<StoredHead | undefined> {
  const head = headSchema.parse({ ...from, ...change });
  const row = newRow(deps, HEAD, head);
  return (await deps.table.put(row, unchanged(from.row))) ? { ...head, row } : undefined;
}

/** With a part lost, nothing counts as told. */
export async function loadHookStates(deps: StoreDeps, { parts }: Head): Promise<HookStates> {
  const value = parts.length > 0 ? unpack(await getParts(deps, keysOf(parts))) : undefined;
  return parseAs(statesSchema, value ?? {}, 'the record of notices');
}

/** Swaps the head, and with it the hooks' states if they are given. */
export async function saveLook(
  deps: StoreDeps,
  from: StoredHead,
  head: Partial<Head>,
  states?: HookStates,
): Promise<void> {
  if (!states) return void (await swapHead(deps, from, head));
  const packed = pack(JSON.stringify(states));
  const parts = { id: deps.newId(), length: packed.length };
  await putParts(deps, keysOf(parts), packed);
  const swapped = await swapHead(deps, from, { ...head, parts });
  for (const key of keysOf(swapped ? from.parts : parts)) await deps.table.delete(key);
}
