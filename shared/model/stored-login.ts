import { z } from 'zod';
import type { Login } from './cluster.ts';
import type { Settings } from './config.ts';
import { InputError, suggest } from './errors.ts';
import { refText, type KubeObject } from './kube.ts';
import { checkEndpoint, loginOf, readKubeconfig, selectContext } from './kubeconfig.ts';
import { dataMap, jsonOf, parseAs, stringMap } from './schema.ts';
import { decodeText } from './text.ts';
import { requireAllowed } from './url-pattern.ts';

// Logins as other tools keep them, and what one from a cluster may lead to.

/** In `settings.allowedRoles`: tokenwheel's own AWS identity. */
const OWN_ROLE = 'self';
/** Cluster API and Fleet write the first, and Flux reads both. */
const KUBECONFIG_KEYS: readonly string[] = ['value', 'value.yaml'];

const text = z.string().nullish();
const argoConfigSchema = z.object({
  bearerToken: text,
  username: text,
  proxyUrl: text,
  tlsClientConfig: z
    .object({ caData: text, certData: text, keyData: text, serverName: text, insecure: z.boolean().nullish() })
    .nullish(),
  awsAuthConfig: z.object({ clusterName: text, roleARN: text }).nullish(),
  execProviderConfig: z
    .object({ command: z.string(), args: z.array(z.string()).nullish(), env: stringMap.nullish() })
    .nullish(),
});

/** A stored kubeconfig's login, which may be one that signs in to EKS with our AWS identity. */
export function storedLogin(source: string, context?: string): Login {
  return loginOf(selectContext([readKubeconfig(source)], context));
}

function argoLogin(server: string, source: string): Login {
  const config = argoConfigSchema.safeParse(jsonOf(source)).data;
  if (!config)
    throw new InputError('its `config` is not the JSON of an Argo CD cluster. Check it with `argocd cluster get`.');
  const { tlsClientConfig: tls, awsAuthConfig: aws, execProviderConfig: plugin } = config;
  const cluster = {
    server,
    'certificate-authority-data': tls?.caData,
    'tls-server-name': tls?.serverName,
    'insecure-skip-tls-verify': tls?.insecure,
    'proxy-url': config.proxyUrl,
  };
  // Argo CD itself turns awsAuthConfig into this call.
  const exec = aws
    ? {
        command: 'argocd-k8s-auth',
        args: ['aws', `--cluster-name=${aws.clusterName ?? ''}`, ...(aws.roleARN ? [`--role-arn=${aws.roleARN}`] : [])],
      }
    : plugin && { ...plugin, env: Object.entries(plugin.env ?? {}).map(([name, value]) => ({ name, value })) };
  const identity = {
    token: config.bearerToken,
    'client-certificate-data': tls?.certData,
    'client-key-data': tls?.keyData,
  };
  return loginOf({ cluster, user: { ...identity, username: config.username, exec } });
}

/** One key of a Secret, as text. */
export function secretText(secret: KubeObject, key: string): string | undefined {
  const data = dataOf(secret);
  return Object.hasOwn(data, key) ? decodeText(Buffer.from(data[key] ?? '', 'base64')) : undefined;
}

function dataOf(secret: KubeObject): Record<string, string> {
  return parseAs(dataMap, secret.data ?? {}, `Secret ${refText(secret.metadata)}`);
}

/** The login in a hub's Secret: a kubeconfig under this key or a usual one, or an Argo CD cluster. */
export function secretLogin(secret: KubeObject, key?: string, context?: string): Login {
  const source = (key === undefined ? KUBECONFIG_KEYS : [key]).map((each) => secretText(secret, each)).find(Boolean);
  if (source) return storedLogin(source, context);
  const [server, config] = ['server', 'config'].map((each) => secretText(secret, each));
  if (key === undefined && server && config) return argoLogin(server, config);
  const keys = Object.keys(dataOf(secret));
  throw new InputError(
    `the Secret ${refText(secret.metadata)} has no kubeconfig under the key "${key ?? 'value'}". ${suggest(key ?? 'value', keys)}`,
  );
}

/** Refuses a login from a cluster that would borrow an AWS identity which the configuration does not lend. */
export function requireAllowedIdentity({ eks }: Login, { allowedRoles }: Settings): void {
  const role = eks && (eks.roleArn ?? OWN_ROLE);
  if (role === undefined || allowedRoles.includes(role)) return;
  throw new InputError(
    `the kubeconfig signs in with an AWS identity that is not in settings.allowedRoles. Add "${role}" there if you trust it.`,
  );
}

/**
 * Refuses a discovered or joining login that leads to an address, a proxy or an AWS identity which the configuration
 * does not allow. `server` is an address from the configuration, which replaces the login's own.
 */
export function requireAllowedLogin(login: Login, settings: Settings, server?: string): void {
  const { endpoint } = login;
  if (server === undefined) requireAllowed(endpoint.server, settings.allowedServers);
  else checkEndpoint({ server });
  if (endpoint.proxyUrl !== undefined) {
    // Without its password, which the error would quote.
    const { protocol, host } = new URL(endpoint.proxyUrl);
    requireAllowed(`${protocol}//${host}`, settings.allowedServers);
  }
  requireAllowedIdentity(login, settings);
}
