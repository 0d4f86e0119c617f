import { hash, timingSafeEqual } from 'node:crypto';
import { type Inventory, loadInventory } from '../../core/members/inventory.ts';
import { connectWith } from '../../core/members/reach.ts';
import { identityOf, loadState } from '../../core/members/states.ts';
import type { Login } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { InputError, isRefused, reasonOf, Throttled, Unreachable } from '../../model/errors.ts';
import { parseKubeconfig } from '../../model/formats/kubeconfig.ts';
import { isAllowed } from '../../model/formats/url-pattern.ts';
import { NAMESPACE } from '../../model/kube.ts';
import { Refusal } from '../../model/messages/route.ts';
import type { Labels } from '../../model/names.ts';
import type { Config } from '../../ports/config.ts';
import type { Connection } from '../../ports/connector.ts';
import type { EngineDeps, StoreDeps } from '../../ports/services/deps.ts';
import { proxyWith } from '../clusters/route.ts';
import { badToken, joinTokenId, type Applicant, type JoinRequest, type JoinToken } from './protocol.ts';
import { loadJoinToken } from './store.ts';

// Each check runs twice: when a join is asked for, and again, under another role, when it is admitted.
// A refusal is `Refusal`, with the status that the route answers.

const CONNECT_WITHIN = 15 * SECOND;

export function offerIdOf(token: JoinToken, { clientID, clientRandom }: JoinRequest): string {
  return hash('sha256', JSON.stringify([token.id, clientID, clientRandom])).slice(0, 32);
}

/** The record of a token that exists. Its expiry and its uses are the caller's to judge. */
export async function authenticate(deps: StoreDeps, text: string): Promise<JoinToken> {
  const id = joinTokenId(text);
  const token = id === undefined ? undefined : await loadJoinToken(deps, id);
  if (!token || !timingSafeEqual(Buffer.from(token.hash), Buffer.from(hash('sha256', text)))) throw badToken();
  const { config, membership } = await loadInventory(deps);
  if (config.settings.join && !membership.uninstall) return token;
  throw new Refusal(403, 'this deployment does not let clusters join. Set settings.join to true.');
}

/** The labels that the cluster gets. */
export function labelsFor(token: JoinToken, chosen: Labels): Labels {
  const forbidden = Object.entries(chosen).find(
    ([key, value]) => !token.allowLabels.includes(key) && token.labels[key] !== value,
  );
  if (!forbidden) return { ...chosen, ...token.labels };
  throw new Refusal(
    403,
    `this join token does not let a cluster choose the label "${forbidden[0]}". Leave it out, or use a token made with --allow-label.`,
  );
}

export function nameTaken(name: string): Refusal {
  return new Refusal(
    409,
    `the name "${name}" is taken. Choose another; if this is that cluster, rebuilt or at a new address, use \`tokenwheel clusters add\`.`,
  );
}

function checkAddress({ config }: Inventory, address: string): void {
  if (isAllowed(address, config.settings.allowedServers)) return;
  const shown = URL.canParse(address) ? new URL(address).host : 'the server';
  throw new Refusal(403, `${shown} is not in settings.allowedServers. Add a pattern for it there if you trust it.`);
}

/** A name in a list attracts secrets as a label does, and a hub's name attracts trust. No join token grants either. */
function checkUnlisted({ credentials, deliveries, finders, settings }: Config, name: string): void {
  // Only a list of names tells two clusters with no labels apart.
  const listed = [...credentials.values(), ...deliveries, ...finders, ...settings.proxies].some(
    ({ picks }) => picks?.({ name, labels: {} }) && !picks({ name: '', labels: {} }),
  );
  if (!listed) return;
  throw new Refusal(
    409,
    `the configuration names "${name}", so no cluster may join as that. Choose another name, or use \`tokenwheel clusters add\`.`,
  );
}

/** A UID is only what a server claims, so the address counts too. */
export async function checkApplicant(
  deps: StoreDeps,
  token: JoinToken,
  applicant: Applicant,
  given?: Inventory,
): Promise<void> {
  const { clusterName, clientID, server } = applicant;
  const inventory = given ?? (await loadInventory(deps));
  labelsFor(token, applicant.clusterLabels);
  checkAddress(inventory, server);
  const { record, slots, deliveries } = await loadState(deps, clusterName, inventory);
  const [holder, member] = [inventory.clusters.get(clusterName), inventory.seats.get(clusterName)?.member];
  // A cluster that has left keeps its name until what it had has been removed.
  if (!holder && slots.size + deliveries.size === 0 && member?.state !== 'closing')
    return checkUnlisted(inventory.config, clusterName);
  const known = identityOf(member, record);
  const same = known.uid === clientID && known.server === server && member?.state !== 'closing';
  if (!same || holder?.leaving || (holder && holder.origin !== 'registered')) throw nameTaken(clusterName);
}

/** A login that runs no program, reads no file, and leads to its server alone. */
export function offeredLogin({ kubeconfig }: JoinRequest): Login {
  const login = parseKubeconfig(kubeconfig);
  if (login.endpoint.proxyUrl !== undefined)
    throw new Refusal(
      403,
      'a joining cluster cannot name a proxy. Remove proxy-url: settings.proxies gives it one. Or use `tokenwheel clusters add`.',
    );
  // Behind a shared address, it would choose a backend that allowedServers does not name.
  if (login.endpoint.tlsServerName !== undefined)
    throw new Refusal(
      403,
      'a joining cluster cannot choose its TLS name. Remove tls-server-name, or use `tokenwheel clusters add`.',
    );
  if (login.endpoint.insecure)
    throw new Refusal(403, 'a joining cluster must be verified by TLS. Replace insecure-skip-tls-verify with its CA.');
  return login;
}

/** The keys of the labels that are the cluster's own choice. */
export function chosenKeys(token: JoinToken, { clusterLabels }: Omit<Applicant, 'server'>): string[] {
  return Object.keys(clusterLabels).filter((key) => !Object.hasOwn(token.labels, key));
}

/** The way to a joining cluster follows from its token's labels, and any that an administrator has given it since. */
export async function proxyFor(
  deps: StoreDeps,
  token: JoinToken,
  request: Omit<Applicant, 'server'>,
): Promise<string | undefined> {
  return proxyWith(await loadInventory(deps), request.clusterName, token.labels, chosenKeys(token, request));
}

/** Connects, and sees that the cluster is the one that it says. Only an address that has been checked may come here. */
export async function proveIdentity(deps: EngineDeps, login: Login, clientID: string): Promise<Connection> {
  const connection = await connectWith(deps, login, deps.clock.timeout(CONNECT_WITHIN));
  const namespace = await connection.kube.get(NAMESPACE, { name: 'kube-system' }).catch((error: unknown) => {
    if (error instanceof Unreachable || error instanceof Throttled) throw error;
    const cause = isRefused(error, 401) ? 'the cluster rejects it (401)' : reasonOf(error);
    throw new InputError(`kube-system could not be read with the offered kubeconfig: ${cause}`);
  });
  if (namespace?.metadata.uid === clientID) return connection;
  throw new Refusal(
    403,
    "clientID is not the UID of kube-system in the cluster that the kubeconfig leads to. Check the server's address.",
  );
}
