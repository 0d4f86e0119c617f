import type { Cluster } from '../../model/cluster.ts';
import { isRefused, isRejectedLogin, PassLost, reasonOf } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { NAMESPACE } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { accessRoleName } from '../../model/rights.ts';
import { whoIs, type Kube } from '../../ports/services/kube.ts';
import { keylessOf, reviewedBy, whyRejected } from '../members/federation.ts';
import { changeMembership, listing, withRegistrations } from '../members/membership.ts';
import { connectWith, loginOf } from '../members/reach.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import type { Membership } from '../store/records.ts';
import { deniedAmong, lackingText, neededPermissions } from '../wanted/rights.ts';
import { revokeAccess, tearDownAccess } from './end-access.ts';

// A registered cluster moves to a keyless way in: that is proven, then it takes over, then the stored login is revoked.

const REPLACED = 'a keyless way in has replaced it';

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
    const { kube, endpoint } = await connectWith(deps, await loginOf(deps, inventory, successor, signal), signal);
    const user = await whoIs(kube);
    const once: PassReader['context']['once'] = (key, read) => pass.context.once(`keyless ${key}`, read);
    const denied = await deniedAmong({ kube, once }, neededPermissions(deps, inventory, name, state));
    if (denied.length > 0) return `as ${user}, ${lackingText(successor, denied)}`;
    const [uid, known] = [(await kube.get(NAMESPACE, { name: 'kube-system' }))?.metadata.uid, state.record?.uid];
    if (known === undefined || uid === known) return undefined;
    return `${endpoint.server} is another cluster than the one that is registered as ${name}. Correct its server, or give it another name.`;
  } catch (error) {
    return isRejectedLogin(error) ? explainRejection(pass, successor, witness) : reasonOf(error);
  }
}

function superseding(name: string, included: boolean): (membership: Membership) => Membership {
  return (membership) => ({ ...membership, superseded: listing(membership.superseded, name, included) });
}

/** After a visit, whether or not the stored login got in: a keyless one also ends a lockout. */
export async function proveKeyless(pass: PassWriter): Promise<void> {
  const { deps, inventory, cluster, name, state } = pass;
  if (!cluster?.keyless && inventory.membership.superseded?.includes(name))
    await changeMembership(deps, superseding(name, false));
  const successor = cluster?.successor && !cluster.leaving && inventory.clusters.has(name) && keylessOf(cluster);
  if (!successor) return state.update({ notKeyless: undefined });
  // With a stack it is the functions that must get in, and only they have its queue.
  if ((inventory.applied?.by === 'stack' && !deps.queue) || !pass.hasTime()) return;
  const obstacle = await obstacleTo(pass, successor);
  state.update({ notKeyless: obstacle });
  if (obstacle !== undefined) return;
  await changeMembership(deps, superseding(name, true));
  pass.note({ actor: SCHEDULE_ACTOR, action: 'keyless', reason: 'its keyless way in works, and has taken over' });
  pass.wake(name);
}

function supersededIn({ inventory, cluster, name }: PassReader): Cluster | undefined {
  const { superseded, registered } = inventory.membership;
  return cluster?.keyless && superseded?.includes(name) ? registered?.find((each) => each.name === name) : undefined;
}

/** The stored token does not wait for the sweep: nobody else uses it. */
export function retireStoredAccess(pass: PassWriter): void {
  const record = pass.state.slots.get(ACCESS_CREDENTIAL);
  if (!record || record.removal || !supersededIn(pass)) return;
  const removal = { actor: SCHEDULE_ACTOR, reason: REPLACED, at: pass.now() };
  pass.state.slots.set(ACCESS_CREDENTIAL, { ...record, unwantedSince: record.unwantedSince ?? pass.now(), removal });
}

/** Gives what stays in the cluster. */
async function takeDown({ context: { kube, deployment }, inventory, name }: PassReader): Promise<string> {
  const stays = `The ClusterRole ${accessRoleName(deployment)} and its account stay: delete them if no other name uses them.`;
  const outcome = await tearDownAccess(kube, deployment, name, [...inventory.clusters.keys()]).catch(
    async (error: unknown) => {
      // A minimal role may not delete a role.
      if (!isRefused(error, 403)) throw error;
      await revokeAccess(kube, deployment, name);
    },
  );
  return outcome === 'removed' ? 'Its token is refused.' : `Its token is refused. ${stays}`;
}

/** Once the stored token has been seen refused, its account and its secret go. Trouble here is tried again at a resync. */
export async function dropRegistration(pass: PassWriter): Promise<void> {
  const { deps, name, state } = pass;
  const registered = supersededIn(pass);
  if (!registered?.access.secret || state.slots.get(ACCESS_CREDENTIAL)) return;
  try {
    const fate = registered.managed ? await takeDown(pass) : 'Its login was not ours, so revoke it where it was made.';
    const head = await deps.secrets.describe(registered.access.secret);
    if (head && !head.deleted) await deps.secrets.remove(head.arn);
    await changeMembership(deps, (stored) =>
      superseding(name, false)(withRegistrations(stored, new Map([[name, undefined]]))),
    );
    pass.note({ actor: SCHEDULE_ACTOR, action: 'unregistered', reason: `${REPLACED}. ${fate}` });
  } catch (error) {
    if (error instanceof PassLost) throw error;
    deps.log.warn('a replaced registration stays for now', { cluster: name, reason: reasonOf(error) });
  }
}
