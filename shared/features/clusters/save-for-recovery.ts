import { loadInventory } from '../../core/members/inventory.ts';
import { noteSuperseded, saveNote } from '../../core/members/login-secret.ts';
import { writeTags } from '../../core/members/registrations.ts';
import { loadState } from '../../core/members/states.ts';
import { CLOSING_TIME } from '../../core/pass/pass.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import { currentOf } from '../../core/store/entry.ts';
import type { NameEntry } from '../../core/store/membership-record.ts';
import { SECOND } from '../../model/duration.ts';
import { reasonOf } from '../../model/errors.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { withLease } from '../commands/visit.ts';

/** Short, since a command that is killed holds up the cluster's passes for this long. */
const NOTING_TIME = 20 * SECOND;

/** A change is finished once Secrets Manager has it too, so that it outlasts the table. Passes complete what this does not. */
export async function saveForRecovery(deps: EngineDeps, entry: NameEntry, settle: number): Promise<void> {
  const { name } = entry;
  const { login } = currentOf(entry);
  const save = async (): Promise<void> => {
    const inventory = await loadInventory(deps);
    const [seat, state] = [inventory.seats.get(name), await loadState(deps, name, inventory)];
    if (seat) await saveNote(deps, seat, state);
    await state.commit();
  };
  const saveCurrent = async (): Promise<void> => {
    if (!login?.own || login.note === undefined) await writeTags(deps, entry, settle);
    else if (Number.parseInt(login.note) < entry.rev)
      await withLease(deps, name, PASS_BUDGET + CLOSING_TIME, save, NOTING_TIME);
  };
  try {
    await Promise.all([saveCurrent(), noteSuperseded(deps, entry)]);
  } catch (error) {
    throw new Error(
      `the change to ${name} is in force, but not yet in Secrets Manager, which the next reconcile sees to: ${reasonOf(error)}`,
      { cause: error },
    );
  }
}
