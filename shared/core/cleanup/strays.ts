import { refText } from '../../model/kube.ts';
import type { Marked } from '../../ports/delivery.ts';
import { withdraw } from '../deliveries/acknowledge.ts';
import { tryStep, type Attempt } from '../pass/progress.ts';
import type { PassWriter } from '../pass/roles.ts';
import { placeFor } from '../wanted/deliveries.ts';
import { knowsWhatIsWanted } from './unwanted.ts';

async function adopt(
  pass: PassWriter,
  section: string,
  { place: found, entry, from, holds, writtenAs }: Marked,
): Promise<void> {
  const { inventory, state, wanted } = pass;
  const place = placeFor(found.team, found);
  const key = `${section}/${place.key}`;
  const isAnothers = writtenAs !== undefined && writtenAs !== pass.name && inventory.clusters.has(writtenAs);
  if (isAnothers || wanted.deliveries.has(key) || state.deliveries.get(key)) return;
  const likely = inventory.config.deliveries.find(
    (declared) => declared.section === section && from && declared.spec.from === from.credential,
  );
  const name = entry ?? likely?.name ?? place.name;
  // No selector has this digest, so an entry of that name counts as edited, and is judged for a typo.
  const record = { section, name, place, id: refText(place), from, holds, selectedBy: '' };
  state.deliveries.set(key, record);
  await state.deliveries.commit([key]);
  // It may hold any generation, so none is revoked under it.
  await withdraw(pass, key, record);
}

/**
 * Gives a record to each delivered object that has none, as after a lost table or a write that landed late. It is then
 * unwanted like any other: it waits, counts, and holds up revocations. Trouble here waits for the next sweep.
 */
export async function adoptStrayDeliveries(pass: PassWriter): Promise<void> {
  const { inventory, name, state, wanted } = pass;
  if (!(pass.agenda.sweeping || state.record?.unsearched) || !inventory.clusters.has(name) || inventory.isLeaving(name))
    return;
  if (!knowsWhatIsWanted(inventory, name, state, wanted)) return;
  const namespaces = [
    ...new Set(
      [...wanted.deliveries.values()].flatMap(({ head, problem, place }) => ((head ?? problem) ? [] : place.namespace)),
    ),
  ];
  const attempt: Attempt = {};
  await tryStep(pass, attempt, async () => {
    for (const kind of pass.deps.kinds.deliveries)
      for (const marked of (await kind.listMarked?.(pass.context, namespaces)) ?? [])
        await adopt(pass, kind.section, marked);
  });
  if (attempt.failed)
    pass.deps.log.warn('could not look for deliveries that have no record', { cluster: name, reason: attempt.failed });
  if (!attempt.waiting) state.update({ unsearched: undefined });
}
