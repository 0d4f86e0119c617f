import { revokeAccess } from '../../core/cleanup/end-access.ts';
import { addressOf } from '../../core/members/address.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { accessGenerationOf, connectWith } from '../../core/members/reach.ts';
import type { Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { loadState } from '../../core/store/state.ts';
import { parseVersionId } from '../../core/store/version.ts';
import type { Cluster, Endpoint, Login } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { InputError, isLostRace, isRefused, isRejectedLogin, messageOf, reasonOf } from '../../model/errors.ts';
import { formatKubeconfig, parseKubeconfig } from '../../model/formats/kubeconfig.ts';
import { SELF_REVIEW } from '../../model/kube.ts';
import { ACCESS_CREDENTIAL, type Labels } from '../../model/names.ts';
import { accessRoleName } from '../../model/rights.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { whoIs } from '../../ports/services/kube.ts';
import type { CommandContext } from '../commands/context.ts';
import {
  dialBriefly,
  earlierCluster,
  glimpse,
  isCopy,
  keepEarlier,
  otherNames,
  whileUndisturbed,
  type Earlier,
  type Glimpse,
} from './earlier-cluster.ts';
import { enrol, rejectedKubeconfig, type Enrolment } from './enrol.ts';
import { checkRegistrable, checkStorable, storeRegistration } from './registration.ts';
import { routeOf, type Route } from './route.ts';

/** Room for the token that is yet to be minted. One is about 1.2 KB. */
export const TOKEN_ROOM = 'x'.repeat(4096);

const MOST_NAMES = 5;

/** A name that is about to lead to another cluster. */
export interface Move {
  from: string;
  to: string;
}

export interface AddOptions {
  /** Asked before anything is changed. Omitted: it goes ahead. */
  confirm?: ((move: Move) => Promise<boolean>) | undefined;
  /** Where the functions reach it. Omitted: where the login does. */
  server?: string | undefined;
  /** Told whom the cluster takes the given login for, before anything is changed. */
  onIdentity?: ((user: string) => void) | undefined;
}

export interface Added {
  cluster: Cluster;
  /** Where the name led before, if that is another cluster, and what it is now called. */
  former?: { server: string; name?: string | undefined } | undefined;
  warnings: string[];
}

interface Arrival {
  labels: Labels;
  seen: Glimpse;
  earlier: Earlier | undefined;
  warnings: string[];
}

export function aliasWarnings(others: readonly string[]): string[] {
  if (others.length === 0) return [];
  const names = others.length > MOST_NAMES ? [...others.slice(0, MOST_NAMES), 'and more'] : others;
  return [
    `this cluster is also in the fleet as ${names.join(', ')}, and gets credentials under each name. If that is not meant, check the context, and \`tokenwheel clusters remove\` one name.`,
  ];
}

/** All that can be checked and asked before the first write. */
async function prepare(
  deps: EngineDeps,
  name: string,
  route: Route,
  given: Labels,
  { confirm, onIdentity }: AddOptions,
  answers: boolean = true,
): Promise<Arrival> {
  const { login, endpoint } = route;
  const labels = await checkRegistrable(deps, name, given);
  const user = answers && onIdentity ? await whoIs(await dialBriefly(deps, login)).catch(() => undefined) : undefined;
  if (user !== undefined) onIdentity?.(user);
  const seen = answers ? await glimpse(deps, login) : { uid: undefined, access: undefined };
  const [earlier, others] = await Promise.all([
    earlierCluster(deps, name, { endpoint }, seen),
    otherNames(deps, name, seen),
  ]);
  if (earlier?.moved && confirm && !(await confirm({ from: earlier.server, to: endpoint.server })))
    throw new InputError(`${name} still leads to ${earlier.server}. Nothing was changed.`);
  const warnings = [...route.warnings, ...aliasWarnings(others)];
  if (earlier && !earlier.moved && earlier.server !== endpoint.server) {
    warnings.push(
      `${name} was reached at ${earlier.server}, and now is at ${endpoint.server}. If the functions need the first, add it again with --server.`,
    );
  }
  if (earlier?.sameDoor && earlier.uid && seen.uid && earlier.uid !== seen.uid)
    warnings.push(`${earlier.server} has been rebuilt since ${name} was last reached: kube-system has a new UID.`);
  return { labels, seen, earlier, warnings };
}

/** A cluster that no pass has reached yet can then still be told from the next one under its name, or found under two. */
export async function recordIdentity(
  deps: EngineDeps,
  name: string,
  endpoint: Endpoint,
  { uid }: Glimpse,
): Promise<void> {
  const state = await loadState(deps, name);
  if (uid === undefined || state.record) return;
  state.update({ uid, ...addressOf(endpoint) });
  await state.commit().catch((error: unknown) => {
    if (!isLostRace(error)) throw error;
  });
}

/** Exit code 2 says that nothing has changed, which is no longer so. */
export function afterChanges(error: unknown): never {
  // Safeguard: a context is measured before anything is made.
  throw error instanceof InputError ? new Error(messageOf(error), { cause: error }) : error;
}

/** Passes revoke a token that is not stored within `settle`, which a command that was held up may have outlasted. */
async function requireStillAccepted(
  deps: EngineDeps,
  name: string,
  { endpoint, via }: Login,
  kubeconfig: string,
  stillHeld: () => Promise<void>,
): Promise<void> {
  const kube = await dialBriefly(deps, { endpoint, via, token: parseKubeconfig(kubeconfig).token });
  await kube.ask(SELF_REVIEW, {}).catch((error: unknown) => {
    if (isRefused(error, 401))
      throw new Error(`${name} no longer takes the token that was minted when this command began. Run it again.`);
    return stillHeld();
  });
}

/** Uses an administrator's login once, and registers the cluster with tokenwheel's own access. Repeating it repairs. */
export async function addCluster(
  context: CommandContext,
  name: string,
  login: Login,
  given: Labels,
  options: AddOptions = {},
): Promise<Added & Pick<Enrolment, 'expiresAt' | 'external'>> {
  const { deps } = context;
  const inventory = await loadInventory(deps);
  const route = await routeOf(deps, inventory, { name, labels: given }, login, options.server);
  const { login: admin, endpoint } = route;
  // Safeguard: a context is measured before anything is made.
  checkStorable(formatKubeconfig(name, { endpoint, token: TOKEN_ROOM }));
  const arrival = await prepare(deps, name, route, given, options);
  const { labels, seen, warnings } = arrival;
  const { settings } = inventory.config;
  const terms = { ttl: settings.accessTtl, labels: settings.labels, endpoint };
  return whileUndisturbed(deps, name, { endpoint }, arrival, async (earlier, stillHeld) => {
    const { kubeconfig, generation, ...granted } = await enrol(deps, name, admin, terms);
    const finish = async (): Promise<Added> => {
      const distinct = earlier && (await isCopy(deps, earlier, generation));
      const kept = earlier && !earlier.sameDoor ? await keepEarlier(deps, earlier, distinct) : undefined;
      const onStored = (): Promise<void> => recordIdentity(deps, name, endpoint, seen);
      const registration = { name, labels, kubeconfig, generation, replacing: earlier?.login?.versionId, onStored };
      const former = earlier && (earlier.moved || distinct) ? { server: earlier.server, name: kept } : undefined;
      await stillHeld();
      const cluster = await storeRegistration(context, registration);
      await requireStillAccepted(deps, name, admin, kubeconfig, stillHeld);
      return { cluster, former, warnings };
    };
    return { ...(await finish().catch(afterChanges)), ...granted };
  });
}

/** Nothing renews the access that a given identity replaces. The next pass sees that it is refused, or lists it as owed. */
async function retireAccess({ deps, actor }: CommandContext, name: string, own: Login, given: Login): Promise<string> {
  const revokeWith = async (login: Login): Promise<void> =>
    revokeAccess(await dialBriefly(deps, login), deps.deployment, name, given.token);
  const revoked = await revokeWith(given)
    .catch(() => revokeWith(own))
    .then(
      () => 'is revoked',
      () => 'could not be revoked, and `tokenwheel status` lists it as owed',
    );
  const [generation, reason] = [accessGenerationOf(deps, own), 'the identity that was given has replaced it'];
  const order: Request = {
    id: deps.newId(),
    at: deps.clock.now(),
    actor,
    reason,
    action: 'revokeGeneration',
    credentials: [ACCESS_CREDENTIAL],
    generation,
  };
  await submitRequests(deps, new Map([[name, order]]));
  return `the access that tokenwheel had of its own ${revoked}. \`kubectl delete clusterrole ${accessRoleName(deps.deployment)}\` removes its account.`;
}

/** Registers a cluster with the identity that was given. One that does not answer is registered all the same, with a warning. */
export async function addClusterAsIs(
  context: CommandContext,
  name: string,
  identity: Login,
  given: Labels,
  options: AddOptions = {},
): Promise<Added & { warning?: string | undefined }> {
  const { deps } = context;
  await checkRegistrable(deps, name, given);
  const route = await routeOf(deps, await loadInventory(deps), { name, labels: given }, identity, options.server);
  const { login, endpoint } = route;
  const kubeconfig = formatKubeconfig(name, { ...login, endpoint });
  checkStorable(kubeconfig);
  const { kube } = await connectWith(deps, login, deps.clock.timeout(15 * SECOND));
  const untried = await kube.ask(SELF_REVIEW, {}).then(
    () => undefined,
    (error: unknown) => {
      if (isRejectedLogin(error)) throw rejectedKubeconfig(error);
      return `it could not be tried from here: ${reasonOf(error)}`;
    },
  );
  const arrival = await prepare(deps, name, route, given, options, untried === undefined);
  const { labels, seen, warnings } = arrival;
  const finish = async (
    earlier: Earlier | undefined,
    stillHeld: () => Promise<void>,
  ): Promise<Added & { warning?: string | undefined }> => {
    // An `add` that was cut off may have stored our own access without tagging it as managed.
    const managed = earlier?.cluster.managed ?? parseVersionId(earlier?.login?.versionId) !== undefined;
    const own = managed && earlier?.login?.token !== login.token ? earlier?.login : undefined;
    const kept = earlier && (!earlier.sameDoor || own) ? await keepEarlier(deps, earlier) : undefined;
    const onStored = (): Promise<void> => recordIdentity(deps, name, endpoint, seen);
    await stillHeld();
    const cluster = await storeRegistration(context, {
      name,
      labels,
      kubeconfig,
      replacing: earlier?.login?.versionId,
      enrolled: seen.access?.some(({ cluster: other }) => other === name),
      onStored,
    });
    // A pass may have taken the secret over again, and revoking its token would lock us out.
    await stillHeld();
    const warning = own && !earlier?.moved ? await retireAccess(context, name, own, login) : untried;
    return { cluster, former: earlier?.moved ? { server: earlier.server, name: kept } : undefined, warning, warnings };
  };
  return whileUndisturbed(deps, name, { endpoint }, arrival, (...held) => finish(...held).catch(afterChanges));
}
