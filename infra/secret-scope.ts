import { secretsRead, type SecretRead } from '../shared/config/secrets-read.ts';
import { mirrorPattern } from '../shared/features/policy/reading.ts';
import { InputError } from '../shared/model/errors.ts';
import { secretNameSchema } from '../shared/model/names.ts';
import type { Problem } from '../shared/model/schema.ts';
import type { Config } from '../shared/ports/config.ts';
import { kinds } from '../shared/wire/kinds.ts';

// Which secrets a deployment may touch, and whether its configuration keeps to them.

/** The name in a secret's id. From a complete ARN it keeps the six random characters. */
function nameIn(id: string): string {
  return id.slice(id.lastIndexOf(':') + 1);
}

export function prefixesOf(deployment: string, given: readonly string[] = []): string[] {
  const bad = given.find((prefix) => !secretNameSchema.safeParse(prefix).success);
  if (bad === undefined) return [...new Set([`${deployment}/`, ...given])];
  throw new InputError(`secretPrefixes: "${bad}" is not the start of a secret's name. Write one such as "platform/".`);
}

type Named = Pick<SecretRead, 'id' | 'path'>;

function namedMirrors({ credentials }: Config): Named[] {
  return [...credentials.values()].flatMap(({ name, mirror }) =>
    mirror?.name === undefined
      ? []
      : [{ path: ['credentials', name, 'mirror', 'name'], id: mirrorPattern(mirror.name, { credential: name }) }],
  );
}

function outside({ path, id }: Named): Problem {
  const start = /^[^/*]*\/?/.exec(nameIn(id))?.[0];
  const fix = start ? `Add "${start}" to the construct's secretPrefixes` : 'Start it with one of those';
  return { path, message: `"${id}" is outside the secrets that tokenwheel may touch. ${fix}.` };
}

/** The function that faces the internet reads the hooks' keys, so a key must be nothing else. */
function sharedKeys(config: Config, deployment: string): Problem[] {
  const others = new Set(secretsRead({ ...config, webhooks: new Map() }, kinds).map(({ id }) => nameIn(id)));
  const ours = ['clusters', 'credentials', 'inbox', 'logins'].map((part) => `${deployment}/${part}/`);
  return [...config.webhooks]
    .filter(([, { secret }]) => others.has(nameIn(secret)) || ours.some((start) => nameIn(secret).startsWith(start)))
    .map(([name, { secret }]) => ({
      path: ['webhooks', name, 'secret'],
      message: `"${secret}" is a kubeconfig, a source or a mirror, which the webhook function must not read. Give the key a secret of its own, such as ${deployment}/hooks/${name}.`,
    }));
}

export function checkScope(config: Config, deployment: string, prefixes: readonly string[]): Problem[] {
  const named = [...secretsRead(config, kinds), ...namedMirrors(config)];
  const strays = named.filter(({ id }) => !prefixes.some((prefix) => nameIn(id).startsWith(prefix)));
  return [...strays.map(outside), ...sharedKeys(config, deployment)];
}

/** The prefixes under which the configuration reads a secret by ARN, which may be another account's. */
export function prefixesReadByArn(config: Config, prefixes: readonly string[]): string[] {
  const names = secretsRead(config, kinds).flatMap(({ id }) => (id.startsWith('arn:') ? [nameIn(id)] : []));
  return prefixes.filter((prefix) => names.some((name) => name.startsWith(prefix)));
}
