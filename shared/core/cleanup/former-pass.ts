import { NoWayIn, Pending } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL, clusterSecretName } from '../../model/names.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { recordAccess, REGISTERED } from '../members/formers.ts';
import { Inventory } from '../members/inventory.ts';
import { withRegistrations } from '../members/membership.ts';
import { accessGenerationOf, loginOf } from '../members/reach.ts';
import type { PassActor, PassReader, PassScope, PassWriter } from '../pass/roles.ts';
import type { ListedMark } from '../slots/view.ts';
import type { Request } from '../store/records.ts';
import { submitRequests } from '../store/requests.ts';
import { newSlotRecord } from '../store/slot-record.ts';
import { loadState, type ClusterState } from '../store/state.ts';
import { expand } from '../wanted/expand.ts';
import { withDeclaration } from '../wanted/slots.ts';

// What the pass of a former cluster does that others do not.

/** The records of the name that it had. */
function homeOf(pass: PassScope): Promise<ClusterState> {
  return pass.context.once('home', () => loadState(pass.deps, pass.markedName));
}

/** After a lost table: its own token is in its secret, and the configuration says what else it may have. */
async function recover(pass: PassWriter, since: number): Promise<void> {
  const { deps, inventory, state, cluster, markedName: name } = pass;
  if (!cluster) return;
  const login = await loginOf(deps, inventory, cluster, pass.signal).catch((error: unknown) => {
    if (!(error instanceof NoWayIn)) throw error;
  });
  if (!login) return state.update({ former: { since } });
  if (state.record?.server === undefined) recordAccess(deps, pass.name, state, login);
  state.update({ ...addressOf(login.endpoint), former: { since, recovering: inventory.applied ? undefined : true } });
  const membership = withRegistrations(
    { discovered: {} },
    new Map([...inventory.clusters, [name, { ...cluster, name }]]),
  );
  const declared = expand(deps, new Inventory(inventory.config, inventory.applied, membership), name);
  for (const [credential, slot] of declared.slots)
    if (!state.slots.get(credential))
      state.slots.set(credential, withDeclaration(newSlotRecord(slot.mirror, since), slot, since));
  for (const [key, { kind, name: declaration, place, from }] of declared.deliveries)
    if (!state.deliveries.get(key))
      state.deliveries.set(key, { section: kind.section, name: declaration, place, from });
}

/** Whether its name's records are still about it, or its name leads here again. */
function isStillNamed(pass: PassReader): Promise<boolean> {
  return pass.context.once('still named', async () => {
    const { deps, inventory, state, markedName } = pass;
    const [holder, record] = [inventory.clusters.get(markedName), state.record];
    if (!holder || record?.server === undefined) return false;
    if (isSameAddress((await homeOf(pass)).record ?? {}, record)) return true;
    const login = await loginOf(deps, inventory, holder, pass.signal).catch(() => undefined);
    if (!login || isSameAddress(addressOf(login.endpoint), record)) return login !== undefined;
    const [{ access }, generation] = [deps.kinds, accessGenerationOf(deps, login)];
    if (!pass.connection || record.former?.distinct || generation === undefined) return false;
    const slot = { credential: ACCESS_CREDENTIAL, spec: {} };
    return (await access.find?.(pass.context, slot, { generation }).catch(() => undefined)) !== undefined;
  });
}

export async function prepareFormer(pass: PassWriter): Promise<void> {
  const former = pass.state.record?.former;
  if (former?.recovering) await recover(pass, former.since);
}

/** An interrupted `clusters add` leaves a former cluster that never became one. Its name's pass takes it back. */
export async function remindName(pass: PassActor): Promise<void> {
  const former = pass.state.record?.former;
  if (!former || pass.now() < former.since + pass.settings.settle || !(await isStillNamed(pass))) return;
  const reason = `${pass.name} may be this very cluster`;
  const request: Request = { id: REGISTERED, at: pass.now(), actor: SCHEDULE_ACTOR, reason, action: 'sync' };
  await submitRequests(pass.deps, new Map([[pass.markedName, request]]));
  pass.wake(pass.markedName);
}

/** Nothing is removed from a former cluster that its name may be using. */
export async function requireMovedOn(pass: PassReader): Promise<void> {
  if (pass.state.record?.former && (await isStillNamed(pass)))
    throw new Pending(`waiting for the next reconcile to reach the cluster that ${pass.markedName} now leads to`);
}

/** A source may serve the name's new cluster too, with marks that carry the same name. Those are left alone. */
export async function ownMarks(
  pass: PassReader,
  credential: string,
  marks: readonly ListedMark[],
): Promise<ListedMark[]> {
  const since = pass.state.record?.former?.since;
  if (since === undefined) return [...marks];
  const home = (await homeOf(pass)).slots.get(credential);
  const current = home?.current?.former === undefined ? home?.current : undefined;
  const inUse = [current, home?.intent, home?.minting, ...(home?.replaced ?? [])].map((entry) => entry?.generation);
  return marks.filter(({ generation, issuedAt }) => issuedAt <= since && !inUse.includes(generation));
}

/** Says so if the former cluster cannot be reached because its login is too new to show, or another has its address. */
export async function explainSilence(pass: PassReader, error: unknown): Promise<unknown> {
  const { record } = pass.state;
  if (!record?.former) return error;
  const justSaved = record.login?.versionId !== undefined && pass.now() < record.former.since + pass.settings.settle;
  if (justSaved && error instanceof NoWayIn) return new Pending('waiting for Secrets Manager to show its saved login');
  if (!pass.connection) return error;
  const home = (await homeOf(pass)).record;
  if (home?.server === undefined || home.server !== record.server || isSameAddress(home, record)) return error;
  return new NoWayIn(`its address now leads to a cluster with another certificate authority`);
}

/** Discards the login of a cluster that has nothing left. False for a former one that is still to be given its records. */
export async function letFormerGo(pass: PassReader): Promise<boolean> {
  const former = pass.state.record?.former;
  if (!former) return true;
  if (former.recovering || (await isStillNamed(pass))) return false;
  // Its name may have handed over its records since this pass read them, and only then moved on.
  const { slots, deliveries, record } = await loadState(pass.deps, pass.name);
  if (slots.size + deliveries.size > 0 || record?.former?.since !== former.since) return false;
  await pass.deps.secrets.destroy(clusterSecretName(pass.deps.deployment.name, pass.name));
  return true;
}
