import * as z from 'zod';
import { matchesAny } from '../../../lib/glob.ts';
import { digest } from '../../../lib/hash.ts';
import { printable } from '../../../model/errors.ts';
import { refText, SERVICE_ACCOUNT, type KubeObject } from '../../../model/kube.ts';
import { isGlob } from '../../../model/rights.ts';
import { parseAs } from '../../../model/schema.ts';
import { typoHint } from '../../../model/typo.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Memo, Parcel, Readiness } from '../../../ports/delivery.ts';
import { patchSeen } from '../objects/own-objects.ts';
import { DOCKER_CONFIG_KEY, type SecretSpec } from './schema.ts';
import { PULL_TYPES } from './type.ts';

// `serviceAccounts`: our entry in their `imagePullSecrets`. An annotation on the account says that we put it there,
// so that one which somebody else wrote is never taken out.

const accountSchema = z.object({ imagePullSecrets: z.array(z.looseObject({ name: z.string().optional() })).nullish() });

const managersSchema = z.array(
  z.object({ manager: z.string().default(''), operation: z.string(), fieldsV1: z.looseObject({}).default({}) }),
);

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

/** Whoever applies the list server-side owns all of it, and would conflict with any change. */
function declarerOf({ metadata }: KubeObject): string | undefined {
  const managers = managersSchema.safeParse(metadata.managedFields).data;
  return managers?.find(({ operation, fieldsV1 }) => operation === 'Apply' && 'f:imagePullSecrets' in fieldsV1)
    ?.manager;
}

function pullSecretsOf(account: KubeObject): { name?: string | undefined }[] {
  return parseAs(accountSchema, account, `ServiceAccount ${refText(account.metadata)}`).imagePullSecrets ?? [];
}

function undeclaredText(accounts: readonly KubeObject[], secret: string): string | undefined {
  const lacking = accounts.filter((account) => !pullSecretsOf(account).some(({ name }) => name === secret));
  const [first] = lacking;
  if (!first) return undefined;
  const manager = printable(declarerOf(first) ?? '');
  const more = lacking.length > 1 ? ` So it is with ${lacking.length - 1} more.` : '';
  return `the service account ${refText(first.metadata)} does not pull with it: ${manager} applies its imagePullSecrets, and would conflict with any change. Add ${secret} to that list in its manifest.${more}`;
}

async function setEntry(
  context: ClusterContext,
  account: KubeObject,
  secret: string,
  entry: 'add' | 'remove' | 'leave',
): Promise<KubeObject> {
  const present = pullSecretsOf(account);
  const isTheirs = declarerOf(account) !== undefined;
  const others = present.filter(({ name }) => name !== secret);
  if (entry === 'add' ? isTheirs || others.length < present.length : !isMarked(context, account, secret))
    return account;
  return patchSeen(context, SERVICE_ACCOUNT, account, {
    metadata: { annotations: { [markFor(context, secret)]: entry === 'add' ? secret : null } },
    imagePullSecrets: isTheirs
      ? undefined
      : { add: [...present, { name: secret }], remove: others, leave: undefined }[entry],
  });
}

/** Makes the named accounts pull with the Secret. One that is no longer named goes on doing so until the sweep has agreed. */
export async function linkAccounts(
  context: ClusterContext,
  { spec, place, unlink = [] }: Parcel<SecretSpec>,
  type: string,
  accounts: readonly KubeObject[],
): Promise<Readiness> {
  const named = spec.serviceAccounts ?? [];
  if (named.length > 0 && !PULL_TYPES.includes(type))
    throw new Error(
      `no kubelet can pull with it: it has no key ${DOCKER_CONFIG_KEY}. Add that, or remove serviceAccounts.`,
    );
  const links: string[] = [];
  for (const account of accounts) {
    const { name } = account.metadata;
    const entry = matchesAny(named, name) ? 'add' : unlink.includes(name) ? 'remove' : undefined;
    if (isMarked(context, entry ? await setEntry(context, account, place.name, entry) : account, place.name))
      links.push(name);
  }
  const present = accounts.map(({ metadata }) => metadata.name);
  const missing = named.find((name) => !isGlob(name) && !present.includes(name));
  const declared = accounts.filter((each) => matchesAny(named, each.metadata.name) && declarerOf(each) !== undefined);
  if (missing === undefined) return { links, warning: undeclaredText(declared, place.name) };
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
  accounts: readonly KubeObject[],
  secret: string,
  keep: boolean,
): Promise<void> {
  for (const account of accounts) await setEntry(context, account, secret, keep ? 'leave' : 'remove');
}
