import { secretsRead } from '../shared/config/check-names.ts';
import type { Config } from '../shared/model/config.ts';
import { InputError } from '../shared/model/errors.ts';
import { secretNameSchema } from '../shared/model/names.ts';
import type { Problem } from '../shared/model/schema.ts';
import { kinds } from '../shared/wire/kinds.ts';

// Which secrets a deployment may touch, and whether its configuration keeps to them.

/** The name in a secret's id. From a complete ARN it keeps the six random characters. */
export function nameIn(id: string): string {
  return id.slice(id.lastIndexOf(':') + 1);
}

export function prefixesOf(deployment: string, given: readonly string[] = []): string[] {
  const bad = given.find((prefix) => !secretNameSchema.safeParse(prefix).success);
  if (bad === undefined) return [...new Set([`${deployment}/`, ...given])];
  throw new InputError(`secretPrefixes: "${bad}" is not the start of a secret's name. Write one such as "platform/".`);
}

/** A mirror's name template as an IAM pattern. */
export function mirrorPattern(template: string, known: Readonly<Record<string, string | undefined>>): string {
  return template.replace(/\{\{([^{}]*)\}\}/g, (_match, variable: string) => known[variable.trim()] ?? '*');
}

interface Named {
  path: string[];
  id: string;
}

function namedSecrets({ clusters, credentials, webhooks }: Config): Named[] {
  const kubeconfigs = clusters.flatMap(({ name, access }) =>
    'secret' in access ? [{ path: ['clusters', name, 'kubeconfigSecret'], id: access.secret }] : [],
  );
  const ofCredentials = [...credentials.values()].flatMap(({ name, source, mirror }) => [
    ...(kinds.sources.find(({ kind }) => kind === source.kind)?.reads?.(source.spec) ?? []).map((id) => ({
      path: ['credentials', name, source.kind],
      id,
    })),
    ...(mirror?.name === undefined
      ? []
      : [{ path: ['credentials', name, 'mirror', 'name'], id: mirrorPattern(mirror.name, { credential: name }) }]),
  ]);
  const keys = [...webhooks].map(([name, { secret }]) => ({ path: ['webhooks', name, 'secret'], id: secret }));
  return [...kubeconfigs, ...ofCredentials, ...keys];
}

function outside({ path, id }: Named): Problem {
  const start = /^[^/*]*\/?/.exec(nameIn(id))?.[0];
  const fix = start ? `Add "${start}" to the construct's secretPrefixes` : 'Start it with one of those';
  return { path, message: `"${id}" is outside the secrets that tokenwheel may touch. ${fix}.` };
}

/** The function that faces the internet reads the hooks' keys, so a key must be nothing else. */
function sharedKeys(config: Config, deployment: string): Problem[] {
  const others = new Set([...secretsRead({ ...config, webhooks: new Map() }, kinds).keys()].map(nameIn));
  const ours = ['clusters', 'credentials', 'inbox'].map((part) => `${deployment}/${part}/`);
  return [...config.webhooks]
    .filter(([, { secret }]) => others.has(nameIn(secret)) || ours.some((start) => nameIn(secret).startsWith(start)))
    .map(([name, { secret }]) => ({
      path: ['webhooks', name, 'secret'],
      message: `"${secret}" is a kubeconfig, a source or a mirror, which the webhook function must not read. Give the key a secret of its own, such as ${deployment}/hooks/${name}.`,
    }));
}

export function checkScope(config: Config, deployment: string, prefixes: readonly string[]): Problem[] {
  const strays = namedSecrets(config).filter(({ id }) => !prefixes.some((prefix) => nameIn(id).startsWith(prefix)));
  return [...strays.map(outside), ...sharedKeys(config, deployment)];
}

/** The prefixes under which the configuration reads a secret by ARN, which may be another account's. */
export function prefixesReadByArn(config: Config, prefixes: readonly string[]): string[] {
  const names = [...secretsRead(config, kinds).keys()].filter((id) => id.startsWith('arn:')).map(nameIn);
  return prefixes.filter((prefix) => names.some((name) => name.startsWith(prefix)));
}
