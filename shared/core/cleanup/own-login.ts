// What a member's pass does for a login that tokenwheel keeps.
import { isSameJson } from '../../lib/hash.ts';
import { nameInArn } from '../../model/aws/secrets.ts';
import { Pending } from '../../model/errors.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { loadInventory } from '../members/inventory.ts';
import { copyPrefixOf, createLogin, isLoginSecret, noteOf } from '../members/login-secret.ts';
import { unlessMissing } from '../members/login-version.ts';
import { changeEntry } from '../members/membership.ts';
import { loginOf } from '../members/reach.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import type { SlotView } from '../slots/view.ts';
import { addSpent, memberAt } from '../store/entry.ts';
import type { ClusterRecord } from '../store/records.ts';
import { liveGenerations, newSlotRecord, withAnnouncedReplaced, withCurrent } from '../store/slot-record.ts';
import { parseVersionId } from '../store/version.ts';
import { requireTime } from './release.ts';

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
  const record = { ...withAnnouncedReplaced(before, now), mirror: login.secret, failure: undefined, pendingAt: 0 };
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

/**
 * Copies a login to `logins/`, and ends the pass: a former cluster's, before its secret moves on, and our own, which only
 * an earlier release kept elsewhere.
 */
export async function keepLogin(pass: PassReader): Promise<void> {
  const { deps, inventory, cluster, seat, state, signal } = pass;
  const { login } = seat.member;
  if (
    !cluster ||
    !login ||
    isLoginSecret(deps.deployment, login.secret) ||
    !(cluster.managed ?? state.retiredAt !== undefined)
  )
    return;
  const read = await loginOf(deps, inventory, cluster, signal, state).catch(unlessMissing);
  const { server } = state.record ?? {};
  const usable =
    read && (server === undefined || isSameAddress(state.record ?? {}, addressOf(read.endpoint))) ? read : undefined;
  if (!usable && cluster.managed) throw new Pending('its login has just changed');
  const from = usable?.stored?.versionId ?? '';
  const secret = copyPrefixOf(deps.deployment, seat) + deps.newId();
  // Our own access keeps its version's id, which says what generation it is.
  const version = parseVersionId(from) ? from : deps.newId() + deps.newId();
  const copy =
    usable &&
    (await createLogin(
      deps,
      seat.entry.name,
      { secret, version, text: formatKubeconfig(seat.entry.name, usable) },
      noteOf(seat.entry, seat.member),
      () => requireTime(pass),
    ).catch(async (error: unknown) => {
      // Its note may land yet, and after a lost table would bring back a cluster that has been removed since.
      await deps.secrets.destroy(secret).catch(() => undefined);
      throw error;
    }));
  await changeEntry(deps, seat.entry.name, (entry) => {
    const member = memberAt(entry, seat.member.key);
    if (!member || member.login?.secret === secret) return;
    if (!isSameJson(member.login, login)) return copy && addSpent(member, { ...copy, own: false }, pass.now());
    // Only the secret is spent: its token lives on in the copy.
    if (login.own || login.secret.includes('@')) addSpent(member, { ...login, own: false }, pass.now());
    member.login = copy;
    if (member.cluster && copy)
      member.cluster = { ...member.cluster, access: { secret }, server: undefined, caCert: undefined };
  });
  throw new Pending('its login has been moved');
}
