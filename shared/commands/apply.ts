import { CONFIGURATION, Fleet, loadFleet } from '../engine/fleet.ts';
import { changeInventory, surveyRegistered, withRegistrations } from '../engine/inventory.ts';
import { modifyDocument } from '../engine/store/documents.ts';
import { appendHistory, eventAt } from '../engine/store/history.ts';
import { loadSchedules, wake } from '../engine/store/schedule.ts';
import { InputError } from '../model/errors.ts';
import { digest } from '../model/hash.ts';
import type { Applied } from '../model/records.ts';
import type { Books, World } from '../model/world.ts';
import type { CommandContext } from './context.ts';

/** The fleet as it would be under this configuration, with the clusters that are registered right now. Reads only. */
export async function fleetUnder(world: World, document?: unknown): Promise<Fleet> {
  const stored = await loadFleet(world);
  const inventory = withRegistrations(stored.inventory, await surveyRegistered(world, stored.inventory));
  if (document === undefined) return new Fleet(stored.config, stored.applied, inventory);
  return new Fleet(world.compile(document), { document, by: 'cli' }, inventory);
}

/** Makes a valid configuration the one in force, and every cluster due. False if it was in force already. */
export async function storeConfiguration(
  books: Books,
  applied: Applied,
  actor: string,
  force: boolean = false,
): Promise<boolean> {
  const changed = await modifyDocument(books, CONFIGURATION, (stored) => {
    if (stored?.by !== 'stack' || applied.by === 'stack') return applied;
    if (force) return { ...applied, by: stored.by };
    throw new InputError(
      'a stack holds the configuration, and its next deploy would undo this. Run `cdk deploy`, or add --force.',
    );
  });
  if (changed) {
    const reason = `configuration ${digest(applied.document)}`;
    await appendHistory(books, [eventAt(books.clock.now(), { actor, action: 'applied', reason })]);
  }
  // Also when nothing changed: an earlier attempt may have stopped just here.
  await wake(books, [...(await loadFleet(books)).names, ...(await loadSchedules(books)).keys()]);
  return changed;
}

export interface ApplyOptions {
  force?: boolean | undefined;
  /** Throws if the configuration does not fit the fleet that it would have. */
  vet?: ((fleet: Fleet) => void) | undefined;
}

export async function apply(
  { world, actor }: CommandContext,
  document: unknown,
  { force, vet }: ApplyOptions = {},
): Promise<{ changed: boolean }> {
  const fleet = await fleetUnder(world, document);
  vet?.(fleet);
  const changed = await storeConfiguration(world, { document, by: 'cli' }, actor, force);
  const registered = await surveyRegistered(world, (await loadFleet(world)).inventory);
  await changeInventory(world, (inventory) => withRegistrations(inventory, registered));
  return { changed };
}
