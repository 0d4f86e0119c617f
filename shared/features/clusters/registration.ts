import { appendHistory, eventAt } from '../../core/history/history.ts';
import { REGISTERED } from '../../core/members/formers.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { justRestored, lastStored, listing, withRegistrations } from '../../core/members/membership.ts';
import { changeRegistered } from '../../core/members/registrations.ts';
import { mirrorMarks } from '../../core/slots/mirror.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { parseVersionId, versionIdOf } from '../../core/store/version.ts';
import { decodeText } from '../../lib/text.ts';
import { CURRENT_STAGE, MAX_SECRET_BYTES, STAGED_STAGE } from '../../model/aws/secrets.ts';
import type { Cluster } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { chosenMark, chosenTags, LABEL_TAG_PREFIX, labelTags, MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL, clusterSecretName, nameSchema, type Labels } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import type { CommandContext } from '../commands/context.ts';
import { checkLabels, checkValid } from '../commands/valid.ts';
import { stillChosen } from './route.ts';

// A registered cluster's kubeconfig secret, and its place in the fleet.

/**
 * Refuses a name that is not valid, or that the configuration gives to a cluster. Gives the labels to register: a
 * discovered cluster brings its own along, or it would lose all that they select.
 */
export async function checkRegistrable(deps: EngineDeps, name: string, labels: Labels): Promise<Labels> {
  checkValid(nameSchema, name);
  const existing = (await loadInventory(deps)).clusters.get(name);
  if (existing?.origin === 'configured') {
    throw new InputError(`"${name}" is a configured cluster. Change it in the configuration, or choose another name.`);
  }
  const all = { ...existing?.labels, ...labels };
  checkLabels(all);
  return existing?.origin === 'discovered' ? all : labels;
}

export function checkStorable(kubeconfig: string): void {
  if (Buffer.byteLength(kubeconfig) > MAX_SECRET_BYTES)
    throw new InputError('the kubeconfig is over the 64 KiB that Secrets Manager holds. Trim its certificates.');
}

export interface Registration {
  name: string;
  /** Added to those that it has. */
  labels: Labels;
  /** The keys of those among them that the cluster chose itself. */
  chosen?: readonly string[] | undefined;
  kubeconfig: string;
  /** Given when `enrol` minted this identity, which tokenwheel is then to renew. */
  generation?: string | undefined;
  /** The version that it takes the place of. Any other has a login that nobody has seen to. */
  replacing?: string | undefined;
  /** The cluster has a token of ours under this name, which a stale read may be hiding. */
  enrolled?: boolean | undefined;
  /** Runs once the secret is stored, before any pass is woken. */
  onStored?: (() => Promise<void>) | undefined;
}

function changedMeanwhile({ name }: SecretHead): Error {
  return new Error(`${name} was changed while this ran, and stays as it now is. Run this again.`);
}

/** Whether the table knows of another login than this, in which case the read that showed it may be stale. */
async function isDisputed(deps: EngineDeps, name: string, { currentVersion }: SecretHead): Promise<boolean> {
  const { versionId } = await lastStored(deps, name);
  return versionId !== undefined && versionId !== currentVersion;
}

/** Gives the version that is then current. */
async function putLogin(
  deps: EngineDeps,
  { name, enrolled }: Registration,
  head: SecretHead,
  version: { text: string; versionId: string },
  replacing: string | undefined,
): Promise<string | undefined> {
  const { secrets } = deps;
  const stored = await secrets.read(head.arn);
  // Another version may be one whose promotion is still on its way, and only a new one fences that off.
  const isThere = stored && decodeText(stored.bytes) === version.text && head.versions.length <= 1;
  if (isThere && !enrolled && replacing === head.currentVersion && !(await isDisputed(deps, name, head)))
    return head.currentVersion;
  await secrets.put(head.arn, { ...version, stage: replacing === undefined ? CURRENT_STAGE : STAGED_STAGE });
  if (replacing === undefined) return version.versionId;
  await secrets.promote(head.arn, version.versionId, replacing).catch(async (error: unknown) => {
    const now = (await secrets.describe(head.arn))?.currentVersion;
    if (now === version.versionId) return;
    throw now === replacing ? error : changedMeanwhile(head);
  });
  return version.versionId;
}

/** A registration that is in Secrets Manager, and may not be in the fleet yet. */
export interface Stored {
  cluster: Cluster;
  /** It keeps the labels that the fleet has for it. */
  continues: boolean;
  versionId: string | undefined;
}

/** Stores a cluster's kubeconfig secret, new or not. `head` is the secret that is there. */
export async function storeLogin(
  deps: EngineDeps,
  registration: Registration,
  head: SecretHead | undefined,
): Promise<Stored> {
  const { name, labels, kubeconfig: text, generation: own, replacing, onStored } = registration;
  const { secrets } = deps;
  checkStorable(text);
  const secret = clusterSecretName(deps.deployment.name, name);
  const number = Math.max(deps.clock.now(), (parseVersionId(head?.currentVersion)?.number ?? 0) + 1);
  const versionId = own === undefined ? `${deps.newId()}${deps.newId()}` : versionIdOf({ number, generation: own });
  const marks = {
    [MARK.access]: 'managed',
    ...mirrorMarks(deps.deployment, { credential: ACCESS_CREDENTIAL, cluster: name }),
  };
  // A cluster that was removed starts afresh, since labels attract secrets. That is recorded first: a restored secret looks like any other.
  const afresh = head && (head.deleted || (await loadInventory(deps)).membership.restoring?.includes(name) === true);
  // A stale read has hidden a token of ours, which nothing would revoke once it is overwritten.
  if (head && !afresh && replacing === undefined && parseVersionId(head.currentVersion)) throw changedMeanwhile(head);
  const earlier = afresh ? undefined : stillChosen(head?.tags[MARK.chosen]?.split(' '), labels);
  const chosen = [...(earlier ?? []), ...(registration.chosen?.map(chosenMark) ?? [])];
  const cluster: Cluster = {
    name,
    labels,
    origin: 'registered',
    access: { secret },
    managed: own === undefined ? undefined : true,
    chosen: chosen.length > 0 ? chosen : undefined,
    leaving: undefined,
  };
  const tags = { ...labelTags(labels), ...chosenTags(cluster), ...(own !== undefined && marks) };
  if (head?.deleted) {
    const [at, settings] = [deps.clock.now(), (await loadInventory(deps)).config.settings];
    await changeRegistered(deps, (membership) => ({
      ...withRegistrations(membership, new Map([[name, undefined]])),
      // Safeguard: a removed name starts without its labels.
      restoring: listing(membership.restoring, name, true),
      restored: [...justRestored(membership, settings, at).filter((other) => other.name !== name), { name, at }],
    }));
    await secrets.restore(head.arn);
  }
  const current = head
    ? await putLogin(deps, registration, head, { text, versionId }, replacing ?? head.currentVersion)
    : versionId;
  if (head) {
    const stale = Object.keys(head.tags).filter(
      (key) => !(key in tags) && (key in marks || (afresh && key.startsWith(LABEL_TAG_PREFIX))),
    );
    if (stale.length > 0) await secrets.untag(head.arn, stale);
    if (Object.keys(tags).length > 0) await secrets.tag(head.arn, tags);
    if (!cluster.chosen && MARK.chosen in head.tags) await secrets.untag(head.arn, [MARK.chosen]);
  } else {
    await secrets.create({ name: secret, text, versionId, tags });
  }
  await onStored?.();
  return { cluster, continues: afresh === false, versionId: current };
}

function reasonFor({ managed }: Cluster): string {
  return managed ? "with tokenwheel's own access" : 'with the identity that was given';
}

/** Puts stored registrations in the fleet, with one write however many they are. */
export async function enterFleet(deps: EngineDeps, entries: readonly Stored[]): Promise<Cluster[]> {
  let clusters: Cluster[] = [];
  await changeRegistered(deps, (membership) => {
    clusters = entries.map(({ cluster, continues }) => {
      const before = continues ? membership.registered?.find(({ name }) => name === cluster.name)?.labels : undefined;
      return { ...cluster, labels: { ...before, ...cluster.labels } };
    });
    const without = (names: string[] | undefined): string[] | undefined =>
      clusters.reduce((left, { name }) => listing(left, name, false), names);
    const lists = { restoring: without(membership.restoring), keeping: without(membership.keeping) };
    return withRegistrations({ ...membership, ...lists }, new Map(clusters.map((cluster) => [cluster.name, cluster])));
  });
  return clusters;
}

export function noteRegistered({ deps, actor }: CommandContext, clusters: readonly Cluster[]): Promise<void> {
  const events = clusters.map((cluster) => ({
    actor,
    action: 'registered',
    cluster: cluster.name,
    reason: reasonFor(cluster),
  }));
  return appendHistory(
    deps,
    events.map((event) => eventAt(deps.clock.now(), event)),
  );
}

/** Stores a cluster's kubeconfig secret, and puts the cluster in the fleet. */
export async function storeRegistration(context: CommandContext, registration: Registration): Promise<Cluster> {
  const { deps, actor } = context;
  const { name } = registration;
  const head = await deps.secrets.describe(clusterSecretName(deps.deployment.name, name));
  const stored = await storeLogin(deps, registration, head);
  const [cluster = stored.cluster] = await enterFleet(deps, [stored]);
  const [at, reason, login] = [deps.clock.now(), reasonFor(cluster), stored.versionId];
  // A resync, since a cluster that had locked us out is backing off.
  await submitRequests(deps, new Map([[name, { id: REGISTERED, at, actor, reason, action: 'sync', login }]]));
  await noteRegistered(context, [cluster]);
  return cluster;
}
