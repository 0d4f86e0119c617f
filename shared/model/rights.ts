// What a login may do, one verb at a time, and how two such lists compare.
import { matchesGlob } from '../lib/glob.ts';
import { groupBy } from '../lib/group.ts';
import { FACETS, type Facet, type Limits, NAMESPACE, permission, type Permission } from './kube.ts';

/** Every pass reads this namespace's UID, which tells a rebuilt cluster from the one before. */
export const IDENTIFY_CLUSTER: Permission = permission(NAMESPACE, ['get'], { resourceNames: ['kube-system'] });

/** The verbs that admission sees. */
export const ADMITTED_VERBS: readonly string[] = ['create', 'patch', 'delete'];

/** What a write may be, where its permission does not say. */
export const USUAL_LIMITS: Readonly<Record<Facet, string[]>> = {
  namespace: ['*'],
  whose: ['ours'],
  secretKind: ['plain'],
  role: [],
  account: [],
  changes: ['*'],
};

/** One verb on one resource. Its namespace and name may be globs. */
export interface Right {
  namespace?: string | undefined;
  apiGroup: string;
  resource: string;
  verb: string;
  name?: string | undefined;
  only?: Limits | undefined;
}

export function isGlob(text: string | undefined): boolean {
  return text?.includes('*') === true;
}

function isWithin(globs: readonly string[], others: readonly string[]): boolean {
  return others.every((other) => globs.some((glob) => matchesGlob(glob, other)));
}

/** A `*` in the narrower right is matched only by a `*` in the wider one, so globs can be compared as text. */
export function includes(wide: Right, narrow: Right): boolean {
  const holds = (glob: string | undefined, text: string | undefined): boolean =>
    glob === undefined || (text !== undefined && matchesGlob(glob, text));
  const limit = ({ only, namespace }: Right, facet: Facet): string[] =>
    only?.[facet] ?? (facet === 'namespace' && namespace !== undefined ? [namespace] : USUAL_LIMITS[facet]);
  return (
    wide.verb === narrow.verb &&
    wide.resource === narrow.resource &&
    wide.apiGroup === narrow.apiGroup &&
    holds(wide.namespace, narrow.namespace) &&
    holds(wide.name, narrow.name) &&
    (wide.only?.seconds ?? Infinity) >= (narrow.only?.seconds ?? Infinity) &&
    FACETS.every((facet) => isWithin(limit(wide, facet), limit(narrow, facet)))
  );
}

/** Finds the rights that may include another without going through them all. */
function rivalsAmong(rights: readonly Right[]): (right: Right) => Right[] {
  const exact = (text: string | undefined): string => (text === undefined || isGlob(text) ? '' : text);
  const keyOf = ({ verb, resource }: Right, namespace: string, name: string): string =>
    `${verb} ${resource} ${namespace} ${name}`;
  const groups = groupBy(rights, (right) => keyOf(right, exact(right.namespace), exact(right.name)));
  return (right) =>
    [...new Set(['', exact(right.namespace)])].flatMap((namespace) =>
      [...new Set(['', exact(right.name)])].flatMap((name) => groups.get(keyOf(right, namespace, name)) ?? []),
    );
}

/** Those of `asked` that `held` does not include. */
export function beyond(held: readonly Right[], asked: readonly Right[]): Right[] {
  const rivalsOf = rivalsAmong(held);
  return asked.filter((right) => !rivalsOf(right).some((other) => includes(other, right)));
}

function tidied(only: Limits = {}): Limits | undefined {
  const lists = FACETS.flatMap((facet) => (only[facet] ? [[facet, [...new Set(only[facet])].sort()] as const] : []));
  const { seconds } = only;
  if (lists.length === 0 && seconds === undefined) return undefined;
  return { ...Object.fromEntries(lists), ...(seconds !== undefined && { seconds }) };
}

/** Sorted, and less those that a wider one among them includes. Admission sees no read, and RBAC knows no glob. */
export function distinct(all: readonly Right[]): Right[] {
  const byKey = new Map(
    all.map(({ namespace, apiGroup, resource, name, verb, only }): [string, Right] => {
      const admitted = ADMITTED_VERBS.includes(verb);
      const right = {
        namespace,
        apiGroup,
        resource,
        name: name === '*' || (!admitted && isGlob(name)) ? undefined : name,
        verb,
        only: admitted ? tidied(only) : undefined,
      };
      return [[namespace, apiGroup, resource, right.name, verb, JSON.stringify(right.only)].join('\0'), right];
    }),
  );
  const rights = [...byKey].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, right]) => right);
  const [rivalsOf, dropped] = [rivalsAmong(rights), new Set<Right>()];
  for (const right of rights)
    if (rivalsOf(right).some((other) => other !== right && !dropped.has(other) && includes(other, right)))
      dropped.add(right);
  return rights.filter((right) => !dropped.has(right));
}

export function rightsOf(permissions: readonly Permission[]): Right[] {
  return distinct(
    permissions.flatMap(({ verbs, resourceNames = [undefined], ...on }) =>
      resourceNames.flatMap((name) => verbs.map((verb): Right => ({ ...on, name, verb }))),
    ),
  );
}

/** As much as RBAC can tell apart. It knows no name for an object that is yet to be made. */
export function inRbacTerms(rights: readonly Right[]): Right[] {
  return distinct(
    rights.map(({ only, name, ...right }) => ({
      ...right,
      name: isGlob(name) || (right.verb === 'create' && !right.resource.includes('/')) ? undefined : name,
    })),
  );
}
