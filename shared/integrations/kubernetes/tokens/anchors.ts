import type { AuthenticationV1TokenRequest, V1Secret } from '@kubernetes/client-node';
import * as z from 'zod';
import { SECOND, timestamp } from '../../../model/duration.ts';
import { LacksRight, messageOf } from '../../../model/errors.ts';
import { claimsOf } from '../../../model/formats/jwt.ts';
import { LONGEST_TOKEN_TEXT } from '../../../model/grant.ts';
import {
  type KubeObject,
  permission,
  type Permission,
  refText,
  SECRET,
  SERVICE_ACCOUNT,
  TOKEN_REVIEW,
  type Written,
} from '../../../model/kube.ts';
import { ANCHOR_TYPE, helperLabels, MARK, ownerSelector } from '../../../model/marks.ts';
import { parseAs } from '../../../model/schema.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Identity, Mark, Minted, MintOrder } from '../../../ports/source.ts';
import { tokenIn } from './bearer.ts';

// A service-account token cannot be listed or revoked, so each is bound to an empty Secret, its anchor, which can.

export interface Account {
  namespace: string;
  name: string;
}

export const ANCHOR_PREFIX = 'tokenwheel-';
/** The API server refuses to issue for less. */
export const SHORTEST_TOKEN = 600 * SECOND;

const PROBE_AUDIENCE = 'tokenwheel.dev/signing-key-probe';

const tokenReplySchema = z.object({
  status: z.object({ token: z.string().min(1), expirationTimestamp: z.iso.datetime({ offset: true }) }),
});

/** The account's namespace and name may be globs. */
export function mintingPermissions({ namespace, name }: Account, ttl: number | undefined): Permission[] {
  const only = { account: [`${namespace}/${name}`], seconds: ttl && Math.ceil(ttl / SECOND) };
  return [
    permission(SECRET, ['get', 'list', 'create', 'delete'], { namespace, only: { secretKind: ['anchor'] } }),
    permission(SERVICE_ACCOUNT, ['get', 'list'], { namespace }),
    permission(SERVICE_ACCOUNT, ['create'], { namespace, subresource: 'token', resourceNames: [name], only }),
  ];
}

function accountsIn(context: ClusterContext, namespace: string): Promise<Map<string, KubeObject>> {
  return context.once(`accounts ${namespace}`, async () => {
    const accounts = await context.kube.list(SERVICE_ACCOUNT, { namespace });
    return new Map(accounts.map((account) => [account.metadata.name, account]));
  });
}

/** The account as it was at the start of the pass. */
export async function listedAccount(
  context: ClusterContext,
  { namespace, name }: Account,
): Promise<KubeObject | undefined> {
  return (await accountsIn(context, namespace)).get(name);
}

/** Under which a pass keeps an account that its listing lacks. */
export function madeKey(account: Account): string {
  return `account ${refText(account)}`;
}

function anchorsIn(context: ClusterContext, namespace: string): Promise<Map<string, KubeObject[]>> {
  return context.once(`anchors ${namespace}`, async () => {
    const options = {
      namespace,
      // Safeguard: a slot sees only marks with our owner.
      labelSelector: ownerSelector(context.deployment),
      fieldSelector: `type=${ANCHOR_TYPE}`,
    };
    const byCredential = new Map<string, KubeObject[]>();
    for (const anchor of await context.kube.list(SECRET, options)) {
      const { [MARK.credential]: credential = '', [MARK.cluster]: cluster } = anchor.metadata.annotations ?? {};
      if (cluster === context.cluster.name)
        byCredential.set(credential, [...(byCredential.get(credential) ?? []), anchor]);
    }
    return byCredential;
  });
}

function markOf({ metadata }: KubeObject, account: Account, present: KubeObject | undefined): Mark | undefined {
  const annotations = metadata.annotations ?? {};
  const owner = metadata.ownerReferences?.find(({ kind }) => kind === SERVICE_ACCOUNT.kind);
  // The name, unlike an annotation, cannot be edited.
  const generation = metadata.name.slice(ANCHOR_PREFIX.length);
  if (!/^[\da-f]{16}$/.test(generation) || (owner && owner.name !== account.name)) return undefined;
  const faults = [
    (!present || (owner && owner.uid !== present.metadata.uid)) && 'its account was deleted',
    // A restore drops owner references, and gives the anchor a UID that no token names.
    !owner && 'its anchor was restored from a backup',
    metadata.deletionTimestamp && 'its anchor is being deleted',
  ];
  return {
    generation,
    issuedAt: Date.parse(annotations[MARK.issuedAt] ?? '') || 0,
    expiresBy: Date.parse(annotations[MARK.expiresBy] ?? '') || Number.MAX_SAFE_INTEGER,
    fingerprint: annotations[MARK.fingerprint]?.slice(0, 16),
    dead: faults.find((fault) => typeof fault === 'string'),
    handle: { id: metadata.name, uid: metadata.uid },
  };
}

export async function listAnchors(context: ClusterContext, credential: string, account: Account): Promise<Mark[]> {
  const [anchors, present] = await Promise.all([
    anchorsIn(context, account.namespace),
    listedAccount(context, account),
  ]);
  return (anchors.get(credential) ?? []).flatMap((anchor) => markOf(anchor, account, present) ?? []);
}

export async function findAnchor(
  context: ClusterContext,
  account: Account,
  generation: string,
): Promise<Mark | undefined> {
  const anchor = await context.kube.get(SECRET, {
    namespace: account.namespace,
    name: `${ANCHOR_PREFIX}${generation}`,
  });
  return anchor?.type === ANCHOR_TYPE ? markOf(anchor, account, await listedAccount(context, account)) : undefined;
}

async function createAnchor(
  context: ClusterContext,
  credential: string,
  account: Account,
  { generation, fingerprint, ttl = SHORTEST_TOKEN }: MintOrder,
): Promise<KubeObject> {
  const { namespace, name } = account;
  const owner =
    (await listedAccount(context, account)) ??
    (await context.once(madeKey(account), () => context.kube.get(SERVICE_ACCOUNT, account)));
  if (!owner)
    throw new Error(`the service account ${refText(account)} does not exist. Create it, or set create: true.`);
  const now = context.now();
  return context.kube.create(SECRET, {
    type: ANCHOR_TYPE,
    immutable: true,
    metadata: {
      namespace,
      name: `${ANCHOR_PREFIX}${generation}`,
      labels: helperLabels(context.deployment, 'token-anchor', context.labels),
      annotations: {
        [MARK.credential]: credential,
        [MARK.cluster]: context.cluster.name,
        [MARK.generation]: generation,
        [MARK.fingerprint]: fingerprint,
        [MARK.issuedAt]: timestamp(now),
        [MARK.expiresBy]: timestamp(now + ttl),
      },
      ownerReferences: [{ apiVersion: 'v1', kind: SERVICE_ACCOUNT.kind, name, uid: owner.metadata.uid }],
    },
  } satisfies Written<V1Secret>);
}

/** Only the anchor is tried. The TokenRequest is never sent. */
export async function rehearseToken(
  context: ClusterContext,
  credential: string,
  account: Account,
  order: MintOrder,
): Promise<void> {
  await createAnchor(context, credential, account, order);
}

async function requestToken(
  context: ClusterContext,
  { namespace, name }: Account,
  anchor: { name: string; uid?: string },
  spec: { audiences: string[]; expirationSeconds: number },
): Promise<z.infer<typeof tokenReplySchema>['status']> {
  const boundObjectRef = { apiVersion: 'v1', kind: SECRET.kind, name: anchor.name, uid: anchor.uid };
  const request = {
    apiVersion: TOKEN_REVIEW.apiVersion,
    kind: 'TokenRequest',
    spec: { ...spec, boundObjectRef },
  } satisfies Written<AuthenticationV1TokenRequest>;
  const reply = await context.kube.ask(SERVICE_ACCOUNT, request, { namespace, name, subresource: 'token' });
  return parseAs(tokenReplySchema, reply, 'the reply to a TokenRequest').status;
}

/** Only a new token shows which key signs. This one is for an audience that nobody is, and is thrown away. */
export async function signingKeyOf(
  context: ClusterContext,
  account: Account,
  generation: string,
): Promise<string | undefined> {
  const spec = { audiences: [PROBE_AUDIENCE], expirationSeconds: SHORTEST_TOKEN / SECOND };
  return claimsOf((await requestToken(context, account, { name: ANCHOR_PREFIX + generation }, spec)).token).signedBy;
}

export async function mintToken(
  context: ClusterContext,
  credential: string,
  account: Account & { audiences?: string[] },
  order: MintOrder,
): Promise<Omit<Minted, 'fields'> & { token: string }> {
  const { audiences = [] } = account;
  const { ttl = SHORTEST_TOKEN } = order;
  const { metadata: anchor } = await createAnchor(context, credential, account, order);
  const askFor = (expirationSeconds: number): ReturnType<typeof requestToken> =>
    requestToken(context, account, anchor, { audiences, expirationSeconds });
  const { token, expirationTimestamp } = await askFor(Math.ceil(ttl / SECOND)).catch((error: unknown) => {
    // A longer `ttl` waits for an administrator, and renewals must not.
    const granted = Number.parseInt(messageOf(error).split(LONGEST_TOKEN_TEXT)[1] ?? '');
    if (!(error instanceof LacksRight && granted > 0)) throw error;
    return askFor(granted);
  });
  const { jti, signedBy } = claimsOf(token);
  return { token, expiresAt: Date.parse(expirationTimestamp), jti, signedBy, markUid: anchor.uid };
}

export function revokeAnchor(context: ClusterContext, { namespace }: Account, { handle }: Mark): Promise<void> {
  return context.kube.delete(SECRET, { namespace, name: handle.id, uid: handle.uid ?? '' });
}

export function identifyToken(text: string): Identity | undefined {
  const token = tokenIn(text);
  const { boundSecret, jti, signedBy } = claimsOf(token ?? '');
  if (!token || !boundSecret?.startsWith(ANCHOR_PREFIX)) return undefined;
  return { fields: { token }, generation: boundSecret.slice(ANCHOR_PREFIX.length), jti, signedBy };
}
