// What a member's pass does for a login that tokenwheel keeps.
import { nameInArn } from '../../model/aws/secrets.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { loadInventory } from '../members/inventory.ts';
import { dueAtOnce } from '../pass/progress.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import type { SlotView } from '../slots/view.ts';
import type { ClusterRecord } from '../store/records.ts';
import { liveGenerations, newSlotRecord, withAnnouncedReplaced, withCurrent } from '../store/slot-record.ts';
import { parseVersionId } from '../store/version.ts';

/** What to record of the login that the pass now uses. */
export function loginInUse({ cluster, connection, state, deps }: PassReader): ClusterRecord['login'] {
  const [before, { arn, versionId } = {}] = [state.record?.login, connection?.stored];
  const since = versionId === before?.versionId ? before?.since : deps.clock.now();
  return cluster && { access: cluster.access, arn, versionId, since };
}

/** Makes the token that `clusters add` stored the value in force of the member's own access. */
export function recordLogin({ deps, seat, state, connection }: PassWriter): void {
  const { login } = seat.member;
  const { stored, generation, expiresAt, jti, signedBy } = connection ?? {};
  if (!login?.own || !stored || nameInArn(stored.arn) !== login.secret) return;
  const [now, version] = [deps.clock.now(), parseVersionId(stored.versionId)];
  const origins = [{ kind: deps.kinds.access.kind, spec: {} }];
  const before = state.slots.get(ACCESS_CREDENTIAL) ?? { ...newSlotRecord(login.secret, now), origins };
  const { current } = before;
  if (current?.arn === stored.arn || !version || version.generation !== generation) return;
  const seen =
    current?.generation === generation
      ? current
      : { ...version, issuedAt: stored.createdAt, expiresAt, jti, signedBy, field: 'kubeconfig' };
  // What an earlier login was about to be renewed with is now never used.
  const record = dueAtOnce({ ...withAnnouncedReplaced(before, now), mirror: login.secret });
  state.slots.set(ACCESS_CREDENTIAL, withCurrent(record, stored.arn, seen, now));
}

/** The marks that are this pass's to judge. An add records its generation before it mints, so this read misses none that was listed. */
export async function withoutAdded(pass: PassReader, view: SlotView): Promise<SlotView> {
  const known = new Set(liveGenerations(view.record, 0).map(({ generation }) => generation));
  if (view.marks.every(({ generation }) => known.has(generation))) return view;
  const { entry, member } = (await loadInventory(pass.deps)).seats.get(pass.name) ?? {};
  const replaced = member?.login?.secret !== view.slot.mirror;
  // Safeguard: an add's token is spared while the inventory names it.
  const adding = parseVersionId(entry?.adding?.login.version)?.generation;
  return {
    ...view,
    // An order to revoke is left for the pass that the add has woken.
    partlyListed: view.partlyListed || replaced,
    marks: view.marks.filter(({ generation }) => known.has(generation) || !(replaced || generation === adding)),
  };
}
