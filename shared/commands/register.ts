import { loadFleet } from '../engine/fleet.ts';
import { recordRegistered } from '../engine/inventory.ts';
import { connectWith } from '../engine/reach.ts';
import { mirrorMarks } from '../engine/slot/mirror.ts';
import { submitRequests } from '../engine/store/requests.ts';
import { accessRoleName } from '../model/access-objects.ts';
import type { Cluster, Login } from '../model/cluster.ts';
import { SECOND } from '../model/duration.ts';
import { InputError, isRefused, reasonOf } from '../model/errors.ts';
import { SELF_REVIEW } from '../model/kube.ts';
import { formatKubeconfig } from '../model/kubeconfig.ts';
import { LABEL_TAG_PREFIX, MARK } from '../model/marks.ts';
import { ACCESS_CREDENTIAL, clusterSecretName, nameSchema, type Labels } from '../model/names.ts';
import { CURRENT_STAGE, MAX_SECRET_BYTES } from '../model/secrets.ts';
import { decodeText } from '../model/text.ts';
import { parseVersionId, versionIdOf } from '../model/version.ts';
import type { World } from '../model/world.ts';
import type { CommandContext } from './context.ts';
import { revokeAccess } from './end-access.ts';
import { enrol, rejectedKubeconfig, type Enrolment } from './enrol.ts';
import { note } from './history.ts';
import { checkLabels, checkValid } from './valid.ts';

/**
 * Refuses a name that is not valid, or that the configuration gives to a cluster. Gives the labels to register: a
 * discovered cluster brings its own along, or it would lose all that they select.
 */
export async function checkRegistrable(world: World, name: string, labels: Labels): Promise<Labels> {
  checkValid(nameSchema, name);
  const existing = (await loadFleet(world)).clusters.get(name);
  if (existing?.origin === 'configured') {
    throw new InputError(`"${name}" is a configured cluster. Change it in the configuration, or choose another name.`);
  }
  const all = { ...existing?.labels, ...labels };
  checkLabels(all);
  return existing?.origin === 'discovered' ? all : labels;
}

export function labelTags(labels: Labels): Record<string, string> {
  return Object.fromEntries(Object.entries(labels).map(([key, value]) => [`${LABEL_TAG_PREFIX}${key}`, value]));
}

export interface Registration {
  name: string;
  /** Added to those that it has. */
  labels: Labels;
  kubeconfig: string;
  /** Given when `enrol` minted this identity, which tokenwheel is then to renew. */
  generation?: string | undefined;
}

/** Stores a cluster's kubeconfig secret, new or not, and puts the cluster in the fleet. */
export async function storeRegistration(
  context: CommandContext,
  { name, labels, kubeconfig: text, generation: own }: Registration,
): Promise<Cluster> {
  const { world, actor } = context;
  const { secrets } = world;
  if (Buffer.byteLength(text) > MAX_SECRET_BYTES)
    throw new InputError('the kubeconfig is over the 64 KiB that Secrets Manager holds. Trim its certificates.');
  const secret = clusterSecretName(world.deployment.name, name);
  const head = await secrets.describe(secret);
  const number = Math.max(world.clock.now(), (parseVersionId(head?.currentVersion)?.number ?? 0) + 1);
  const versionId = own === undefined ? `${world.newId()}${world.newId()}` : versionIdOf({ number, generation: own });
  const marks = {
    [MARK.access]: 'managed',
    ...mirrorMarks(world.deployment, { credential: ACCESS_CREDENTIAL, cluster: name }),
  };
  const tags = { ...labelTags(labels), ...(own !== undefined && marks) };
  if (head) {
    if (head.deleted) await secrets.restore(head.arn);
    const stored = await secrets.read(head.arn);
    if (!stored || decodeText(stored.bytes) !== text)
      await secrets.put(head.arn, { text, versionId, stage: CURRENT_STAGE });
    // A cluster that was removed starts afresh: labels attract secrets.
    const stale = Object.keys(head.tags).filter(
      (key) => !(key in tags) && (key in marks || (head.deleted && key.startsWith(LABEL_TAG_PREFIX))),
    );
    if (stale.length > 0) await secrets.untag(head.arn, stale);
    if (Object.keys(tags).length > 0) await secrets.tag(head.arn, tags);
  } else {
    await secrets.create({ name: secret, text, versionId, tags });
  }
  const before = head && !head.deleted ? (await loadFleet(world)).clusters.get(name)?.labels : undefined;
  const cluster: Cluster = {
    name,
    labels: { ...before, ...labels },
    origin: 'registered',
    access: { secret },
    managed: own === undefined ? undefined : true,
    leaving: undefined,
  };
  await recordRegistered(world, new Map([[name, cluster]]));
  const reason = own === undefined ? 'with the identity that was given' : "with tokenwheel's own access";
  const at = world.clock.now();
  // A resync, since a cluster that had locked us out is backing off.
  await submitRequests(world, new Map([[name, { id: 'registered', at, actor, reason, action: 'sync' }]]));
  await note(context, { action: 'registered', cluster: name, reason });
  return cluster;
}

/** Uses an administrator's login once, and registers the cluster with tokenwheel's own access. Repeating it repairs. */
export async function addCluster(
  context: CommandContext,
  name: string,
  admin: Login,
  given: Labels,
): Promise<{ cluster: Cluster } & Pick<Enrolment, 'expiresAt' | 'external'>> {
  const { world } = context;
  const labels = await checkRegistrable(world, name, given);
  const { accessTtl } = (await loadFleet(world)).config.settings;
  const { kubeconfig, generation, ...granted } = await enrol(world, name, admin, { ttl: accessTtl });
  return { cluster: await storeRegistration(context, { name, labels, kubeconfig, generation }), ...granted };
}

/** Registers a cluster with the identity that was given. One that does not answer is registered all the same, with a warning. */
export async function addClusterAsIs(
  context: CommandContext,
  name: string,
  login: Login,
  given: Labels,
): Promise<{ cluster: Cluster; warning?: string | undefined }> {
  const { world } = context;
  const labels = await checkRegistrable(world, name, given);
  const { kube } = await connectWith(world, login, world.clock.timeout(15 * SECOND));
  const warning = await kube.ask(SELF_REVIEW, {}).then(
    () => undefined,
    (error: unknown) => {
      if (isRefused(error, 401)) throw rejectedKubeconfig();
      return `it could not be tried from here: ${reasonOf(error)}`;
    },
  );
  const wasManaged = (await loadFleet(world)).clusters.get(name)?.managed;
  const cluster = await storeRegistration(context, { name, labels, kubeconfig: formatKubeconfig(name, login) });
  if (!wasManaged) return { cluster, warning };
  // Nothing looks after the access that this replaces any more, and the secret's earlier version still holds it.
  const revoked = await revokeAccess(kube, world.deployment, name, login.token).then(
    () => 'is revoked',
    () => 'could not be revoked',
  );
  const role = accessRoleName(world.deployment);
  return {
    cluster,
    warning: `the access that tokenwheel had of its own ${revoked}. \`kubectl delete clusterrole ${role}\` removes its account.`,
  };
}
