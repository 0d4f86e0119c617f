import { Pending } from '../../model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { Connection } from '../../ports/connector.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { REGISTERED } from '../members/formers.ts';
import type { ClusterRecord } from '../store/records.ts';
import type { ReadonlyState } from '../store/state.ts';
import { parseVersionId } from '../store/version.ts';
import type { PassReader } from './roles.ts';

/** Whether the connection's version of the secret is later than the one kept at `since`. Only our own have an order. */
function isLaterThan({ versionId }: Connection, kept: string, since: number): boolean | undefined {
  const [read, known] = [parseVersionId(versionId), parseVersionId(kept)];
  if (versionId === kept) return false;
  // `clusters add` numbers a version by the time.
  return read && (known ? read.number > known.number : read.number > since || undefined);
}

/** What to record of the login that the pass now uses. */
export function loginInUse({ cluster, connection, state, deps }: PassReader): ClusterRecord['login'] {
  const [before, versionId] = [state.record?.login, connection?.versionId];
  const since = versionId === undefined || versionId === before?.versionId ? before?.since : deps.clock.now();
  return cluster && { access: cluster.access, versionId, since };
}

/** Secrets Manager may still show a login that has just been replaced, even one for a cluster that the name has left. */
export function requireFreshLogin(pass: PassReader, formers: Iterable<ReadonlyState>): void {
  const { connection, settings, state, agenda } = pass;
  if (connection?.versionId === undefined) return;
  const isRecent = (at = -Infinity): boolean => pass.now() < at + settings.settle;
  const door = addressOf(connection.endpoint);
  const hasLeft = state.record?.server !== undefined && !isSameAddress(state.record, door);

  const { number = 0, seenAt } = state.slots.get(ACCESS_CREDENTIAL)?.current ?? {};
  const isEarlierAccess = isRecent(seenAt) && (parseVersionId(connection.versionId)?.number ?? Infinity) < number;
  const stored = agenda.requests.find(({ id, at }) => id === REGISTERED && isRecent(at));
  // With no word of what was just stored, a second move so soon after the last may be the first one undone.
  const isNotWhatWasStored =
    stored?.login === undefined
      ? hasLeft && isRecent(state.record?.login?.since)
      : connection.versionId !== stored.login && !isLaterThan(connection, stored.login, stored.at);
  const isFormersLogin = [...formers].some(({ record }) => {
    const kept = record?.login?.versionId;
    if (!record?.former || kept === undefined || !isSameAddress(record, door)) return false;
    return isRecent(record.former.since) && !(isLaterThan(connection, kept, record.former.since) ?? !hasLeft);
  });
  if (isEarlierAccess || isNotWhatWasStored || isFormersLogin)
    throw new Pending('waiting for Secrets Manager to show its new login');
}
