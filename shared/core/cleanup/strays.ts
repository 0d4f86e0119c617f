import * as z from 'zod';
import { isRefused } from '../../model/errors.ts';
import { refText } from '../../model/kube.ts';
import { nameSchema, secretIdSchema } from '../../model/names.ts';
import type { Marked } from '../../ports/delivery.ts';
import { withdraw } from '../deliveries/acknowledge.ts';
import { recordOf } from '../deliveries/reconcile-deliveries.ts';
import { tryStep, type Attempt } from '../pass/progress.ts';
import { lackedAmong } from '../pass/rights.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import type { Progress } from '../store/records.ts';
import { placeFor } from '../wanted/deliveries.ts';
import { knowsWhatIsWanted } from './unwanted.ts';

/** The `selectedBy` of a record that was made from an object. An entry of its name then counts as edited, and is judged for a typo. */
export const STRAY = '';

/** Forged ones must not fill a cluster's records. */
const MOST_STRAYS = 10_000;
export const wordSchema = z.string().regex(/^[\w./@-]{1,255}$/);
const plausibleSchema = z.object({
  entry: wordSchema,
  place: z.object({ team: nameSchema.optional() }),
  from: z.object({ cluster: wordSchema, credential: wordSchema }).optional(),
  holds: z.object({ arn: secretIdSchema, generation: wordSchema }).optional(),
});

/** `--keep` also covers a Secret that a late worker filled from that cluster. */
function keptWith({ inventory }: PassReader, from: Marked['from']): Progress['removal'] {
  const order = from && inventory.removalOf(from.cluster);
  return order?.keep ? { ...order, goesWith: from?.cluster } : undefined;
}

async function adopt(pass: PassWriter, section: string, found: readonly Marked[]): Promise<void> {
  const { deliveries, record: cluster } = pass.state;
  const room = MOST_STRAYS - deliveries.values().filter(({ selectedBy }) => selectedBy === STRAY).length;
  const strays = found
    .map((marked) => ({ ...marked, place: placeFor(marked.place.team, marked.place) }))
    .map((marked) => [`${section}/${marked.place.key}`, marked] as const)
    .filter(
      ([key, marked]) =>
        !pass.wanted.deliveries.has(key) && !deliveries.get(key) && plausibleSchema.safeParse(marked).success,
    )
    .slice(0, Math.max(room, 0));
  // Only new records can have lost a Secret that is in use. Otherwise any tenant could hold up any revocation.
  const inUse = cluster?.unsearched === true;
  for (const [key, { entry: name, place, from, holds }] of strays) {
    const record = { section, name, place, id: refText(place), selectedBy: STRAY, removal: keptWith(pass, from) };
    deliveries.set(key, { ...record, ...(inUse && { from, holds }) });
  }
  await deliveries.commit(strays.map(([key]) => key));
  await pass.each(inUse ? strays : [], ([key, { entry: name, place, from }]) =>
    withdraw(pass, key, { section, name, place, from }),
  );
  // A record that is new, or still waits for its source, knows nothing of its object, and may be unwanted before it does.
  await pass.each(inUse ? found : [], async ({ place }) => {
    const key = `${section}/${placeFor(place.team, place).key}`;
    const wanted = pass.wanted.deliveries.get(key);
    const record = deliveries.get(key) ?? (wanted && recordOf(pass, wanted));
    if (!record || record.id !== undefined) return;
    deliveries.set(key, { ...record, id: refText(place) });
    if (record.fannedBy === undefined) await withdraw(pass, key, record);
  });
}

/**
 * Gives a record to each delivered object that has none, as after a lost table or a write that landed late. It is then
 * unwanted like any other: it waits, and counts. Trouble here waits for the next sweep.
 */
export async function adoptStrayDeliveries(pass: PassWriter): Promise<void> {
  const { inventory, name, state, wanted } = pass;
  if (
    !(looksForStrays(pass) || (state.record?.unsearched && !inventory.isLeaving(name))) ||
    !inventory.clusters.has(name)
  )
    return;
  if (!knowsWhatIsWanted(inventory, name, state, wanted)) return;
  const namespaces = [
    ...new Set(
      [...wanted.deliveries.values()].flatMap(({ head, problem, place }) => ((head ?? problem) ? [] : place.namespace)),
    ),
  ];
  const attempt: Attempt = {};
  const search = async (): Promise<void> => {
    for (const { section, resource, marked } of pass.deps.kinds.deliveries) {
      if (!marked) continue;
      // Asked first: under a minimal role, every sweep would otherwise leave a 403 in the cluster's audit log.
      const confined = (await lackedAmong(pass, [marked.everywhere])).length > 0;
      const listable = confined ? (await pass.context.listable(resource))?.flatMap((one) => one ?? []) : undefined;
      await adopt(pass, section, await marked.list(pass.context, confined ? (listable ?? namespaces) : undefined));
    }
  };
  // Only a refusal would be the same in the next pass.
  let refused = false;
  const searched = await tryStep(pass, attempt, () =>
    search().catch((error: unknown) => {
      refused = isRefused(error, 403);
      throw error;
    }),
  );
  if (attempt.failed)
    pass.deps.log.warn('could not look for deliveries that have no record', { cluster: name, reason: attempt.failed });
  if (searched || refused) state.update({ unsearched: undefined });
}

/** A cluster that leaves after a lost table will have no sweep, and may have more than its records say. */
export function looksForStrays({ agenda, inventory, name }: PassReader): boolean {
  if (!inventory.isLeaving(name)) return agenda.sweeping;
  return inventory.membership.foundNewAt !== undefined && !inventory.removalOf(name)?.keep;
}
