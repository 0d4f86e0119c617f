import { parseDuration, SECOND } from '../../model/duration.ts';
import { permission, SECRET, type Permission, WRITE_VERBS } from '../../model/kube.ts';
import type { Problem } from '../../model/schema.ts';
import type { Finder } from '../../ports/finder.ts';
import { beingDeleted, findEach, permissionsIn, removeAsFound } from '../kubernetes/objects/adopt.ts';
import { claimManaged, readManaged, releaseManaged } from './managed.ts';
import { readOperated } from './operated.ts';
import { forwardPermissions } from './port-forward.ts';
import { checkGarageKeys, controllingPermissions, GARAGE_ADMIN_TOKEN, GARAGE_CLUSTER } from './resources.ts';
import { reportManaged } from './status.ts';
import { DEFAULT_TTL, entrySchema, TOKEN_VERSIONS, type Entry } from './token-object.ts';

const KEYS_OF_MODE = { manage: ['scope', 'ttl', 'overlap', 'adminUrl'], read: ['sweep', 'warnBefore'] } as const;

function check(entry: Entry): Problem[] {
  const other = entry.mode === 'read' ? 'manage' : 'read';
  const problems: Problem[] = KEYS_OF_MODE[other]
    .filter((key) => entry[key] !== undefined)
    .map((key) => ({ path: [key], message: `It is for mode: ${other}. Remove it, or change the mode.` }));
  if (entry.mode === 'read') return problems;
  if (!entry.scope) {
    const message = 'It is missing. List the endpoints that a token may call, such as [ListBuckets], or ["*"] for all.';
    problems.push({ path: ['scope'], message });
  }
  if (parseDuration(entry.ttl ?? DEFAULT_TTL) < SECOND)
    problems.push({ path: ['ttl'], message: 'It is too short. Use twice minInterval or more.' });
  return [...problems, ...checkGarageKeys(entry)];
}

function permissions(entry: Entry): Permission[] {
  const reach = { namespaces: entry.namespaces && [...new Set([...entry.namespaces, ...entry.allowNamespaces])] };
  if (entry.mode === 'read') {
    return [
      ...permissionsIn(entry, GARAGE_ADMIN_TOKEN, entry.sweep ? ['list', 'delete'] : ['list']),
      ...permissionsIn(reach, GARAGE_CLUSTER, ['list']),
      ...permissionsIn(reach, SECRET, ['get']),
    ];
  }
  const forwarding = entry.adminUrl === undefined ? (reach.namespaces ?? [undefined]) : [];
  return [
    ...controllingPermissions(entry),
    ...permissionsIn(reach, GARAGE_CLUSTER, ['get']),
    ...(reach.namespaces ?? [undefined]).map((namespace) => permission(SECRET, [...WRITE_VERBS], { namespace })),
    ...forwarding.flatMap((namespace) => forwardPermissions(namespace)),
  ];
}

export const garageAdminTokens: Finder<Entry> = {
  section: 'adopt',
  kind: GARAGE_ADMIN_TOKEN.kind,
  schema: entrySchema,
  hosts: ({ clusters }) => clusters,
  check,
  permissions,

  find: (context, entry, before) =>
    findEach(context, TOKEN_VERSIONS, entry, async (object, listing) => {
      if (entry.mode === 'manage') return readManaged(context, entry, object, listing);
      return object.metadata.deletionTimestamp ? beingDeleted(object, before) : readOperated(context, entry, object);
    }),
  async claim(context, entry, found) {
    if (entry.mode === 'manage') await claimManaged(context, entry, found);
  },
  async release(context, entry) {
    if (entry.mode === 'manage') await releaseManaged(context, entry);
  },
  async report(context, entry, found, outcome) {
    if (entry.mode === 'manage') await reportManaged(context, entry, found, outcome);
  },
  remove: (context, entry, found) => removeAsFound(context, TOKEN_VERSIONS, entry, found),
};
