import * as z from 'zod';
import type { Endpoint, Login, Signer } from '../cluster.ts';
import { InputError, suggest } from '../errors.ts';
import { FIRST_FAULT } from '../schema.ts';
import { parseYaml, yamlFlag } from './kubeconfig-yaml.ts';

const text = z.string().nullish();
const flag = yamlFlag.nullish();
const clusterSchema = z.looseObject({
  server: z.string(),
  'certificate-authority-data': text,
  'tls-server-name': text,
  'proxy-url': text,
  'insecure-skip-tls-verify': flag,
  'disable-compression': flag.catch(undefined),
});
const execSchema = z.object({
  command: z.string(),
  apiVersion: text,
  args: z.array(z.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: text })).nullish(),
  installHint: text,
  interactiveMode: text,
  provideClusterInfo: flag,
});
const userSchema = z.looseObject({
  token: text,
  'client-certificate-data': text,
  'client-key-data': text,
  exec: execSchema.nullish(),
});
/** kubectl puts up with an empty or nameless entry. */
function named<Entry extends object>(entry: z.ZodType<Entry>): z.ZodType<Entry[] | null | undefined> {
  return z
    .array(entry.nullable())
    .transform((entries) => entries.filter((each) => each !== null))
    .nullish();
}
const kubeconfigSchema = z.object({
  'current-context': text,
  contexts: named(z.object({ name: text, context: z.object({ cluster: text, user: text }).nullish() })),
  clusters: named(z.object({ name: text, cluster: z.unknown().optional() })),
  users: named(z.object({ name: text, user: z.unknown().optional() })),
});

export type Kubeconfig = z.infer<typeof kubeconfigSchema>;
export type KubeconfigExec = z.infer<typeof execSchema>;
export type KubeconfigCluster = z.infer<typeof clusterSchema>;
export type KubeconfigUser = z.infer<typeof userSchema>;

/** One context's cluster and user, as written: nothing in them has been checked for safety. */
export interface KubeconfigContext {
  cluster: KubeconfigCluster;
  user: KubeconfigUser;
}

/** Keys that would change who we are. Any other that we do not know is ignored, as by kubectl. */
const UNSUPPORTED_KEYS = /^(as|as-uid|as-groups|as-user-extra|username|password|auth-provider)$/;
const FILE_KEYS: readonly string[] = [
  'certificate-authority',
  'client-certificate',
  'client-key',
  'tokenFile',
  'token-file',
];
/** What `kubectl config view` prints in place of a value. */
const MASKS: readonly unknown[] = ['REDACTED', 'DATA+OMITTED'];
const OWN_ACCESS =
  'run `tokenwheel clusters add` without --as-is, which uses it once and stores an identity of its own';

function shaped<T>(schema: z.ZodType<T>, value: unknown): T {
  const result = schema.safeParse(value, FIRST_FAULT);
  if (result.success) return result.data;
  const where = result.error.issues[0]?.path.join('.');
  throw new InputError(
    `the kubeconfig is malformed${where ? ` at ${where}` : ''}. Use the output of \`kubectl config view --raw --minify --flatten\`.`,
  );
}

export function readKubeconfig(source: string): Kubeconfig {
  return shaped(kubeconfigSchema, parseYaml(source));
}

export function contextNames(configs: readonly Kubeconfig[]): string[] {
  const names = new Set(configs.flatMap(({ contexts }) => contexts?.flatMap(({ name }) => name || []) ?? []));
  if (names.size > 0) return [...names];
  throw new InputError('the kubeconfig has no contexts. Use the output of `kubectl config view --raw --minify`.');
}

/** Of several kubeconfigs, the first to give a name or a current context wins, as in KUBECONFIG. */
export function selectContext(configs: readonly Kubeconfig[], context?: string): KubeconfigContext & { name: string } {
  const contexts = configs.flatMap((config) => config.contexts ?? []);
  const names = contextNames(configs);
  const current = configs.map((config) => config['current-context']).find(Boolean);
  const wanted = context ?? (current || (names.length === 1 ? names[0] : undefined));
  if (wanted === undefined) {
    throw new InputError(`the kubeconfig has no current-context, so a context must be named. ${suggest('', names)}`);
  }
  const chosen = contexts.find((entry) => entry.name === wanted)?.context;
  if (!chosen) throw new InputError(`the kubeconfig has no context "${wanted}". ${suggest(wanted, names)}`);
  const cluster = configs.flatMap((config) => config.clusters ?? []).find((entry) => entry.name === chosen.cluster);
  const user = configs.flatMap((config) => config.users ?? []).find((entry) => entry.name === chosen.user);
  if (!cluster || !user) {
    const missing = cluster ? `user "${chosen.user ?? ''}"` : `cluster "${chosen.cluster ?? ''}"`;
    throw new InputError(`the kubeconfig's context "${wanted}" names ${missing}, which it does not hold. Add it.`);
  }
  return {
    name: wanted,
    cluster: shaped(clusterSchema, cluster.cluster ?? {}),
    user: shaped(userSchema, user.user ?? {}),
  };
}

function isEmpty(value: unknown): boolean {
  return !value || (typeof value === 'object' && Object.keys(value).length === 0);
}

function refuseUnsupported(entry: Record<string, unknown>): void {
  for (const [key, value] of Object.entries(entry)) {
    if (isEmpty(value)) continue;
    if (FILE_KEYS.includes(key)) {
      throw new InputError(
        `the kubeconfig names a file (${key}), and a stored kubeconfig never reads one. Inline it with \`kubectl config view --raw --minify --flatten\`, or ${OWN_ACCESS}.`,
      );
    }
    if (!UNSUPPORTED_KEYS.test(key)) continue;
    const fix = key.startsWith('as')
      ? 'Use a user that does not impersonate'
      : 'Give it a token or a client certificate';
    const way = !['username', 'password'].includes(key) ? `, or ${OWN_ACCESS}` : '';
    throw new InputError(`the kubeconfig uses ${key}, which is not supported. ${fix}${way}.`);
  }
}

function runsProgram(): InputError {
  return new InputError(
    `the kubeconfig runs a program (exec), and a stored kubeconfig never does. Give it a token or a client certificate, or ${OWN_ACCESS}.`,
  );
}

export function variablesOf({ env }: KubeconfigExec): Record<string, string> {
  return Object.fromEntries(env?.map((variable) => [variable.name, variable.value ?? '']) ?? []);
}

function signerOf(exec: KubeconfigExec, server: string, plugins: readonly LoginPlugin[]): Signer {
  const call = { command: exec.command, args: exec.args ?? [], env: variablesOf(exec) };
  for (const plugin of plugins) {
    const signer = plugin(call, server);
    if (signer) return signer;
  }
  throw runsProgram();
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
  if (proxyUrl !== undefined && !(/^(https?|socks5):\/\//i.test(proxyUrl) && URL.canParse(proxyUrl))) {
    throw new InputError("the kubeconfig's proxy-url is not supported. Use an http, https or socks5 URL.");
  }
  return endpoint;
}

/** kubectl leaves a plugin alone when the user has an identity besides. */
export function hasIdentity(user: KubeconfigUser): boolean {
  return Boolean(user.token || (user['client-certificate-data'] && user['client-key-data']));
}

/** Refuses whatever would run a program or read a file. A command that one of `plugins` knows gives a `signer`. */
export function loginOf({ cluster, user }: KubeconfigContext, plugins: readonly LoginPlugin[] = []): Login {
  refuseUnsupported(cluster);
  refuseUnsupported(user);
  if ([...Object.values(cluster), ...Object.values(user)].some((value) => MASKS.includes(value)))
    throw new InputError('the kubeconfig has its secrets masked. Print it with `kubectl config view --raw`.');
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
  if (/[^!-~]/.test(login.token ?? ''))
    throw new InputError("the kubeconfig's token holds a space, a line break or the like. Put it on one line.");
  if (login.token || (login.clientCert && login.clientKey)) return login;
  if (user.exec) return { endpoint: login.endpoint, signer: signerOf(user.exec, login.endpoint.server, plugins) };
  throw new InputError("the kubeconfig's user has no identity. Give it a token, or a client certificate and its key.");
}

/** A stored kubeconfig's login, which may be one that is signed with our AWS identity. */
export function storedLogin(source: string, plugins: readonly LoginPlugin[], context?: string): Login {
  return loginOf(selectContext([readKubeconfig(source)], context), plugins);
}

/** Reads a kubeconfig that brings its own identity: it runs no program, reads no file and borrows no AWS identity. */
export function parseKubeconfig(source: string, context?: string): Login {
  const chosen = selectContext([readKubeconfig(source)], context);
  if (chosen.user.exec) throw runsProgram();
  return loginOf(chosen);
}

function block(entries: Record<string, string | boolean | object | undefined>): string[] {
  return Object.entries(entries)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => `      ${key}: ${JSON.stringify(value)}`);
}

/** A kubeconfig with one context, ready for kubectl. Every value is JSON, which YAML reads unchanged. */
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
      exec: identity.signer?.exec && { apiVersion: 'client.authentication.k8s.io/v1beta1', ...identity.signer.exec },
    }),
    '',
  ].join('\n');
}

/** A kubeconfig's `exec`, which is never run. */
export interface PluginCall {
  command: string;
  args: readonly string[];
  env: Readonly<Record<string, string>>;
}

/** Reads a credential plugin's call, to do its work in process. Undefined: the call is some other plugin's. */
export type LoginPlugin = (call: PluginCall, server: string) => Signer | undefined;
