import * as z from 'zod';
import { matchesGlob } from '../../lib/glob.ts';
import { nameInArn } from '../../model/aws/secrets.ts';
import { refText } from '../../model/kube.ts';
import { problemIf, type Problem } from '../../model/schema.ts';
import { teamOf } from '../../model/teams.ts';
import type { CheckContext } from '../check-context.ts';
import type { CredentialDocument } from '../schema.ts';
import { secretsRead } from '../secrets-read.ts';
import { beyond, type Limits } from './limits.ts';

// What lies within a team's limits and is still someone else's, as far as the configuration shows it.

const refSchema = z.object({ namespace: z.string(), name: z.string(), create: z.boolean().optional() });
const namedSchema = z.object({ name: z.string() });
const deliveredSchema = z.object({
  namespaces: z.unknown().optional(),
  metadata: z.object({ namespace: z.string().optional(), name: z.string() }),
});

interface Use {
  /** Undefined: an administrator's. */
  team: string | undefined;
  title: string;
}

/** What the configuration as a whole makes use of. */
export interface Uses {
  /** By `namespace/name`. */
  accounts: Map<string, (Use & { create: boolean })[]>;
  /** In Secrets Manager, as globs. `shared` ones are only read, so a team may read them too. */
  secrets: (Use & { pattern: string; shared: boolean })[];
  /** Kubernetes Secrets that hold a login or a delivery, with their namespace as a glob. */
  kept: (Use & { namespace: string; name: string })[];
}

function globOf(template: string, credential?: string): string {
  return template.replace(/\{\{([^{}]*)\}\}/g, (_match, name: string) =>
    name.trim() === 'credential' ? (credential ?? '*') : '*',
  );
}

/** Two globs that both have a `*` share a name just when their starts agree and their ends agree. */
function partsMeet(a: string, b: string): boolean {
  if (!a.includes('*') || !b.includes('*')) return matchesGlob(a, b) || matchesGlob(b, a);
  const start = (glob: string): string => glob.slice(0, glob.indexOf('*'));
  const end = (glob: string): string => glob.slice(glob.lastIndexOf('*') + 1);
  return (
    (start(a).startsWith(start(b)) || start(b).startsWith(start(a))) &&
    (end(a).endsWith(end(b)) || end(b).endsWith(end(a)))
  );
}

/** Whether two names could come to the same. No variable holds a `/`. */
function mayMeet(a: string, b: string): boolean {
  const [ours, theirs] = [a.split('/'), b.split('/')];
  return ours.length === theirs.length && ours.every((part, index) => partsMeet(part, theirs[index] ?? ''));
}

export function usesIn({ document, config, kinds }: CheckContext): Uses {
  const uses: Uses = { accounts: new Map(), secrets: [], kept: [] };
  for (const [name, { serviceAccountToken, mirror }] of Object.entries(document.credentials)) {
    const [team, account] = [teamOf(config, name), refSchema.safeParse(serviceAccountToken).data];
    if (account) {
      const users = uses.accounts.get(refText(account)) ?? [];
      users.push({ team, title: name, create: account.create === true });
      uses.accounts.set(refText(account), users);
    }
    if (mirror.name !== undefined)
      uses.secrets.push({ team, title: `the mirror of ${name}`, pattern: globOf(mirror.name, name), shared: false });
  }
  for (const { id, path, title } of secretsRead(config, kinds)) {
    const shared = path[0] === 'credentials';
    const team = shared ? teamOf(config, path[1] ?? '') : undefined;
    // An ARN may or may not end in its six random characters.
    const names = id.startsWith('arn:') ? [id.slice(id.lastIndexOf(':') + 1), nameInArn(id)] : [id];
    uses.secrets.push(...names.map((pattern) => ({ team, title, pattern, shared })));
  }
  for (const { name, access } of config.clusters)
    if (access.hub) uses.kept.push({ ...access.hub, team: undefined, title: `the kubeconfig of ${name}` });
  for (const { section, name, spec } of config.deliveries) {
    const { namespaces, metadata } = deliveredSchema.safeParse(spec).data ?? {};
    if (section !== 'secrets' || !metadata) continue;
    const namespace = namespaces === undefined ? globOf(metadata.namespace ?? '*', spec.from) : '*';
    uses.kept.push({ team: teamOf(config, name), title: `the delivery ${name}`, namespace, name: metadata.name });
  }
  return uses;
}

function checkAccount({ serviceAccountToken }: CredentialDocument, team: Limits, uses: Uses): Problem[] {
  const account = refSchema.safeParse(serviceAccountToken).data;
  if (!account || team.accounts?.includes(refText(account))) return [];
  const [title, users] = [`The account ${refText(account)}`, uses.accounts.get(refText(account)) ?? []];
  // Whichever of the two created it, the team's tokens would get the other's bindings.
  const other = users.find((user) => user.team !== team.name);
  const path = ['serviceAccountToken', 'name'];
  if (other) {
    const message = beyond(team, 'accounts', `${title}, which the credential ${other.title} uses,`, 'Name another');
    return [{ path, message }];
  }
  const created = users.some(({ create }) => create);
  return problemIf(!created, path, beyond(team, 'accounts', title, 'Name a new one, with create: true'));
}

function taken(use: Use | undefined, path: string[], team: Limits): Problem[] {
  return problemIf(
    use,
    path,
    `This may be ${use?.title ?? ''}, which is closed to the team ${team.name}. Name another.`,
  );
}

/** Paths start at the credential. */
export function checkOthers(name: string, credential: CredentialDocument, team: Limits, uses: Uses): Problem[] {
  const isOthers = (use: Use): boolean => use.team !== team.name;
  const mirror = credential.mirror.name === undefined ? undefined : globOf(credential.mirror.name, name);
  const secret = namedSchema.safeParse(credential.secretsManager).data?.name;
  const source = refSchema.safeParse(credential.kubernetesSecret).data;
  const overwritten = uses.secrets.find((use) => mirror !== undefined && isOthers(use) && mayMeet(use.pattern, mirror));
  const read = uses.secrets.find(
    (use) => secret !== undefined && isOthers(use) && !use.shared && mayMeet(use.pattern, secret),
  );
  const copied = uses.kept.find(
    (use) => use.name === source?.name && isOthers(use) && matchesGlob(use.namespace, source.namespace),
  );
  return [
    ...checkAccount(credential, team, uses),
    ...taken(overwritten, ['mirror', 'name'], team),
    ...taken(read, ['secretsManager', 'name'], team),
    ...taken(copied, ['kubernetesSecret', 'name'], team),
  ];
}
