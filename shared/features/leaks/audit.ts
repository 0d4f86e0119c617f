import pMap from 'p-map';
import * as z from 'zod';
import { OUTAGE_PROOF } from '../../model/slot.ts';
import type { Inventory } from '../../core/members/inventory.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import { digest } from '../../lib/hash.ts';
import { loggedReason } from '../../model/bugs.ts';
import { DAY } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { SECRET, secretFields, type KubeObject } from '../../model/kube.ts';
import { namespaceSchema, objectNameSchema } from '../../model/names.ts';
import { matcherOf } from '../../model/selector.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { CLUSTERS_AT_ONCE, visitFreely, withoutAdministrator } from '../commands/visit.ts';
import { clusterSecretsIn, type ClusterSecret } from './audit-logins.ts';
import { identitiesIn } from './trace-search.ts';

const TOKEN_TYPE = 'kubernetes.io/service-account-token';
const ACCOUNT = 'kubernetes.io/service-account.name';
const LAST_USED = 'kubernetes.io/legacy-token-last-used';
const INVALID_SINCE = 'kubernetes.io/legacy-token-invalid-since';
/** Leaves room in a name of 63 characters for a suffix. */
const LONGEST_STEM = 54;

const accountSchema = z.object({ namespace: namespaceSchema, name: objectNameSchema });
const daySchema = z.iso.date().optional().catch(undefined);

export interface LongLivedToken {
  cluster: string;
  namespace: string;
  name: string;
  account: string | undefined;
  createdAt: string | undefined;
  ageDays: number | undefined;
  /** A day, where the cluster records it. */
  lastUsed: string | undefined;
  /** The day from which the cluster refuses it for lack of use. */
  invalidSince: string | undefined;
  /** The credential in `configuration` that would replace it. */
  replacement?: string | undefined;
}

type Credential = typeof OUTAGE_PROOF & {
  clusters: string[];
  serviceAccountToken: z.infer<typeof accountSchema>;
};

export interface Audit {
  tokens: LongLivedToken[];
  /** Secrets by which a tool reaches a cluster, with a token that names no expiry. */
  clusterSecrets: ClusterSecret[];
  /** Clusters that could not be listed. */
  unread: { cluster: string; reason: string }[];
  /** Valid by itself. Its names are free in the configuration in force, so that it can be merged into that. */
  configuration: { version: 1; credentials: Record<string, Credential>; secrets: Record<string, object> };
}

function tokenOf(cluster: string, { metadata }: KubeObject, now: number): LongLivedToken {
  const created = Date.parse(metadata.creationTimestamp ?? '');
  return {
    cluster,
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    account: metadata.annotations?.[ACCOUNT],
    createdAt: metadata.creationTimestamp ?? undefined,
    ageDays: Number.isNaN(created) ? undefined : Math.max(0, Math.floor((now - created) / DAY)),
    lastUsed: daySchema.parse(metadata.labels?.[LAST_USED]),
    invalidSince: daySchema.parse(metadata.labels?.[INVALID_SINCE]),
  };
}

async function tokensIn(deps: EngineDeps, context: ClusterContext): Promise<LongLivedToken[]> {
  const secrets = await context.kube.list(SECRET, { fieldSelector: `type=${TOKEN_TYPE}` });
  // Fleet keeps the registration tokens that we mint in such Secrets, and those are rotated already.
  return secrets
    .filter((secret) => identitiesIn(deps.kinds, textField(secretFields(secret), 'token') ?? '').length === 0)
    .map((secret) => tokenOf(context.cluster.name, secret, context.now()));
}

/** Gives each thing one name, the same every time it is asked for, that nothing else has. */
function namer(taken: Iterable<string>): (namespace: string, name: string) => string {
  const owners = new Map([...taken].map((name) => [name, '']));
  return (namespace, name) => {
    const owner = `${namespace}/${name}`;
    const stem = `${namespace}-${name}`.slice(0, LONGEST_STEM).replace(/[.-]+$/, '');
    const chosen = (owners.get(stem) ?? owner) === owner ? stem : `${stem}-${digest(owner).slice(0, 8)}`;
    owners.set(chosen, owner);
    return chosen;
  };
}

/** A credential for each account, and beside it a Secret with the keys that a legacy one has. */
function proposeFor(inventory: Inventory, tokens: LongLivedToken[]): Audit['configuration'] {
  const configuration: Audit['configuration'] = { version: 1, credentials: {}, secrets: {} };
  const { credentials, deliveries } = inventory.config;
  const nameOf = namer([...credentials.keys(), ...deliveries.map(({ name }) => name)]);
  for (const token of tokens) {
    // These names come from a cluster, and are about to become configuration.
    const account = accountSchema.safeParse({ namespace: token.namespace, name: token.account }).data;
    if (!account) continue;
    const { namespace } = account;
    const name = nameOf(namespace, account.name);
    token.replacement = name;
    const { clusters } = (configuration.credentials[name] ??= {
      clusters: [],
      serviceAccountToken: account,
      ...OUTAGE_PROOF,
    });
    if (!clusters.includes(token.cluster)) clusters.push(token.cluster);
    configuration.secrets[name] ??= {
      from: name,
      metadata: { namespace, name: `${name}-rotated` },
      data: { token: '{{fields.token}}', 'ca.crt': '{{fields.caCert}}', namespace },
    };
  }
  return configuration;
}

/** The service-account token Secrets across the fleet, which never expire, and the logins that hold such a token. Reads only. */
export async function audit(
  deps: EngineDeps,
  { clusters = '*' }: { clusters?: string | undefined } = {},
): Promise<Audit> {
  const picks = matcherOf(clusters);
  const inventory = await inventoryUnder(deps);
  const names = [...inventory.clusters.values()].filter(picks).map(({ name }) => name);
  if (names.length === 0)
    throw new InputError(`"${clusters}" selects no cluster. Check it against \`tokenwheel clusters list\`.`);
  const unread: Audit['unread'] = [];
  const listOne = async (cluster: string): Promise<Pick<Audit, 'tokens' | 'clusterSecrets'>> => {
    let tokens: LongLivedToken[] = [];
    try {
      const { context } = await visitFreely(deps, cluster, inventory);
      tokens = await tokensIn(deps, context);
      return { tokens, clusterSecrets: await clusterSecretsIn(deps.kinds, context) };
    } catch (error) {
      unread.push({ cluster, reason: loggedReason(deps.log, withoutAdministrator(cluster, error)) });
      return { tokens, clusterSecrets: [] };
    }
  };
  const found = await pMap(names.sort(), listOne, { concurrency: CLUSTERS_AT_ONCE });
  const tokens = found.flatMap((each) => each.tokens);
  const clusterSecrets = found.flatMap((each) => each.clusterSecrets);
  return { tokens, clusterSecrets, unread, configuration: proposeFor(inventory, tokens) };
}
