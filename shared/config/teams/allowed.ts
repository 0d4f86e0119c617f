import type { Problem } from '../../model/schema.ts';
import {
  beyond,
  closedText,
  inFrom,
  inNamespaces,
  inNamespacesIfPlain,
  inReaders,
  inRoles,
  leftOff,
  oneOf,
  underSecretPrefix,
  withinMaxTtl,
  type Check,
  type Limits,
} from './limits.ts';

// All that a team may write. A section, source or key that is not here is closed, so a new one is closed until
// someone has thought about how far it reaches.

/** A check of the value; or the keys of a map that are open; or, in a list, the rule for each item. */
type Rule = Check | Keys | readonly [Rule];
interface Keys {
  readonly [key: string]: Rule;
}

/** No value of it reaches past the entry's own objects, or each pass cuts it down to the team's limits. */
const open: Check = () => undefined;

const SOURCES = {
  serviceAccountToken: {
    namespace: inNamespaces,
    name: open,
    create: open,
    bindings: [{ clusterRole: inRoles, role: inRoles, namespaces: [inNamespaces], clusterWide: leftOff }],
    audiences: leftOff,
  },
  kubernetesSecret: { namespace: inNamespaces, name: open },
  secretsManager: { name: underSecretPrefix, whole: open },
} satisfies Keys;

export const OPEN_SOURCES = Object.keys(SOURCES) as (keyof typeof SOURCES)[];
export const DEFAULT_SOURCES: readonly string[] = ['serviceAccountToken'];

const CREDENTIAL: Keys = {
  ...SOURCES,
  clusters: open,
  ttl: withinMaxTtl,
  renewAt: open,
  window: { cron: open, duration: open, timeZone: open },
  overlap: open,
  // No `tags`: where IAM grants by tag, they would add readers.
  mirror: { name: underSecretPrefix, readers: [inReaders], field: open, import: leftOff },
};

const ownName: Check = (value) =>
  String(value).startsWith('tokenwheel-')
    ? 'Names that start with "tokenwheel-" are closed to teams. Choose another.'
    : undefined;

const SECRET: Keys = {
  from: inFrom,
  clusters: open,
  namespaces: (value, team) =>
    Array.isArray(value) ? value.map((item) => inNamespacesIfPlain(item, team)).find(Boolean) : undefined,
  exceptNamespaces: open,
  serviceAccounts: open,
  metadata: {
    namespace: inNamespacesIfPlain,
    name: ownName,
    generateName: ownName,
    labels: open,
    annotations: open,
    literalAnnotations: open,
  },
  // A controller acts on other types: it fills in an account's token, or lets a node join.
  type: oneOf(
    'Opaque',
    ...['tls', 'dockerconfigjson', 'dockercfg', 'basic-auth', 'ssh-auth'].map((type) => `kubernetes.io/${type}`),
  ),
  immutable: open,
  format: oneOf('kubeconfig', 'argoCd', 'dockerConfig'),
  argoCd: { name: open, server: open, project: open, namespaces: open, clusterResources: open },
  data: open,
  binaryData: open,
  dataWo: open,
  dataWoRevision: open,
  binaryDataWo: open,
  binaryDataWoRevision: open,
  waitForServiceAccountToken: open,
  timeouts: { create: open, rollout: open },
  restart: open,
  import: leftOff,
  onRemove: open,
};

const SECTIONS: Keys = { credentials: CREDENTIAL, secrets: SECRET };
export const OPEN_SECTIONS: readonly string[] = Object.keys(SECTIONS);

function ruleFor(keys: Keys, key: string): Rule | undefined {
  return Object.hasOwn(keys, key) ? keys[key] : undefined;
}

function isList(rule: Keys | readonly [Rule]): rule is readonly [Rule] {
  return Array.isArray(rule);
}

function judge(rule: Rule | undefined, value: unknown, path: PropertyKey[], team: Limits): Problem[] {
  if (value === undefined) return [];
  if (typeof rule === 'function') {
    const message = rule(value, team);
    return message === undefined ? [] : [{ path, message }];
  }
  if (!rule || typeof value !== 'object' || value === null || isList(rule) !== Array.isArray(value))
    return [{ path, message: closedText(team) }];
  return Object.entries(value).flatMap(([key, inner], index) =>
    isList(rule)
      ? judge(rule[0], inner, [...path, index], team)
      : judge(ruleFor(rule, key), inner, [...path, key], team),
  );
}

function checkSources(credential: Record<string, unknown>, team: Limits): Problem[] {
  const sources = team.sources ?? DEFAULT_SOURCES;
  return OPEN_SOURCES.filter((kind) => credential[kind] !== undefined && !sources.includes(kind)).map((kind) => ({
    path: [kind],
    message: beyond({ ...team, sources }, 'sources', `The source ${kind}`, 'Use another'),
  }));
}

/** Holds one parsed entry to what its team may write. Paths start at the entry. */
export function checkAllowed(section: string, entry: Record<string, unknown>, team: Limits): Problem[] {
  const problems = judge(ruleFor(SECTIONS, section), entry, [], team);
  if (section === 'credentials') return [...checkSources(entry, team), ...problems];
  // With `namespaces`, the default of `metadata.namespace` is not used.
  return problems.filter(({ path }) => entry.namespaces === undefined || path.join('.') !== 'metadata.namespace');
}
