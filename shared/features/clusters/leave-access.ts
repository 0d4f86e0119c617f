import { tearDownAccess } from '../../core/cleanup/end-access.ts';
import { loadFormers } from '../../core/members/formers.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { justRestored, wasJustStored } from '../../core/members/membership.ts';
import { connect, isLockedOut } from '../../core/pass/connect.ts';
import { Pass } from '../../core/pass/pass.ts';
import type { PassReader, PassWriter } from '../../core/pass/roles.ts';
import { requireFreshLogin } from '../../core/pass/stale-login.ts';
import { PASS_BUDGET } from '../../core/reconcile/drain.ts';
import { mintedValues } from '../../core/requests/owed.ts';
import { SEEN_REFUSED } from '../../core/slots/refusal.ts';
import { isAccepted } from '../../core/slots/revoke-generation.ts';
import { loadState } from '../../core/store/state.ts';
import { parseVersionId } from '../../core/store/version.ts';
import { poll } from '../../lib/retry.ts';
import type { Cluster } from '../../model/cluster.ts';
import { formatDuration, SECOND } from '../../model/duration.ts';
import { isRefused, Pending } from '../../model/errors.ts';
import { NAMESPACE, SELF_REVIEW } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL, clusterSecretName } from '../../model/names.ts';
import { accessRoleName } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import type { CommandContext } from '../commands/context.ts';
import { note } from '../history/history.ts';

// Ending tokenwheel's own access to a cluster that leaves, and seeing that it has ended.

/** The garbage collector deletes the account, and the API server's cache then lets go of its tokens. */
const REFUSED_WITHIN = 45 * SECOND;
const POLL = SECOND / 4;

/** `open` is false if our own access is at an end: an earlier attempt may have stopped just after ending it. */
export async function enter(deps: EngineDeps, { name, managed }: Cluster): Promise<{ pass: Pass; open: boolean }> {
  const pass = await Pass.open(deps, await loadInventory(deps), name, deps.clock.now() + PASS_BUDGET);
  let open = true;
  try {
    await connect(pass);
    // Our role goes first, and the account that it was bound to a moment later.
    if (managed) await pass.context.kube.get(NAMESPACE, { name: 'kube-system' });
  } catch (error) {
    if (!managed || !(isLockedOut(error) || isRefused(error, 401, 403))) throw error;
    open = false;
  }
  requireFreshLogin(pass, (await loadFormers(deps, name)).values());
  return { pass, open };
}

/** Throws while a secret that has just been stored or restored is shown as missing or deleted: that read may be stale. */
export async function describeRegistration(deps: EngineDeps, name: string): Promise<SecretHead | undefined> {
  const secret = clusterSecretName(deps.deployment.name, name);
  const head = await deps.secrets.describe(secret);
  if (head?.deleted === false) return head;
  const { membership, config } = await loadInventory(deps);
  if (!head && (await wasJustStored(deps, name, config.settings)))
    throw new Pending(`waiting for Secrets Manager to show ${secret}, which is new. Try again in a few minutes.`);
  if (head && justRestored(membership, config.settings, deps.clock.now()).some((entry) => entry.name === name))
    throw new Pending(
      `waiting for Secrets Manager to show whether ${secret} has been restored. Try again in a few minutes.`,
    );
  return head;
}

/** Whether an earlier attempt has seen everything through but the last records. */
export async function isUnregistered(deps: EngineDeps, { name, origin }: Cluster): Promise<boolean> {
  if (origin !== 'registered') return false;
  return (await describeRegistration(deps, name))?.deleted !== false;
}

/** A `clusters add` may have stored our own access, and been cut off before it tagged the secret as managed. */
async function holdsOwnAccess(deps: EngineDeps, { name }: Cluster): Promise<boolean> {
  const head = await describeRegistration(deps, name);
  return head?.deleted === false && parseVersionId(head.currentVersion) !== undefined;
}

async function stillLetsIn(pass: PassReader): Promise<boolean> {
  // A `clusters add --as-is` that was cut off leaves someone else's login in a secret that is still tagged as managed.
  const loggedIn =
    pass.connection?.generation !== undefined &&
    (await pass.context.kube.ask(SELF_REVIEW, {}).then(
      () => true,
      (error: unknown) => {
        if (isRefused(error, 401)) return false;
        throw error;
      },
    ));
  const record = pass.state.slots.get(ACCESS_CREDENTIAL);
  if (loggedIn || !record) return loggedIn;
  const values = mintedValues(pass.deps.kinds, record, pass.now());
  return (await Promise.all(values.map((value) => isAccepted(pass, ACCESS_CREDENTIAL, record, value)))).includes(true);
}

async function awaitRefusal(context: CommandContext, pass: PassWriter, reason: string): Promise<void> {
  const { deps, state, name } = pass;
  const polling = { every: POLL, within: REFUSED_WITHIN };
  if (!(await poll(deps.clock, polling, async () => ((await stillLetsIn(pass)) ? undefined : true)))) {
    throw new Error(
      `it still accepts tokenwheel's own token after ${formatDuration(REFUSED_WITHIN)}. Delete the namespace ${accessRoleName(deps.deployment)} there.`,
    );
  }
  const record = state.slots.get(ACCESS_CREDENTIAL);
  for (const value of record ? mintedValues(deps.kinds, record, pass.now()) : []) {
    const about = { credential: ACCESS_CREDENTIAL, cluster: name, generation: value.generation, jti: value.jti };
    await note(context, { action: 'revoked', ...about, reason });
    if (record && (await isAccepted(pass, ACCESS_CREDENTIAL, record, value).catch(() => undefined)) === false)
      await note(context, { ...SEEN_REFUSED, ...about });
  }
  state.slots.delete(ACCESS_CREDENTIAL);
  await state.commit();
}

/** Under the cluster's lease. Returns once the cluster refuses our tokens, with what stays in it, if anything does. */
export async function endAccess(
  context: CommandContext,
  member: Cluster,
  others: readonly string[],
  reason: string,
): Promise<string | undefined> {
  const { deps } = context;
  const cluster = { ...member, managed: member.managed ?? (await holdsOwnAccess(deps, member)) };
  // Safeguard: removal ends our own access.
  if (!cluster.managed) return undefined;
  if ((await isUnregistered(deps, cluster)) && !(await loadState(deps, cluster.name)).slots.get(ACCESS_CREDENTIAL))
    return undefined;
  const { pass, open } = await enter(deps, cluster);
  const outcome = open ? await tearDownAccess(pass.context.kube, deps.deployment, cluster.name, others) : undefined;
  await awaitRefusal(context, pass, reason);
  if (!open)
    return `it no longer lets tokenwheel in. If the ClusterRole ${accessRoleName(deps.deployment)} is still there, delete it.`;
  if (outcome === 'external') return 'its roles were applied by someone else. Delete what `tokenwheel rbac` printed.';
  return outcome === 'shared' ? 'the access account stays, since another name in the fleet leads here too' : undefined;
}

/** Passes give up the tokens that are on record. That of a `clusters add` that was cut off is known by its secret alone. */
export async function giveUpUnrecordedAccess(
  context: CommandContext,
  { name }: Cluster,
  reason: string,
): Promise<void> {
  const { deps } = context;
  const generation = parseVersionId((await describeRegistration(deps, name))?.currentVersion)?.generation;
  const record = (await loadState(deps, name)).slots.get(ACCESS_CREDENTIAL);
  if (generation === undefined || record?.current?.generation === generation) return;
  await note(context, { action: 'abandoned', credential: ACCESS_CREDENTIAL, cluster: name, generation, reason });
}
