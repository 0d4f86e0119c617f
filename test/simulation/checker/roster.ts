import { gunzipSync } from 'node:zlib';
import { SECOND_NAME } from '../scenery.ts';
import type { Labels } from '../history.ts';
import type { Ground } from './facts.ts';

// What the product has stored of the fleet. It is a claim, which `fleet.ts` holds against the commands that were given.

export const REGISTRATIONS = 'tokenwheel/clusters/';
const LOGINS = 'tokenwheel/logins/';

export function hostOf(server: string): string {
  return server.replace(/^https:\/\/|\.invalid$/g, '');
}

/** The twins `edge` and `edge-2` both go by the name `edge`, and the one that has lost it also by `edge@ID`. */
export function nameOf(hostOrFormer: string): string {
  return hostOrFormer.replace(/(?<=.)(-2|@\w+)$/, '');
}

/** The name by which the checker knows a cluster's objects, whichever of its names they are written under. */
export function twinOf(name: string): string {
  return name === SECOND_NAME ? 'edge' : name;
}

/** The name whose login a secret holds, if it holds one. */
export function holderOfLogin(secret: string): string | undefined {
  const folder = [REGISTRATIONS, LOGINS].find((prefix) => secret.startsWith(prefix));
  return folder && nameOf(secret.slice(folder.length).replace(/\/.*/, ''));
}

export interface StoredLogin {
  secret: string;
  /** The twin that its kubeconfig leads to, and the token that it holds. */
  host: string;
  token: string;
}

export function loginIn({ secrets, pins }: Ground, name: string): StoredLogin | undefined {
  const secret = secrets.secrets.get(name);
  if (!secret || secret.deleted) return undefined;
  const text = secret.values.get(pins.get(name) ?? secret.stages.get('AWSCURRENT') ?? '') ?? '';
  return {
    secret: name,
    host: hostOf(/https:\/\/[\w.-]+/.exec(text)?.[0] ?? ''),
    token: /token"?: *"?([\w.-]+)/.exec(text)?.[1] ?? '',
  };
}

export function loginOf(ground: Ground, name: string): StoredLogin | undefined {
  return loginIn(ground, ground.logins.get(name) ?? '');
}

/** Those in use, and those that should be on their way out. */
export function storedLogins(ground: Ground): (StoredLogin & { name: string })[] {
  return [...ground.secrets.secrets.keys()].flatMap((secret) => {
    const name = holderOfLogin(secret);
    const login = name === undefined ? undefined : loginIn(ground, secret);
    return login && name ? [{ ...login, name }] : [];
  });
}

export interface Listed {
  name: string;
  access: 'own' | 'asIs';
  labels: Labels;
  leaving: boolean;
  secret: string;
  /** Our own access in a registration is never renewed there, so this version is the login, whichever is current. */
  pin: string | undefined;
}

export interface Roster {
  registered: Listed[];
  closing: boolean;
  /** It does not yet claim to be whole. */
  partial: boolean;
  /** It has found no trace of an earlier table. */
  first?: boolean;
  /** An add is on record as under way, or a login as still to be deleted. */
  adding?: boolean;
  /** By `NAME@ID`: the secrets that hold a former cluster's logins. */
  formers?: Map<string, string[]>;
}

/** The inventory that this head puts in force. */
export function rosterUnder(ground: Ground, head: string): Roster | undefined {
  const chunk = ground
    .table()
    .partitions.get('chunks')
    ?.get(`inventory#${JSON.parse(head).id}#0`);
  if (!chunk) return undefined;
  const inventory = JSON.parse(gunzipSync(Buffer.from(JSON.parse(chunk.body), 'base64')).toString());
  const closing = inventory.uninstall !== undefined;
  const registered = (inventory.entries ?? []).flatMap(({ name, labels, current, members }): Listed[] => {
    const { login, state } = members.find(({ key }) => key === current);
    return login
      ? [
          {
            name,
            labels,
            access: login.own ? 'own' : 'asIs',
            leaving: closing || state === 'leaving',
            secret: login.secret,
            pin: login.own && login.secret.startsWith(REGISTRATIONS) ? login.version : undefined,
          },
        ]
      : [];
  });
  return {
    registered,
    closing,
    formers: new Map(
      (inventory.entries ?? []).flatMap(({ name, members }) =>
        members.map(({ id, login, spent = [] }) => [
          `${name}@${id}`,
          [login, ...spent].flatMap((each) => each?.secret ?? []),
        ]),
      ),
    ),
    partial: !inventory.entries,
    first: inventory.foundNewAt === undefined,
    adding: inventory.entries?.some(({ adding, members }) => adding ?? members.some(({ spent }) => spent)),
  };
}
