import { X509Certificate } from 'node:crypto';
import { accountSubject, type Holder, userNameOf } from '../../model/access.ts';
import { endpointOf, type Cluster, type HubSecret, type Login, type StoredLogin } from '../../model/cluster.ts';
import { InputError, messageOf, NotTried, NoWayIn, Pending, Throttled, Unreachable } from '../../model/errors.ts';
import { claimsOf } from '../../model/formats/jwt.ts';
import { refText, SECRET, type KubeObject } from '../../model/kube.ts';
import type { Connection } from '../../ports/connector.ts';
import { connectorOf } from '../../ports/integration.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { type ReadonlyState, readStateWith } from '../store/state.ts';
import { withBundle } from './bundle.ts';
import { ConfinedLogin } from './confinement.ts';
import type { Inventory } from './inventory.ts';
import { choiceOf, chosenLogin, type Pin, unlessMissing } from './login-version.ts';
import { proxyOf } from './proxies.ts';

interface Route {
  deps: EngineDeps;
  inventory: Inventory;
  signal: AbortSignal;
  /** The clusters that are waiting for this one's connection, to read their own kubeconfig from it. */
  behind: readonly string[];
}

function expiryOf({ token, clientCert }: Login): number | undefined {
  if (!clientCert) return claimsOf(token ?? '').expiresAt;
  try {
    return Date.parse(new X509Certificate(clientCert).validTo);
  } catch {
    throw new InputError("the kubeconfig's client certificate cannot be read. Give it as base64 of PEM.");
  }
}

/** Undefined unless tokenwheel minted the login's token. */
export function accessGenerationOf({ kinds: { access } }: EngineDeps, { token = '' }: Login): string | undefined {
  return access.identify(token)?.generation;
}

export async function connectWith(deps: EngineDeps, login: StoredLogin, signal: AbortSignal): Promise<Connection> {
  const { endpoint, signer, stored, via, outdated } = login;
  const expiresAt = expiryOf(login);
  const signed = signer ? { endpoint, via, token: await signer.token(deps.services) } : login;
  const { generation, jti, signedBy } = deps.kinds.access.identify(login.token ?? '') ?? {};
  return {
    kube: await deps.dial(signed, signal),
    redial: (later) => deps.dial(signed, later),
    endpoint,
    expiresAt,
    generation,
    jti,
    signedBy,
    stored,
    via,
    outdated,
  };
}

/** Whom a cluster takes this login for, if that is tokenwheel itself. */
export function holderIn(
  { kinds, deployment }: EngineDeps,
  { access }: Cluster,
  token: string = '',
): Holder | undefined {
  const { federation, byGroup } = connectorOf(kinds, access);
  if (federation ?? byGroup) return federation ? 'keyless' : 'group';
  return claimsOf(token).subject === userNameOf(accountSubject(deployment)) ? 'account' : undefined;
}

/** Opens a cluster's login, so that it takes up the rights that the cluster has granted, and says how to get any other. */
export async function connectTo(
  deps: EngineDeps,
  { config }: Inventory,
  cluster: Cluster,
  login: StoredLogin,
  signal: AbortSignal,
): Promise<Connection> {
  const connection = await connectWith(deps, login, signal);
  const holder = holderIn(deps, cluster, login.token);
  const confinement = new ConfinedLogin(deps, connection.kube, cluster, holder, config.settings.labels);
  return { ...connection, kube: confinement.kube, confinement };
}

async function hubSecret(route: Route, name: string, ref: HubSecret): Promise<KubeObject> {
  const { inventory, behind } = route;
  const hub = inventory.clusters.get(ref.cluster);
  if (!hub) {
    const reason = `its kubeconfig is in ${ref.cluster}, which is not in the fleet. Add that cluster, or name another.`;
    throw inventory.complete ? new NoWayIn(reason) : inventory.recoveryAt ? new Pending(reason) : new Error(reason);
  }
  if (behind.includes(name))
    throw new InputError(`${behind.join(' and ')} hold each other's kubeconfig. Keep one in Secrets Manager.`);
  const secret = await open({ ...route, behind: [...behind, name] }, hub)
    .then(({ kube }) => kube.get(SECRET, ref))
    .catch((error: unknown) => {
      if (error instanceof Throttled || error instanceof NotTried || error instanceof Pending) throw error;
      // Never NoWayIn: the hub's trouble says nothing of whether this cluster is gone.
      const reason = `its kubeconfig cannot be read from ${hub.name}: ${messageOf(error)}`;
      throw error instanceof Unreachable ? new Unreachable(reason) : new Error(reason);
    });
  if (secret) return secret;
  throw new NoWayIn(`the Secret ${refText(ref)} is not in ${hub.name}. Create it, or correct its name.`);
}

async function addressed(route: Route, cluster: Cluster, pin?: Pin): Promise<StoredLogin> {
  const { kinds, secrets, services } = route.deps;
  const connector = connectorOf(kinds, cluster.access);
  const context = {
    cluster,
    settings: route.inventory.config.settings,
    versionId: pin?.version,
    secrets,
    services,
    logins: kinds.logins,
  };
  const login = await connector.login(
    { ...context, hubSecret: (ref) => hubSecret(route, cluster.name, ref) },
    pin?.id ?? cluster.access[connector.kind],
  );
  return { ...login, endpoint: endpointOf(cluster, login.endpoint), via: proxyOf(context.settings, cluster) };
}

async function present(route: Route, cluster: Cluster, known?: ReadonlyState): Promise<StoredLogin> {
  const { deps, inventory } = route;
  const state = known ?? (await readStateWith(deps, inventory.homeOf(cluster.name), []));
  const { secret } = cluster.access;
  const read = (pin?: Pin): Promise<StoredLogin> => addressed(route, cluster, pin);
  const settled = deps.clock.now() - inventory.config.settings.settle;
  const login = await (secret === undefined
    ? read()
    : chosenLogin(choiceOf(inventory, cluster.name, secret, state), settled, read));
  const { bundle } = state.record ?? {};
  // What `clusters add` has been given since is an administrator's word.
  const isGivenSince = (inventory.seats.get(cluster.name)?.member.login?.since ?? 0) > (bundle?.at ?? 0);
  return isGivenSince && state.retiredAt === undefined ? login : withBundle(login, bundle);
}

async function open(route: Route, cluster: Cluster): Promise<Connection> {
  return connectTo(route.deps, route.inventory, cluster, await present(route, cluster), route.signal);
}

/** A cluster's login as it is now. `state`: its records, if the caller has them. */
export function loginOf(
  deps: EngineDeps,
  inventory: Inventory,
  cluster: Cluster,
  signal: AbortSignal,
  state?: ReadonlyState,
): Promise<StoredLogin> {
  return present({ deps, inventory, signal, behind: [] }, cluster, state);
}

/** What one version of a secret says, in use or not. Undefined if Secrets Manager does not show it. */
export function loginAt(
  deps: EngineDeps,
  inventory: Inventory,
  cluster: Cluster,
  pin: Pin,
): Promise<StoredLogin | undefined> {
  const route = { deps, inventory, signal: new AbortController().signal, behind: [] };
  const { name, labels, origin, chosen } = cluster;
  return addressed(route, { name, labels, origin, chosen, access: { secret: pin.id } }, pin).catch(unlessMissing);
}

/** Finds a cluster's login and opens it. No call is made to the cluster itself yet. */
export async function reach(
  deps: EngineDeps,
  inventory: Inventory,
  cluster: Cluster,
  signal: AbortSignal,
  state: ReadonlyState,
): Promise<Connection> {
  return connectTo(deps, inventory, cluster, await loginOf(deps, inventory, cluster, signal, state), signal);
}
