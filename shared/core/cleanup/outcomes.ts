import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { hurryFormers } from '../members/membership.ts';
import { loadFormers } from '../members/states.ts';
import type { PassActor, PassScope, PassWriter } from '../pass/roles.ts';
import { mintedValues } from '../requests/owed.ts';
import { otherOwnLogins } from '../store/entry.ts';
import type { Request, SlotRecord } from '../store/records.ts';
import { advanceRequest, revokes, submitRequests } from '../store/requests.ts';
import { type Known, whyStranded } from '../store/slot-record.ts';
import type { ReadonlyState } from '../store/state.ts';

// At the end of a pass, each request's outcome for each slot goes on record: done, refused or owed.

function stillOwes({ purge, condemned }: SlotRecord, { action, generation }: Request, now: number): string | undefined {
  const one = action === 'revokeGeneration';
  const left = condemned.filter(
    (entry) => (entry.expiresAt ?? Infinity) > now && (!one || entry.generation === generation),
  );
  if (left.length === 0) return purge ? '' : undefined;
  return whyStranded(left) ?? '';
}

function obstacleIn(name: string, { record }: ReadonlyState, slot: SlotRecord | undefined): string {
  const cause = slot?.removal?.stranded ?? (record?.failure ?? slot?.failure ?? record?.ending?.failure)?.reason;
  return cause === undefined ? '' : `its former cluster ${name} still has a value that may work: ${cause}`;
}

/** Whether a former cluster's slot may have a working value that this request is to end. */
function mayOwe(pass: PassScope, slot: SlotRecord, { action, generation }: Request): boolean {
  const values = mintedValues(pass.deps.kinds, slot, pass.now());
  if (action === 'revokeGeneration') return values.some((value) => value.generation === generation);
  // With no generation on record, only a look at the source shows that there is none.
  return values.length > 0 || slot.paused !== 'revoked' || slot.purge !== undefined;
}

/** The name moved just after it was rotated, and all that its former cluster has yet to revoke is the value in force. */
function awaitsSuccessor(pass: PassActor, credential: string, former: string, slot: SlotRecord): boolean {
  const current = pass.wanted.slots.has(credential) ? pass.state.slots.get(credential)?.current : undefined;
  if (current?.former !== former) return false;
  const seenTo = [current, ...slot.condemned].map(({ generation }) => generation);
  return mintedValues(pass.deps.kinds, slot, pass.now()).every(({ generation }) => seenTo.includes(generation));
}

/** A removal may be called off, so only what it has marked for revocation is sure to go. */
function isRevokedByRemoval(pass: PassScope, slot: SlotRecord): boolean {
  const isMarked = ({ generation }: Known): boolean => slot.condemned.some((entry) => entry.generation === generation);
  return !!slot.removal && !slot.removal.keep && mintedValues(pass.deps.kinds, slot, pass.now()).every(isMarked);
}

/** Has the clusters that this name once led to revoke what they issued, for the slots that `request` has been served for. */
async function passOn(pass: PassActor, request: Request, formers: ReadonlyMap<string, ReadonlyState>): Promise<void> {
  const { id, at, actor, reason, action, generation } = request;
  const shares = new Map<string, Request>();
  for (const [name, { slots }] of formers) {
    const credentials = Object.keys(request.owed ?? {}).filter((credential) => {
      const slot = slots.get(credential);
      if (!slot || credential === ACCESS_CREDENTIAL || slot.paused === 'revoked' || isRevokedByRemoval(pass, slot))
        return false;
      if (action === 'rotate' && awaitsSuccessor(pass, credential, name, slot)) return false;
      return mayOwe(pass, slot, request) && !slot.condemned.some((entry) => entry.generation === generation);
    });
    if (credentials.length === 0) continue;
    const order = action === 'revokeGeneration' ? { action, generation } : { action: 'revoke' as const };
    shares.set(name, { id, at, actor, reason, ...order, credentials });
    pass.wake(name);
  }
  if (shares.size > 0) await submitRequests(pass.deps, shares);
  // Our own access is the way in, so all else there must go before it does.
  if (action === 'rotate' && request.owed?.[ACCESS_CREDENTIAL] !== undefined)
    for (const name of await hurryFormers(pass.deps, pass.inventory, otherOwnLogins(pass.seat.entry), {
      actor,
      reason,
      at,
    }))
      pass.wake(name);
}

/** Gives the requests that are still open. */
export async function recordOutcomes(pass: PassWriter, reached: boolean): Promise<Request[]> {
  const { deps, agenda, state } = pass;
  const now = pass.now();
  const formers = agenda.requests.some(revokes)
    ? await loadFormers(deps, pass.name, pass.inventory)
    : new Map<string, ReadonlyState>();
  const slots = [...pass.wanted.slots.keys()];
  // Nothing is wanted in one that has left, so there is nothing to look at when it returns.
  const departed = !pass.inventory.names.includes(pass.name);
  const open: Request[] = [];
  await pass.each(agenda.stored, async (stored) => {
    const { request } = stored;
    const next = agenda.after(request, slots, reached || departed, (credential) => {
      const record = state.slots.get(credential);
      const elsewhere = [...formers].flatMap(([name, former]) => {
        const slot = former.slots.get(credential);
        const owes =
          credential === ACCESS_CREDENTIAL
            ? request.action === 'rotate' && otherOwnLogins(pass.seat.entry).includes(name)
            : slot && mayOwe(pass, slot, request);
        return owes ? [obstacleIn(name, former, slot)] : [];
      });
      const owed = [record && stillOwes(record, request, now), ...elsewhere];
      return owed.find(Boolean) ?? owed.find((obstacle) => obstacle !== undefined);
    });
    await passOn(pass, next, formers);
    await advanceRequest(deps, pass.name, stored, next);
    open.push(next);
  });
  return open;
}
