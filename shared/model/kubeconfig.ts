import { parseDocument } from 'yaml';
import { z } from 'zod';
import type { Endpoint, Login } from './cluster.ts';
import { InputError, suggest } from './errors.ts';

export const MAX_KUBECONFIG_LENGTH = 1024 * 1024;

const text = z.string().nullish();
const name = z.coerce.string();
const clusterSchema = z.looseObject({
  server: z.string(),
  'certificate-authority-data': text,
  'tls-server-name': text,
  'proxy-url': text,
  'insecure-skip-tls-verify': z.boolean().nullish(),
});
const userSchema = z.looseObject({ token: text, 'client-certificate-data': text, 'client-key-data': text });
const kubeconfigSchema = z.object({
  'current-context': name.nullish(),
  contexts: z.array(z.object({ name, context: z.object({ cluster: name, user: name.nullish() }) })).nullish(),
  clusters: z.array(z.object({ name, cluster: z.unknown() })).nullish(),
  users: z.array(z.object({ name, user: z.unknown().optional() })).nullish(),
});

export type KubeconfigCluster = z.infer<typeof clusterSchema>;
export type KubeconfigUser = z.infer<typeof userSchema>;

const HARMLESS_KEYS: readonly string[] = ['extensions', 'disable-compression'];
const FILE_KEYS: readonly string[] = [
  'certificate-authority',
  'client-certificate',
  'client-key',
  'tokenFile',
  'token-file',
];
const OWN_ACCESS =
  'run `tokenwheel clusters add` without --as-is, which uses it once and stores an identity of its own';

function shaped<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const where = result.error.issues[0]?.path.join('.');
  throw new InputError(
    `the kubeconfig is malformed${where ? ` at ${where}` : ''}. Use the output of \`kubectl config view --raw --minify --flatten\`.`,
  );
}

function parseYaml(source: string): unknown {
  if (source.length > MAX_KUBECONFIG_LENGTH) {
    throw new InputError('the kubeconfig is over 1 MiB. Keep one context with `kubectl config view --raw --minify`.');
  }
  const document = parseDocument(source, { merge: true, logLevel: 'silent' });
  // The parser's own message quotes the line, which may hold a token.
  const fault = document.errors.find(({ code }) => code !== 'MULTIPLE_DOCS');
  if (fault) {
    const cause = fault.code.toLowerCase().replaceAll('_', ' ');
    throw new InputError(
      `the kubeconfig is not valid YAML (${cause}, line ${fault.linePos?.[0].line ?? 1}). Mend that line.`,
    );
  }
  try {
    return document.toJS();
  } catch {
    throw new InputError('the kubeconfig has an unknown YAML alias, or too many. Write them out.');
  }
}

/** The cluster and user of one context, as written: nothing in them has been checked for safety. */
export function selectContext(source: string, context?: string): { cluster: KubeconfigCluster; user: KubeconfigUser } {
  const config = shaped(kubeconfigSchema, parseYaml(source));
  const contexts = config.contexts ?? [];
  const names = contexts.map((entry) => entry.name);
  const wanted = context ?? (config['current-context'] || (names.length === 1 ? names[0] : undefined));
  if (wanted === undefined) {
    throw new InputError(`the kubeconfig has no current-context, so a context must be named. ${suggest('', names)}`);
  }
  const chosen = contexts.find((entry) => entry.name === wanted)?.context;
  if (!chosen) throw new InputError(`the kubeconfig has no context "${wanted}". ${suggest(wanted, names)}`);
  const cluster = config.clusters?.find((entry) => entry.name === chosen.cluster);
  const user = config.users?.find((entry) => entry.name === chosen.user);
  if (!cluster || !user) {
    const missing = cluster ? `user "${chosen.user ?? ''}"` : `cluster "${chosen.cluster}"`;
    throw new InputError(`the kubeconfig's context "${wanted}" names ${missing}, which it does not hold. Add it.`);
  }
  return { cluster: shaped(clusterSchema, cluster.cluster), user: shaped(userSchema, user.user ?? {}) };
}

/** An allow-list: whatever we do not understand could change who we are or what runs. */
function refuseUnknownKeys(entry: Record<string, unknown>, known: object): void {
  for (const [key, value] of Object.entries(entry)) {
    if (Object.hasOwn(known, key) || HARMLESS_KEYS.includes(key) || value === null || value === '') continue;
    if (FILE_KEYS.includes(key)) {
      throw new InputError(
        `the kubeconfig names a file (${key}), and a stored kubeconfig never reads one. Inline it with \`kubectl config view --raw --minify --flatten\`, or ${OWN_ACCESS}.`,
      );
    }
    const cause =
      key === 'exec'
        ? 'runs a program (exec), and a stored kubeconfig never does'
        : `uses ${key}, which is not supported`;
    throw new InputError(`the kubeconfig ${cause}. Give it a token or a client certificate, or ${OWN_ACCESS}.`);
  }
}

function fromBase64(data: string | null | undefined): string | undefined {
  return data ? Buffer.from(data, 'base64').toString() : undefined;
}

function toBase64(pem: string | undefined): string | undefined {
  return pem === undefined ? undefined : Buffer.from(pem).toString('base64');
}

/** Refuses an address that would send a token in the clear, or through a proxy that cannot be honoured. */
export function checkEndpoint(endpoint: Endpoint): Endpoint {
  if (!/^https:\/\/[^?#@\s]+$/i.test(endpoint.server) || !URL.canParse(endpoint.server)) {
    throw new InputError("the kubeconfig's server is not a plain https URL. Write it as https://HOST[:PORT][/PATH].");
  }
  const { proxyUrl } = endpoint;
  if (proxyUrl !== undefined && !(/^(https?|socks5):\/\//.test(proxyUrl) && URL.canParse(proxyUrl))) {
    throw new InputError("the kubeconfig's proxy-url is not supported. Use an http, https or socks5 URL.");
  }
  return endpoint;
}

export function loginOf({ cluster, user }: { cluster: KubeconfigCluster; user: KubeconfigUser }): Login {
  refuseUnknownKeys(cluster, clusterSchema.shape);
  refuseUnknownKeys(user, userSchema.shape);
  const login: Login = {
    endpoint: checkEndpoint({
      server: cluster.server.trim(),
      caCert: fromBase64(cluster['certificate-authority-data']),
      tlsServerName: cluster['tls-server-name'] || undefined,
      proxyUrl: cluster['proxy-url'] || undefined,
      insecure: cluster['insecure-skip-tls-verify'] || undefined,
    }),
    token: user.token?.trim() || undefined,
    clientCert: fromBase64(user['client-certificate-data']),
    clientKey: fromBase64(user['client-key-data']),
  };
  if (login.token || (login.clientCert && login.clientKey)) return login;
  throw new InputError("the kubeconfig's user has no identity. Give it a token, or a client certificate and its key.");
}

/** Reads a stored kubeconfig, refusing any that would run a program or read a file. */
export function parseKubeconfig(source: string, context?: string): Login {
  return loginOf(selectContext(source, context));
}

function block(entries: Record<string, string | boolean | undefined>): string[] {
  return Object.entries(entries)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `      ${key}: ${JSON.stringify(value)}`);
}

/** A kubeconfig with one context, ready for kubectl. Every value is a JSON string, which YAML reads unchanged. */
export function formatKubeconfig(clusterName: string, { endpoint, ...identity }: Login, namespace?: string): string {
  const quoted = JSON.stringify(clusterName);
  return [
    'apiVersion: v1',
    'kind: Config',
    `current-context: ${quoted}`,
    `contexts:\n  - name: ${quoted}\n    context:`,
    ...block({ cluster: clusterName, user: clusterName, namespace }),
    `clusters:\n  - name: ${quoted}\n    cluster:`,
    ...block({
      server: endpoint.server,
      'certificate-authority-data': toBase64(endpoint.caCert),
      'tls-server-name': endpoint.tlsServerName,
      'proxy-url': endpoint.proxyUrl,
      'insecure-skip-tls-verify': endpoint.insecure,
    }),
    `users:\n  - name: ${quoted}\n    user:`,
    ...block({
      token: identity.token,
      'client-certificate-data': toBase64(identity.clientCert),
      'client-key-data': toBase64(identity.clientKey),
    }),
    '',
  ].join('\n');
}
