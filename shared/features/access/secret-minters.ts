import { groupBy } from '../../lib/group.ts';
import { includes, isAbout, rulesAmong, subjectsOf, throughOf, type Binding, type Rbac } from './rbac.ts';
import type { Reader } from './result.ts';

// A cluster puts a token of any account in a Secret of the right type that names it. So whoever can both create and read
// a Secret in the account's namespace can mint, even if those two rights come from two bindings. Pure.

const SECRETS = { apiGroup: '', resource: 'secrets' };
/** A patch is answered with the object. */
const VERBS = ['create', 'get', 'list', 'watch', 'patch'];

type Subject = Pick<Reader, 'kind' | 'subject'>;

interface Right extends Subject {
  verb: string;
  /** Empty: on every Secret. */
  names: readonly string[];
  binding: Binding;
}

function keyOf({ kind, subject }: Subject): string {
  return `${kind} ${subject}`;
}

function rightsIn(namespace: string, { roles, bindings }: Rbac): Right[] {
  const rulesOf = rulesAmong(roles);
  return bindings
    .filter(({ metadata }) => !metadata.namespace || metadata.namespace === namespace)
    .flatMap((binding) =>
      rulesOf(binding)
        .filter((rule) => isAbout(rule, SECRETS))
        .flatMap((rule) =>
          VERBS.filter((verb) => includes(rule.verbs, verb)).map((verb) => ({ verb, names: rule.resourceNames })),
        )
        .flatMap((right) => subjectsOf(binding).map((who) => ({ ...who, ...right, binding }))),
    );
}

/** The groups that Kubernetes itself puts a subject in, or every member of one. */
function groupsOf({ subject }: Subject): string[] {
  const [, namespace] = /^system:serviceaccounts?:([^:]+)/.exec(subject) ?? [];
  const anonymous = subject === 'system:anonymous' || subject === 'system:unauthenticated';
  return [
    anonymous ? 'system:unauthenticated' : 'system:authenticated',
    ...(namespace ? ['system:serviceaccounts', `system:serviceaccounts:${namespace}`] : []),
  ];
}

/** A right to create that is confined to names is good only for a server-side apply, which is a patch. */
function workTogether(create: Right, read: Right): boolean {
  if (create.verb !== 'create' || read.verb === 'create') return false;
  if (create.names.length === 0) return true;
  return read.verb === 'patch' && (read.names.length === 0 || read.names.some((name) => create.names.includes(name)));
}

export function mintersBySecret(cluster: string, rbac: Rbac, namespace: string): Reader[] {
  const bySubject = groupBy(rightsIn(namespace, rbac), keyOf);
  return [...bySubject.values()].flatMap((own): Reader[] => {
    const [{ kind, subject }] = own;
    const inherited = groupsOf(own[0]).flatMap(
      (group) => bySubject.get(keyOf({ kind: 'Group', subject: group })) ?? [],
    );
    const all = [...own, ...inherited];
    const used = all.filter((right) => all.some((other) => workTogether(right, other) || workTogether(other, right)));
    // With nothing of its own in it, the group's row says it all.
    if (!used.some((right) => own.includes(right))) return [];
    const verbs = VERBS.filter((verb) => used.some((right) => right.verb === verb));
    const through = [...new Set(used.map(({ binding }) => throughOf(binding)))].join(' and ');
    const on = `secrets ${namespace}/*`;
    return [{ via: 'kubernetes', kind, subject, cluster, can: 'mint', namespace, verbs, on, through }];
  });
}
