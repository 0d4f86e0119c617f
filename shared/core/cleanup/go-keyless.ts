import type { Cluster } from '../../model/cluster.ts';
import { isRejectedLogin, reasonOf } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { NAMESPACE } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { beyond } from '../../model/rights.ts';
import { whoIs, type Kube } from '../../ports/services/kube.ts';
import { keylessOf, reviewedBy, whyRejected } from '../members/federation.ts';
import { changeEntry } from '../members/membership.ts';
import { connectTo, loginOf } from '../members/reach.ts';
import { lackingText } from '../pass/rights.ts';
import type { PassActor, PassReader, PassWriter } from '../pass/roles.ts';
import { currentOf, nextRev, spend } from '../store/entry.ts';
import { wantedRights } from '../wanted/grant.ts';
import { deniedAmong, neededPermissions } from '../wanted/rights.ts';

// A registered cluster moves to a keyless way in: that is proven, then it takes over, then the stored login is revoked.

/** Why a keyless cluster answers 401. `witness`: someone else who is logged in there. */
export async function explainRejection(pass: PassReader, cluster: Cluster, witness: Kube | undefined): Promise<string> {
  const { deps, inventory, signal, state } = pass;
  const token = witness && (await (await loginOf(deps, inventory, cluster, signal)).signer?.token(deps.services));
  const review = witness && token ? await reviewedBy(witness, token).catch(() => undefined) : undefined;
  return whyRejected(deps.kinds, cluster, state.record, review);
}

/** What keeps a cluster's keyless way in from taking over, if anything does. It only reads. */
export async function obstacleTo(
  pass: PassReader,
  successor: Cluster,
  witness = pass.connection?.kube,
): Promise<string | undefined> {
  const { deps, inventory, name, signal, state } = pass;
  try {
    const login = await loginOf(deps, inventory, successor, signal);
    const { kube, endpoint, confinement } = await connectTo(deps, inventory, successor, login, signal);
    const user = await whoIs(kube);
    const once: PassReader['context']['once'] = (key, read) => pass.context.once(`keyless ${key}`, read);
    const grant = await confinement?.grant();
    const denied = grant
      ? beyond(grant.rights, wantedRights(deps, inventory, 'keyless', [{ name, state }]))
      : await deniedAmong({ kube, once }, neededPermissions(deps, inventory, name, state));
    if (denied.length > 0) return `as ${user}, ${lackingText(successor, denied)}`;
    const [uid, known] = [(await kube.get(NAMESPACE, { name: 'kube-system' }))?.metadata.uid, state.record?.uid];
    if (known === undefined || uid === known) return undefined;
    return `${endpoint.server} is another cluster than the one that is registered as ${name}. Correct its server, or give it another name.`;
  } catch (error) {
    return isRejectedLogin(error) ? explainRejection(pass, successor, witness) : reasonOf(error);
  }
}

/** The configuration's way in has taken over, so the registered one is spent. */
async function supersede(pass: PassActor): Promise<void> {
  const { seat } = pass;
  await changeEntry(pass.deps, pass.name, (entry) => {
    if (entry.rev !== seat.entry.rev || entry.adding) return;
    spend(currentOf(entry), pass.now());
    Object.assign(entry, { rev: nextRev(entry, pass.now()), labels: {}, chosen: undefined, unwritten: undefined });
  });
  const fate = seat.member.login?.own
    ? 'Its token is revoked next.'
    : 'Its login was not ours, so revoke it where it was made.';
  pass.note({
    actor: SCHEDULE_ACTOR,
    action: 'unregistered',
    reason: `the configuration's way in has replaced it. ${fate}`,
  });
}

/** After a visit, whether or not the stored login got in: a keyless one also ends a lockout. */
export async function proveKeyless(pass: PassWriter): Promise<void> {
  const { deps, inventory, cluster, name, state } = pass;
  const successor = cluster?.successor && !cluster.leaving && inventory.clusters.has(name) && keylessOf(cluster);
  if (!successor) return state.record && state.update({ notKeyless: undefined });
  // With a stack it is the functions that must get in, and only they have its queue.
  if ((inventory.applied?.by === 'stack' && !deps.queue) || !pass.hasTime()) return;
  const obstacle = await obstacleTo(pass, successor);
  state.update({ notKeyless: obstacle });
  if (obstacle !== undefined) return;
  pass.note({ actor: SCHEDULE_ACTOR, action: 'keyless', reason: 'its keyless way in works, and has taken over' });
  await supersede(pass);
}

/** Any other entry under `clusters:` takes over at once, and our own access goes once that has worked for `removeAfter`. */
export async function dropShadowedAccess(pass: PassActor): Promise<void> {
  const { cluster, seat, state, settings } = pass;
  const { login } = seat.member;
  const since = state.slots.get(ACCESS_CREDENTIAL)?.unwantedSince ?? Infinity;
  const isShadowed =
    cluster?.origin === 'configured' &&
    login?.own &&
    login.secret !== cluster.access.secret &&
    state.retiredAt === undefined;
  if (isShadowed && pass.agenda.sweeping && pass.now() >= since + settings.removeAfter) await supersede(pass);
}
