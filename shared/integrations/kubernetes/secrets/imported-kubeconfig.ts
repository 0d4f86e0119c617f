import { isMap, isSeq } from 'yaml';
import { parseDocuments } from '../../../lib/yaml-bulk.ts';
import { InputError } from '../../../model/errors.ts';
import {
  readKubeconfig,
  selectContext,
  type KubeconfigCluster,
  type KubeconfigContext,
} from '../../../model/formats/kubeconfig.ts';
import { pickKeys } from '../objects/maps.ts';
import { followedCaData } from './found.ts';

const LOGIN_KEY = /^(token|tokenFile|client-(certificate|key)(-data)?|username|password|exec|auth-provider)$/;

/** Its current context, with its user's name. Undefined if it leads nowhere. */
function currentUser(text: string): (KubeconfigContext & { name: unknown }) | undefined {
  try {
    const config = readKubeconfig(text);
    const { name, user, cluster } = selectContext([config]);
    return { user, cluster, name: config.contexts?.find((each) => each.name === name)?.context?.user };
  } catch (error) {
    if (error instanceof InputError) return undefined;
    throw error;
  }
}

function rangeOfUser(text: string, name: unknown): readonly number[] | undefined {
  const users = parseDocuments(text, { schema: 'failsafe' })
    .map((document) => document.get('users'))
    .find(isSeq);
  const user = users?.items
    .filter(isMap)
    .find((entry) => entry.get('name') === name)
    ?.get('user', true);
  return isMap(user) ? (user.range ?? undefined) : undefined;
}

function withAuthorities(text: string, theirs: KubeconfigCluster, { server, ...ours }: KubeconfigCluster): string {
  const caData = theirs['certificate-authority-data'];
  const caCert = Buffer.from(ours['certificate-authority-data'] ?? '', 'base64').toString();
  return caData ? text.replaceAll(caData, followedCaData(caData, { server, caCert }, theirs.server)) : text;
}

/** Their kubeconfig with our login and its cluster's authorities, and every other byte as it was. Ours, if theirs leads nowhere. */
export function withLoginOf(ours: string, imported: string): string {
  const current = imported ? currentUser(imported) : undefined;
  if (!current) return ours;
  const own = selectContext([readKubeconfig(ours)]);
  const theirs = withAuthorities(imported, current.cluster, own.cluster);
  const [start, end] = rangeOfUser(theirs, current.name) ?? [];
  if (start === undefined) {
    throw new Error("the imported kubeconfig's user is empty or a YAML alias. Write it out, as `user: {token: x}`.");
  }
  const user = {
    ...pickKeys(current.user, (key) => !LOGIN_KEY.test(key)),
    ...pickKeys(own.user, (key) => LOGIN_KEY.test(key)),
  };
  // JSON is YAML too, and fits at any indentation.
  const replaced = theirs.slice(start, end).trimEnd();
  return theirs.slice(0, start) + JSON.stringify(user) + theirs.slice(start + replaced.length);
}
