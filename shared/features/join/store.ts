import * as z from 'zod';
import { decodeRow, loadRow, modifyRow, newRow, unchanged, untilWritten } from '../../core/store/rows.ts';
import { SECOND } from '../../model/duration.ts';
import { applicantOf, inboxKey } from '../../model/messages/inbox.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import { joinTokenSchema, OFFER_LIFETIME, type JoinToken } from './protocol.ts';

// Three partitions, since IAM grants by partition: the function that faces the internet writes uses and offers,
// and never tokens. So uses and offers only order its answers, and admission believes neither.

const TOKENS = 'joinTokens';
const USES = 'joinUses';
const OFFERS = 'offers';
const LOOK_AGAIN_AFTER = 15 * SECOND;

const usesSchema = z.array(z.object({ offer: z.string(), clusterName: z.string(), granted: z.boolean() }));
export type Use = z.infer<typeof usesSchema>[number];

const offerIdSchema = z.string().regex(/^[\da-f]{32}$/);
const waitingSchema = z.array(
  z.object({
    offer: offerIdSchema,
    token: z.string(),
    clientID: z.string(),
    server: z.string(),
    at: z.number(),
    /** The labels that later offers have been admitted with, which this one must not undo. */
    overtaken: z.array(z.string()).optional(),
  }),
);
export type Waiting = z.infer<typeof waitingSchema>[number];

export function loadJoinToken(deps: StoreDeps, id: string): Promise<JoinToken | undefined> {
  return loadRow(deps, { partition: TOKENS, key: id }, joinTokenSchema);
}

export async function loadJoinTokens(deps: StoreDeps): Promise<JoinToken[]> {
  return (await deps.table.query(TOKENS)).map((row) => decodeRow(row, joinTokenSchema));
}

export async function changeJoinToken(
  deps: StoreDeps,
  id: string,
  change: (token: JoinToken | undefined) => JoinToken | undefined,
): Promise<void> {
  await modifyRow(deps, { partition: TOKENS, key: id }, joinTokenSchema, change);
}

export async function deleteJoinToken(deps: StoreDeps, id: string): Promise<void> {
  for (const partition of [TOKENS, USES]) await deps.table.delete({ partition, key: id });
}

export async function loadUses(deps: StoreDeps, { id }: JoinToken): Promise<Use[]> {
  return (await loadRow(deps, { partition: USES, key: id }, usesSchema)) ?? [];
}

export async function changeUses(
  deps: StoreDeps,
  { id, expiresAt }: JoinToken,
  change: (uses: Use[]) => Use[] | undefined,
): Promise<void> {
  const times = { discardAt: expiresAt + OFFER_LIFETIME };
  await modifyRow(
    deps,
    { partition: USES, key: id },
    usesSchema,
    (uses) => change(uses ?? []),
    () => times,
  );
}

export async function loadWaiting(deps: StoreDeps, clusterName: string): Promise<Waiting[]> {
  return (await loadRow(deps, { partition: OFFERS, key: inboxKey(clusterName) }, waitingSchema)) ?? [];
}

/** By cluster name, oldest first. A row that cannot be read holds nothing, and does not stop the rest. */
export async function loadAllWaiting(deps: StoreDeps): Promise<Map<string, Waiting[]>> {
  const rows = await deps.table.query(OFFERS);
  return new Map(rows.map((row) => [applicantOf(row.key) ?? '', decodeRow(row, waitingSchema.catch([]))]));
}

/** The row holds the name for its cluster. It comes due until it is empty, so a lost message strands no offer. */
export function changeWaiting(
  deps: StoreDeps,
  clusterName: string,
  change: (waiting: Waiting[]) => Waiting[],
): Promise<void> {
  const key = { partition: OFFERS, key: inboxKey(clusterName) };
  return untilWritten(deps, `the offers of ${clusterName}`, async () => {
    const row = await deps.table.get(key);
    const next = change(row ? decodeRow(row, waitingSchema.catch([])) : []);
    if (next.length === 0) return !row || deps.table.delete(key, row.revision);
    const dueAt = deps.clock.now() + LOOK_AGAIN_AFTER;
    return deps.table.put(newRow(deps, key, next, { dueAt }), unchanged(row));
  });
}
