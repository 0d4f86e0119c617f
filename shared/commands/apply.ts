import { CONFIGURATION, loadFleet, type Fleet } from '../engine/fleet.ts';
import { refreshRegistered } from '../engine/inventory.ts';
import { modifyDocument } from '../engine/store/documents.ts';
import { loadSchedules, wake } from '../engine/store/schedule.ts';
import { InputError } from '../model/errors.ts';
import { digest } from '../model/hash.ts';
import type { Applied } from '../model/records.ts';
import type { Books } from '../model/world.ts';
import type { CommandContext } from './context.ts';
import { fleetUnder } from './fleet-under.ts';
import { note } from './history.ts';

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
      "a stack holds the configuration. Change it there and run `cdk deploy`, or add --force, which lasts until a deploy changes the stack's configuration.",
    );
  });
  if (changed) {
    const reason = `configuration ${digest(applied.document)}`;
    await note({ world: books, actor }, { action: 'applied', reason });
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
  await refreshRegistered(world);
  return { changed };
}
