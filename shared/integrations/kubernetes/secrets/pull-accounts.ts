import { z } from 'zod';
import { digest } from '../../../lib/hash.ts';
import { refText, SERVICE_ACCOUNT, type KubeObject } from '../../../model/kube.ts';
import { parseAs } from '../../../model/schema.ts';
import { typoHint } from '../../../model/typo.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Memo, Parcel, Readiness } from '../../../ports/delivery.ts';
import { patchSeen } from '../objects/own-objects.ts';
import type { SecretSpec } from './schema.ts';

// `serviceAccounts`: our entry in their `imagePullSecrets`. An annotation on the account says that we put it there,
// so that one which somebody else wrote is never taken out.

const accountSchema = z.object({ imagePullSecrets: z.array(z.looseObject({ name: z.string().optional() })).nullish() });

export const PULL_MARK = 'tokenwheel.dev/pull-';

function markFor({ deployment }: ClusterContext, secret: string): string {
  return `${PULL_MARK}${digest([deployment.owner, secret])}`;
}

function isMarked(context: ClusterContext, { metadata }: KubeObject, secret: string): boolean {
  return metadata.annotations?.[markFor(context, secret)] !== undefined;
}

/** Whether the accounts must be looked at: some are named, or some were when it was last looked at. */
export function concernsAccounts({ spec, memo }: Parcel<SecretSpec>): boolean {
  return Boolean(spec.serviceAccounts?.length) || memo?.accounts !== undefined;
}

export function accountsMemo(
  context: ClusterContext,
  { spec, place }: Parcel<SecretSpec>,
  accounts: readonly KubeObject[],
): Memo {
  return spec.serviceAccounts?.length || accounts.some((account) => isMarked(context, account, place.name))
    ? { accounts: 'some' }
    : {};
}

async function setEntry(
  context: ClusterContext,
  account: KubeObject,
  secret: string,
  entry: 'add' | 'remove' | 'leave',
): Promise<KubeObject> {
  const present = parseAs(accountSchema, account, `ServiceAccount ${refText(account.metadata)}`).imagePullSecrets ?? [];
  const others = present.filter(({ name }) => name !== secret);
  if (entry === 'add' ? others.length < present.length : !isMarked(context, account, secret)) return account;
  return patchSeen(context, SERVICE_ACCOUNT, account, {
    metadata: { annotations: { [markFor(context, secret)]: entry === 'add' ? secret : null } },
    imagePullSecrets: { add: [...present, { name: secret }], remove: others, leave: present }[entry],
  });
}

/** Makes the named accounts pull with the Secret. One that is no longer named goes on doing so until the sweep has agreed. */
export async function linkAccounts(
  context: ClusterContext,
  { spec, place, unlink = [] }: Parcel<SecretSpec>,
  accounts: readonly KubeObject[],
): Promise<Readiness> {
  const named = spec.serviceAccounts ?? [];
  const links: string[] = [];
  for (const account of accounts) {
    const { name } = account.metadata;
    const entry = named.includes(name) ? 'add' : unlink.includes(name) ? 'remove' : undefined;
    if (isMarked(context, entry ? await setEntry(context, account, place.name, entry) : account, place.name))
      links.push(name);
  }
  const present = accounts.map(({ metadata }) => metadata.name);
  const missing = named.find((name) => !present.includes(name));
  if (missing === undefined) return { links };
  const fix = typoHint(missing, present) ?? 'Create it, or take it out of serviceAccounts.';
  // A new namespace gets its default account a moment later.
  return {
    links,
    waiting: `waiting for the service account ${place.namespace}/${missing}. ${fix}`,
    mistaken: missing !== 'default',
  };
}

/** Accounts go on pulling with a Secret that is kept. */
export async function unlinkAccounts(
  context: ClusterContext,
  namespace: string,
  secret: string,
  keep: boolean,
): Promise<void> {
  for (const account of await context.kube.list(SERVICE_ACCOUNT, { namespace }))
    await setEntry(context, account, secret, keep ? 'leave' : 'remove');
}
