import { groupBy } from '../lib/group.ts';
import { formatDuration, SECOND } from './duration.ts';
import type { Right } from './rights.ts';

function limitsText({ only = {} }: Right): string {
  const { secretKind = [], role = [], account = [], whose, changes, seconds } = only;
  const parts = [
    ...secretKind.filter((kind) => kind !== 'plain').map((kind) => kind.replace(/^(bootstrap):.*/, '$1 token')),
    role.length > 0 && `${role.join(', ')} to ${account.join(', ')}`,
    seconds !== undefined && `for up to ${formatDuration(seconds * SECOND)}`,
    changes ? `just ${changes.map((path) => path.replace(/.*annotations\./, '')).join(', ')}` : whose && "anyone's",
  ].filter(Boolean);
  return parts.length > 0 ? ` (${parts.join('; ')})` : '';
}

/** One phrase for each resource, with all its verbs: `get, list secrets in web`. */
export function phrasesOf(rights: readonly Right[]): string[] {
  const groups = groupBy(rights, (right) => {
    const { namespace = right.only?.namespace?.join(', '), apiGroup, resource, name } = right;
    const where = namespace ? `in ${namespace}` : 'cluster-wide';
    return `${resource}${apiGroup && ` (${apiGroup})`}${name ? ` "${name}"` : ''} ${where}${limitsText(right)}`;
  });
  return [...groups].map(([what, some]) => `${some.map(({ verb }) => verb).join(', ')} ${what}`);
}

/** The first of them, and how many more there are. */
export function firstPhraseOf(rights: readonly Right[]): string {
  const [first = '', ...rest] = phrasesOf(rights);
  return rest.length > 0 ? `${first}, and ${rest.length} more` : first;
}
