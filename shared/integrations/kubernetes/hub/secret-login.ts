import { decodeText } from '../../../lib/text.ts';
import { endpointOf, type Cluster, type Endpoint, type Login } from '../../../model/cluster.ts';
import { InputError, suggest } from '../../../model/errors.ts';
import { checkEndpoint, storedLogin } from '../../../model/formats/kubeconfig.ts';
import { isAllowed, requireAllowed } from '../../../model/formats/url-pattern.ts';
import { refText, type KubeObject } from '../../../model/kube.ts';
import { dataMap, parseAs } from '../../../model/schema.ts';
import { OWN_ROLE, type Settings } from '../../../model/settings.ts';
import type { LoginReaders } from '../../../ports/connector.ts';

// Logins as other tools keep them, and what one from a cluster may lead to.

/** Cluster API and Fleet write the first, and Flux reads both. */
const KUBECONFIG_KEYS: readonly string[] = ['value', 'value.yaml'];

/** One key of a Secret, as text. */
export function secretText(secret: KubeObject, key: string): string | undefined {
  const data = dataOf(secret);
  return Object.hasOwn(data, key) ? decodeText(Buffer.from(data[key] ?? '', 'base64')) : undefined;
}

function dataOf(secret: KubeObject): Record<string, string> {
  return parseAs(dataMap, secret.data ?? {}, `Secret ${refText(secret.metadata)}`);
}

/** The login in a hub's Secret: a kubeconfig under this key or a usual one, or one in another tool's layout. */
export function secretLogin(
  { plugins, formats }: LoginReaders,
  secret: KubeObject,
  key?: string,
  context?: string,
): Login {
  const source = (key === undefined ? KUBECONFIG_KEYS : [key]).map((each) => secretText(secret, each)).find(Boolean);
  if (source) return storedLogin(source, plugins, context);
  for (const format of key === undefined ? formats : []) {
    const login = format(secret, plugins);
    if (login) return login;
  }
  const keys = Object.keys(dataOf(secret));
  throw new InputError(
    `the Secret ${refText(secret.metadata)} has no kubeconfig under the key "${key ?? 'value'}". ${suggest(key ?? 'value', keys)}`,
  );
}

/** Refuses a login from a cluster that would borrow an AWS identity which the configuration does not lend. */
export function requireAllowedIdentity({ signer }: Login, { allowedRoles }: Settings): void {
  const role = signer && (signer.roleArn ?? OWN_ROLE);
  if (role === undefined || allowedRoles.includes(role)) return;
  throw new InputError(
    `the kubeconfig signs in with an AWS identity that is not in settings.allowedRoles. Add "${role}" there if you trust it.`,
  );
}

/** Behind a shared address, the TLS name chooses the backend, so it is held to the same patterns. */
export function requireAllowedName({ server, tlsServerName }: Endpoint, { allowedServers }: Settings): void {
  const url = new URL(server);
  if (tlsServerName === undefined || tlsServerName === url.hostname) return;
  const named = `https://${tlsServerName}${url.port && `:${url.port}`}`;
  if (/^[\w.-]+$/.test(tlsServerName) && isAllowed(named + url.pathname, allowedServers)) return;
  throw new InputError(
    `the kubeconfig's tls-server-name stands for ${named}, which is not in settings.allowedServers. Add a pattern for it there if you trust it.`,
  );
}

function requireAllowedProxy({ proxyUrl }: Endpoint, { allowedServers }: Settings): void {
  if (proxyUrl === undefined) return;
  // Without its password, which the error would quote.
  const { protocol, host } = new URL(proxyUrl);
  requireAllowed(`${protocol}//${host}`, allowedServers);
}

/** Refuses an address, a TLS name or a proxy which the configuration does not allow. */
export function requireAllowedEndpoint(endpoint: Endpoint, settings: Settings): void {
  requireAllowed(endpoint.server, settings.allowedServers);
  requireAllowedName(endpoint, settings);
  requireAllowedProxy(endpoint, settings);
}

/**
 * Refuses a discovered login that leads to an address, a proxy or an AWS identity which the configuration does not
 * allow. The cluster's own `server` and `caCert` are from the configuration, and replace the login's.
 */
export function requireAllowedLogin(login: Login, settings: Settings, cluster: Cluster): void {
  const endpoint = checkEndpoint(endpointOf(cluster, login.endpoint));
  if (cluster.server === undefined) requireAllowed(endpoint.server, settings.allowedServers);
  requireAllowedName(endpoint, settings);
  requireAllowedProxy(endpoint, settings);
  requireAllowedIdentity(login, settings);
}
