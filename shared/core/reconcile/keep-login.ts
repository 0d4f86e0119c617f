// Copying a login to `logins/`: a former cluster's, before its secret moves on, and our own, which only an earlier release
// kept elsewhere.
import { isSameJson } from '../../lib/hash.ts';
import type { StoredLogin } from '../../model/cluster.ts';
import { Pending } from '../../model/errors.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { loginSecretName } from '../../model/names.ts';
import { requireTime } from '../cleanup/release.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { createLogin, isLoginSecret, noteOf } from '../members/login-secret.ts';
import { unlessMissing } from '../members/login-version.ts';
import { changeEntry } from '../members/membership.ts';
import { loginOf } from '../members/reach.ts';
import type { PassReader } from '../pass/roles.ts';
import { addSpent, dropCopy, memberAt } from '../store/entry.ts';
import type { LoginRef } from '../store/membership-record.ts';
import { parseVersionId } from '../store/version.ts';

/** The secret is on record before it is made, so that whoever calls the copy off deletes it, and a late note has no home. */
async function makeCopy(pass: PassReader, login: StoredLogin): Promise<LoginRef> {
  const { deps, seat } = pass;
  const { name } = seat.entry;
  const secret = loginSecretName(deps.deployment.name, `${name}/${deps.newId()}`);
  const begun = await changeEntry(deps, name, (entry) => {
    const member = memberAt(entry, seat.member.key);
    if (!member || !isSameJson(member.login, seat.member.login)) return false;
    if (member.copying !== secret) dropCopy(member, pass.now());
    member.copying = secret;
    return true;
  });
  if (!begun) throw new Pending('its login has just changed');
  // Our own access keeps its version's id, which says what generation it is.
  const from = login.stored?.versionId ?? '';
  const version = parseVersionId(from) ? from : deps.newId() + deps.newId();
  const text = formatKubeconfig(name, login);
  return createLogin(deps, name, { secret, version, text }, noteOf(seat.entry, seat.member), () => requireTime(pass));
}

/** Ends the pass, if there is a login to copy. */
export async function keepLogin(pass: PassReader): Promise<void> {
  const { deps, inventory, cluster, seat, state, signal } = pass;
  const { login } = seat.member;
  if (!cluster || !login || isLoginSecret(deps.deployment, login.secret)) return;
  if (!(cluster.managed ?? state.retiredAt !== undefined)) return;
  const read = await loginOf(deps, inventory, cluster, signal, state).catch(unlessMissing);
  const isUsable =
    read && (state.record?.server === undefined || isSameAddress(state.record, addressOf(read.endpoint)));
  if (!isUsable && cluster.managed) throw new Pending('its login has just changed');
  const copy = isUsable ? await makeCopy(pass, read) : undefined;
  await changeEntry(deps, seat.entry.name, (entry) => {
    const member = memberAt(entry, seat.member.key);
    if (!member || (copy && member.login?.secret === copy.secret)) return;
    if (!isSameJson(member.login, login) || (copy && member.copying !== copy.secret))
      return copy && addSpent(member, { ...copy, own: false }, pass.now());
    if (!copy) dropCopy(member, pass.now());
    // Only the secret is spent: its token lives on in the copy.
    if (login.own || login.secret.includes('@')) addSpent(member, { ...login, own: false }, pass.now());
    Object.assign(member, { login: copy, copying: undefined });
    if (member.cluster && copy)
      member.cluster = { ...member.cluster, access: { secret: copy.secret }, server: undefined, caCert: undefined };
  });
  throw new Pending('its login has been moved');
}
