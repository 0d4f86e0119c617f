import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, dirname, join, resolve, sep } from 'node:path';
import * as z from 'zod';
import { decodeText } from '../../shared/lib/text.ts';
import type { Login } from '../../shared/model/cluster.ts';
import {
  hasIdentity,
  loginOf,
  readKubeconfig,
  type Kubeconfig,
  type KubeconfigContext,
  type KubeconfigUser,
} from '../../shared/model/formats/kubeconfig.ts';
import { parseAs } from '../../shared/model/schema.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { runPlugin, type RunPlugin } from './exec-plugin.ts';
import { readInput } from './options.ts';

// A kubeconfig on the administrator's own machine, read as kubectl would. Only here is a file read or a plugin run.

/** Each key that names a file, and the one that holds the same inline. */
const INLINE_KEYS: Readonly<Record<string, string>> = {
  'certificate-authority': 'certificate-authority-data',
  'client-certificate': 'client-certificate-data',
  'client-key': 'client-key-data',
  tokenFile: 'token',
};

const entrySchema = z.looseObject({ exec: z.looseObject({ command: z.string() }).optional().catch(undefined) });
const texts = z.array(z.string()).nullish();
const impersonationSchema = z.object({
  as: z.string().nullish(),
  'as-uid': z.string().nullish(),
  'as-groups': texts,
  'as-user-extra': z.record(z.string(), texts).nullish(),
});
const oidcSchema = z.object({ name: z.literal('oidc'), config: z.object({ 'id-token': z.string() }) });

/** Paths count from the file that holds them. So does a plugin's, unless it is a bare name. */
function anchored(given: unknown, folder: string): unknown {
  const entry = entrySchema.safeParse(given).data;
  if (!entry) return given;
  for (const key of Object.keys(INLINE_KEYS)) {
    const path = entry[key];
    if (typeof path === 'string' && path) entry[key] = resolve(folder, path);
  }
  const { exec } = entry;
  if (exec && [sep, '/'].some((slash) => exec.command.includes(slash))) exec.command = resolve(folder, exec.command);
  return entry;
}

async function readFile(file: string): Promise<Kubeconfig> {
  const config = readKubeconfig(decodeText(await readInput(file)));
  const folder = dirname(file);
  return {
    ...config,
    clusters: config.clusters?.map(({ name, cluster }) => ({ name, cluster: anchored(cluster, folder) })),
    users: config.users?.map(({ name, user }) => ({ name, user: anchored(user, folder) })),
  };
}

async function inlined<T extends Record<string, unknown>>(entry: T): Promise<T> {
  const result: Record<string, unknown> = { ...entry };
  for (const [key, inline] of Object.entries(INLINE_KEYS)) {
    const path = entry[key];
    result[key] = undefined;
    // Inline data wins over a file, except that a token's file is the fresher of the two.
    if (typeof path !== 'string' || !path || (entry[inline] && inline !== 'token')) continue;
    if (entry[inline] && !existsSync(path)) continue;
    const bytes = await readInput(path);
    result[inline] = inline === 'token' ? decodeText(bytes) : Buffer.from(bytes).toString('base64');
  }
  return result as T;
}

/** The files that `--kubeconfig` names. Without it, those that kubectl would read. */
export function readKubeconfigs(given: string | undefined): Promise<Kubeconfig[]> {
  const files = given ?? (process.env.KUBECONFIG || join(homedir(), '.kube', 'config'));
  // As in KUBECONFIG, a list may name files that do not exist.
  const listed = existsSync(files) ? [] : files.split(delimiter).filter(existsSync);
  return Promise.all((listed.length > 0 ? listed : [files]).map(readFile));
}

function impersonationOf(user: KubeconfigUser): Login['impersonate'] {
  const given = parseAs(impersonationSchema, user, "the kubeconfig's impersonation");
  const extra = Object.entries(given['as-user-extra'] ?? {});
  const headers = Object.entries({
    user: given.as ? [given.as] : [],
    uid: given['as-uid'] ? [given['as-uid']] : [],
    group: given['as-groups'],
    ...Object.fromEntries(extra.map(([key, values]) => [`extra-${encodeURIComponent(key)}`, values])),
  }).flatMap(([name, values]) => (values?.length ? [[`impersonate-${name}`, values] as const] : []));
  return headers.length > 0 ? Object.fromEntries(headers) : undefined;
}

/** The login that kubectl would use now, plugins and files included. It is for one use, and is never stored. */
export async function adminLogin(chosen: KubeconfigContext, run: RunPlugin = runPlugin): Promise<Login> {
  const [cluster, user] = [await inlined(chosen.cluster), await inlined(chosen.user)];
  const { exec, ...rest } = user;
  const oidc = oidcSchema.safeParse(user['auth-provider']).data;
  const provided = oidc && { 'auth-provider': undefined, token: oidc.config['id-token'] };
  const identity = provided ?? (exec && !hasIdentity(user) ? await run(exec, cluster) : {});
  const own = Object.entries(rest).filter(([key]) => !Object.hasOwn(impersonationSchema.shape, key));
  const login = loginOf({ cluster, user: { ...Object.fromEntries(own), ...identity } });
  return { ...login, impersonate: impersonationOf(user) };
}

/** The kubeconfig's own identity, held to the rules of a stored one: no plugin is run, and no file is read. */
export function storableLogin(chosen: KubeconfigContext): Login {
  return loginOf(chosen, kinds.logins.plugins);
}
