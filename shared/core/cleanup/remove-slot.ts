import { PassLost, Pending, reasonOf, Unreachable } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { inDoubt } from '../pass/progress.ts';
import { isBeyondReach, isLongLockedOut, outOfReach, whyAbandoned, type Reachability } from '../pass/reachability.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import { mintedValues, mints, NOT_OURS_TO_REVOKE } from '../requests/owed.ts';
import { listMarks } from '../slots/observe.ts';
import { noteConfirmed } from '../slots/refusal.ts';
import { AWAITING_REFUSAL, giveUp, isAccepted, revokeGeneration } from '../slots/revoke-generation.ts';
import type { SlotRecord } from '../store/records.ts';
import { revokes } from '../store/requests.ts';
import { markForRevocation, withRefused, withRevocations, type Known } from '../store/slot-record.ts';
import { awaitFormersTrial, awaitHolders, ownMarks } from './former-pass.ts';
import { awaitHeirsOf } from './hand-over.ts';
import { releaseSupport, removeMirror } from './release.ts';
import { knowsWhatIsWanted, requireStillUnwanted } from './unwanted.ts';

// Slots that are not wanted. A record goes only once each of its values is refused, has expired, or is given up aloud.

/** Whether a slot that is not wanted has work to be done: its removal, or a revocation that cannot wait for that. */
export function isToClear({ removal, purge, condemned }: SlotRecord): boolean {
  return removal !== undefined || purge !== undefined || condemned.length > 0;
}

/** Our own access is never among them: it ends with its login. */
export function isUnwantedSlot({ wanted }: PassReader, credential: string): boolean {
  return !wanted.slots.has(credential) && credential !== ACCESS_CREDENTIAL;
}

/** One such slot in a pass. Its record is the ledger's, so that what was done before an error is not lost. */
class Clearing {
  readonly pass: PassWriter;
  readonly credential: string;
  private latest: SlotRecord;

  constructor(pass: PassWriter, credential: string, record: SlotRecord) {
    this.pass = pass;
    this.credential = credential;
    this.latest = record;
  }

  get record(): SlotRecord {
    return this.latest;
  }

  set record(record: SlotRecord) {
    this.pass.state.slots.set(this.credential, (this.latest = record));
  }

  /** Never the token with which tokenwheel still gets into the cluster. */
  get values(): Known[] {
    return mintedValues(this.pass.deps.kinds, this.record, this.pass.now()).filter(
      ({ generation }) => !this.isInUse(generation),
    );
  }

  isInUse(generation: string): boolean {
    const { inventory, name, connection } = this.pass;
    return inventory.clusters.has(name) && generation === connection?.generation;
  }

  markForRevocation(
    generations: readonly string[],
    why: { actor: string; reason: string; at?: number | undefined },
  ): void {
    const confirming = new Set(
      this.record.condemned.filter(({ confirm }) => confirm).map(({ generation }) => generation),
    );
    const added = [...new Set(generations)].filter(
      (generation) => !confirming.has(generation) && !this.isInUse(generation),
    );
    // If the slot came back, its pause would hold a revoked value in force.
    const endsPause = why === this.record.removal && this.record.paused === 'paused';
    this.record = withRevocations(
      endsPause ? { ...this.record, paused: undefined } : this.record,
      added.map((generation) => markForRevocation(this.record, generation, why, why.at ?? this.pass.now(), true)),
    );
  }
}

const NOT_YET_REPLACEABLE =
  'it is not known yet whether the slot is wanted, so it cannot be replaced first. Run `tokenwheel run` and then this again, or `tokenwheel revoke`.';

/** An order to revoke holds even though nothing will replace what it revokes. `revoke` itself is taken as a pause. */
export function takeRevocations(pass: PassWriter): void {
  const { inventory, name, state, wanted } = pass;
  for (const [credential, record] of state.slots.entries().filter(([key]) => isUnwantedSlot(pass, key))) {
    const slot = new Clearing(pass, credential, record);
    for (const request of pass.agenda.of(credential).filter((asked) => revokes(asked) && asked.action !== 'revoke')) {
      const { generation, actor, reason, at } = request;
      if (record.origins.length > 0 && !mints(pass.deps.kinds, record)) {
        pass.agenda.refuse(request, credential, NOT_OURS_TO_REVOKE);
        continue;
      }
      // It may yet turn out to be wanted, as in a new table, and then a value in force needs a successor first.
      const mayBeCurrent =
        generation !== undefined && !record.replaced.some((value) => value.generation === generation);
      if (mayBeCurrent && record.unwantedSince === undefined && !knowsWhatIsWanted(inventory, name, state, wanted)) {
        pass.agenda.refuse(request, credential, NOT_YET_REPLACEABLE);
        continue;
      }
      slot.markForRevocation(
        generation === undefined ? slot.values.map((value) => value.generation) : [generation],
        request,
      );
      const purge = generation === undefined ? { actor, reason, at } : slot.record.purge;
      slot.record = { ...slot.record, purge, failure: undefined };
      pass.agenda.serve(request, credential);
    }
  }
}

async function revokeDue(slot: Clearing): Promise<void> {
  const { pass, credential } = slot;
  const { origins, removal, purge, paused, current, intent } = slot.record;
  const marks = (await Promise.all(origins.map((origin) => listMarks(pass, credential, origin)))).flat();
  const why = removal && !removal.keep ? removal : purge;
  const next = intent && intent.at >= (purge?.at ?? 0) ? intent : undefined;
  const spared = why === removal || paused === 'revoked' ? [] : [current?.generation, next?.generation];
  const all = [...(await ownMarks(pass, credential, marks)), ...slot.values].map(({ generation }) => generation);
  if (why)
    slot.markForRevocation(
      all.filter((generation) => !spared.includes(generation)),
      why,
    );
  slot.record = { ...slot.record, purge: undefined };
  await pass.state.slots.commit([credential]);
  for (const marked of slot.record.condemned)
    slot.record = await revokeGeneration(pass, { credential, marks, partlyListed: false }, slot.record, marked);
  if (slot.record.condemned.some(({ stranded }) => stranded === undefined)) throw new Pending(AWAITING_REFUSAL);
}

/** A value can be tried with no login of ours. `conclusive`: a refusal counts even where nothing was deleted. */
async function dropRefused(slot: Clearing, conclusive: boolean): Promise<void> {
  for (const value of slot.values) {
    const deleted = slot.record.condemned.some((entry) => entry.generation === value.generation && entry.deleted);
    if (!deleted && !conclusive) continue;
    const accepted = await isAccepted(slot.pass, slot.credential, slot.record, value).catch(() => true);
    if (accepted ?? !deleted) continue;
    const marked = slot.record.condemned.find(({ generation }) => generation === value.generation);
    if (deleted || accepted === false) noteConfirmed(slot.pass, slot.credential, marked ?? value, accepted === false);
    slot.record = withRefused(slot.record, value.generation);
  }
}

async function removeMirrors(slot: Clearing): Promise<void> {
  const { pass, credential, record } = slot;
  // A former cluster's mirrors are its name's.
  if (pass.state.retiredAt !== undefined) return;
  await awaitFormersTrial(pass, credential, record);
  for (const { name } of record.retired ?? []) await removeMirror(pass, credential, name);
  await removeMirror(pass, credential, record.mirror, record).catch((error: unknown) => {
    if (error instanceof Unreachable) slot.record = inDoubt(pass, slot.record);
    throw error;
  });
}

async function clearReached(slot: Clearing): Promise<void> {
  const { pass, credential, record } = slot;
  await awaitHeirsOf(pass, credential, record);
  if (!record.purge && record.condemned.length === 0) await awaitHolders(pass, credential, record, slot.values);
  await revokeDue(slot);
  if (!record.removal || record.removal.keep) return;
  // After the revocation, since the mirror holds the values that are tried.
  await removeMirrors(slot);
  for (const origin of record.origins) await releaseSupport(pass, credential, origin);
}

async function clearUnreached(slot: Clearing, reachability: Reachability): Promise<void> {
  const { pass } = slot;
  const { connection, state } = pass;
  if (reachability === 'lockedOut' && connection && isSameAddress(state.record ?? {}, addressOf(connection.endpoint))) {
    const conclusive = isLongLockedOut(pass, reachability);
    await dropRefused(slot, conclusive);
    // The mirror holds the values that are tried, so it stays until a refusal would count.
    if (!conclusive && slot.values.length > 0 && !whyAbandoned(pass, slot.record)) throw outOfReach();
  }
  const { removal, origins } = slot.record;
  if (removal && !removal.keep) await removeMirrors(slot);
  if (origins.length === 0) return;
  if (!isBeyondReach(pass, reachability)) throw outOfReach();
  const stranded = state.record?.failure?.reason ?? 'there is no login for its cluster';
  // Without an order for them all, the others may yet be wanted again.
  const why = removal ?? slot.record.purge;
  if (why)
    slot.markForRevocation(
      slot.values.map(({ generation }) => generation),
      why,
    );
  slot.record = {
    ...slot.record,
    purge: undefined,
    condemned: slot.record.condemned.map((entry) => ({ ...entry, stranded })),
  };
}

/** Does what can be done for a slot that `isToClear`. True if its record is to go. */
export async function clearSlot(
  pass: PassWriter,
  credential: string,
  record: SlotRecord,
  reachability: Reachability,
): Promise<boolean> {
  const slot = new Clearing(pass, credential, record);
  const { removal } = record;
  const keep = removal?.keep === true;
  if (!record.purge && record.condemned.length === 0) requireStillUnwanted(pass, record);
  if (removal && !keep) slot.record = { ...slot.record, mayBeDeleted: true };
  // Safeguard: nothing is abandoned unasked.
  const abandoned = removal && whyAbandoned(pass, record);
  try {
    // What was ordered revoked before is not among what is kept.
    if (!keep || record.purge || record.condemned.length > 0)
      await (reachability === 'reached' ? clearReached(slot) : clearUnreached(slot, reachability));
  } catch (error) {
    if (abandoned === undefined || pass.signal.aborted || error instanceof PassLost) throw error;
    if (reachability === 'reached' && (error instanceof Pending || !removal?.abandon)) throw error;
    pass.deps.log.warn('a removal was given up', { cluster: pass.name, credential, reason: reasonOf(error) });
  }
  if (!removal) return false;
  const { actor, reason } = removal;
  const stranded = slot.record.condemned.find((entry) => entry.stranded)?.stranded;
  if (abandoned === undefined && !keep && slot.values.length > 0) {
    slot.record = { ...slot.record, removal: { ...removal, stranded: stranded ?? reason } };
    return false;
  }
  giveUp(
    pass,
    credential,
    slot.values,
    keep
      ? { action: 'kept', actor, reason: `--keep was given: ${reason}` }
      : { action: 'abandoned', actor, reason: abandoned ?? reason },
  );
  const inUse = mintedValues(pass.deps.kinds, slot.record, pass.now()).filter(({ generation }) =>
    slot.isInUse(generation),
  );
  giveUp(pass, credential, inUse, {
    action: 'kept',
    actor,
    reason: 'the cluster is registered with it, and nothing renews it',
  });
  return true;
}
