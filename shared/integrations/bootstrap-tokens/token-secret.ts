import type { V1Secret } from '@kubernetes/client-node';
import { timestamp } from '../../model/duration.ts';
import { textField } from '../../model/fields.ts';
import { type KubeObject, type ObjectRef, SECRET, secretFields, type Written } from '../../model/kube.ts';
import { helperLabels, isOurs, MARK, ownerSelector } from '../../model/marks.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Mark, MintOrder } from '../../ports/source.ts';
import { BOOTSTRAP_TOKEN_TYPE } from '../kubernetes/secrets/schema.ts';
import { idOf, newToken } from './token.ts';

// The Secret that makes a bootstrap token work. It is also the token's mark.

export const TOKEN_NAMESPACE = 'kube-system';

export function refOf(id: string): ObjectRef {
  return { namespace: TOKEN_NAMESPACE, name: `bootstrap-token-${id}` };
}

export function createTokenSecret(
  context: ClusterContext,
  { credential, id, groups }: { credential: string; id: string; groups: readonly string[] },
  { generation, fingerprint, ttl = 0 }: MintOrder,
): Promise<KubeObject> {
  const now = context.now();
  const data = {
    'token-id': id,
    'token-secret': newToken(id).slice(id.length + 1),
    expiration: timestamp(now + ttl),
    description: `Kept by tokenwheel for the credential ${credential}.`,
    'usage-bootstrap-authentication': 'true',
    // kubeadm finds its cluster through cluster-info, which must be signed with the token.
    'usage-bootstrap-signing': 'true',
    ...(groups.length > 0 && { 'auth-extra-groups': groups.join(',') }),
  };
  return context.kube.create(SECRET, {
    type: BOOTSTRAP_TOKEN_TYPE,
    // So that nobody extends its life or adds a group.
    immutable: true,
    metadata: {
      ...refOf(id),
      labels: helperLabels(context.deployment, 'bootstrap-token', context.labels),
      annotations: {
        [MARK.credential]: credential,
        [MARK.cluster]: context.cluster.name,
        [MARK.generation]: generation,
        [MARK.fingerprint]: fingerprint,
        [MARK.issuedAt]: timestamp(now),
      },
    },
    data: Object.fromEntries(Object.entries(data).map(([key, text]) => [key, Buffer.from(text).toString('base64')])),
  } satisfies Written<V1Secret>);
}

/** Undefined for a Secret that is not one of this slot's. */
export function markOf(context: ClusterContext, credential: string, secret: KubeObject): Mark | undefined {
  const { name, uid, annotations = {}, deletionTimestamp } = secret.metadata;
  const generation = annotations[MARK.generation] ?? '';
  const marked = annotations[MARK.credential] === credential && annotations[MARK.cluster] === context.cluster.name;
  if (!marked || !isOurs(secret, context.deployment) || !/^[\da-f]{16}$/.test(generation)) return undefined;
  const id = idOf(generation);
  // Someone's copy of ours has the annotations, and another name.
  if (name !== refOf(id).name) return undefined;
  return {
    generation,
    issuedAt: Date.parse(annotations[MARK.issuedAt] ?? '') || 0,
    expiresBy: Date.parse(textField(secretFields(secret), 'expiration') ?? '') || undefined,
    fingerprint: annotations[MARK.fingerprint]?.slice(0, 16),
    dead: deletionTimestamp ? 'its Secret is being deleted' : undefined,
    handle: { id, uid },
  };
}

export function ourTokenSecrets(context: ClusterContext): Promise<KubeObject[]> {
  const options = {
    namespace: TOKEN_NAMESPACE,
    labelSelector: ownerSelector(context.deployment),
    fieldSelector: `type=${BOOTSTRAP_TOKEN_TYPE}`,
  };
  return context.once('bootstrap tokens', () => context.kube.list(SECRET, options));
}

export async function listTokenSecrets(context: ClusterContext, credential: string): Promise<Mark[]> {
  return (await ourTokenSecrets(context)).flatMap((secret) => markOf(context, credential, secret) ?? []);
}
