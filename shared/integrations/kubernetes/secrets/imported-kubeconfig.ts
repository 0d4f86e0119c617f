import { isMap, isSeq } from 'yaml';
import { parseDocuments } from '../../../lib/yaml-bulk.ts';
import { InputError } from '../../../model/errors.ts';
import { readKubeconfig, selectContext, type KubeconfigUser } from '../../../model/formats/kubeconfig.ts';
import { pickKeys } from '../objects/maps.ts';

const LOGIN_KEY = /^(token|tokenFile|client-(certificate|key)(-data)?|username|password|exec|auth-provider)$/;

/** The user of its current context, and that user's name. Undefined if it leads nowhere. */
function currentUser(text: string): { user: KubeconfigUser; name: unknown } | undefined {
  try {
    const config = readKubeconfig(text);
    const { name, user } = selectContext([config]);
    return { user, name: config.contexts?.find((each) => each.name === name)?.context?.user };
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

/** Their kubeconfig with our login in it, and every other byte as it was. Ours, if theirs leads nowhere. */
export function withLoginOf(ours: string, theirs: string): string {
  const current = theirs ? currentUser(theirs) : undefined;
  if (!current) return ours;
  const [start, end] = rangeOfUser(theirs, current.name) ?? [];
  if (start === undefined) {
    throw new Error("the imported kubeconfig's user is empty or a YAML alias. Write it out, as `user: {token: x}`.");
  }
  const user = {
    ...pickKeys(current.user, (key) => !LOGIN_KEY.test(key)),
    ...pickKeys(selectContext([readKubeconfig(ours)]).user, (key) => LOGIN_KEY.test(key)),
  };
  // JSON is YAML too, and fits at any indentation.
  const replaced = theirs.slice(start, end).trimEnd();
  return theirs.slice(0, start) + JSON.stringify(user) + theirs.slice(start + replaced.length);
}
