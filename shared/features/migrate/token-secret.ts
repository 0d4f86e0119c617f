import { digest } from '../../lib/hash.ts';
import { isRefused } from '../../model/errors.ts';
import { textField } from '../../model/fields.ts';
import { refText, SECRET, secretFields, type KubeObject } from '../../model/kube.ts';
import { namespaceSchema, objectNameSchema, type Deployment } from '../../model/names.ts';
import { whoIs, type Kube } from '../../ports/services/kube.ts';

// Once the hub's Secret is rotated, nothing there says which legacy token it held. So that token's own Secret is marked
// first, once for each holder. Nothing unmarked is deleted, and a lost table loses nothing.

const MARK_PREFIX = 'tokenwheel.dev/held-by.';
const RELEASED = ' (released)';
const ACCOUNT = 'kubernetes.io/service-account.name';

/** One of the tool's Secrets, as its mark has it. */
export interface Holder {
  key: string;
  text: string;
}

export function holderOf({ owner }: Deployment, hub: string, { metadata }: KubeObject): Holder {
  const text = `${refText(metadata)} in ${hub}`;
  return { key: MARK_PREFIX + digest([owner, text]), text };
}

export function listTokenSecrets(kube: Kube): Promise<KubeObject[]> {
  return kube.list(SECRET, { fieldSelector: 'type=kubernetes.io/service-account-token' });
}

export function tokenIn(source: KubeObject): string | undefined {
  return textField(secretFields(source), 'token') || undefined;
}

/** `NAMESPACE/NAME`. Undefined unless both are names, since they become configuration. */
export function accountIn({ metadata: { namespace, annotations } }: KubeObject): string | undefined {
  const name = objectNameSchema.safeParse(annotations?.[ACCOUNT]).data;
  return name && namespaceSchema.safeParse(namespace).success ? refText({ namespace, name }) : undefined;
}

export function markOn({ metadata }: KubeObject, { key }: Holder): 'held' | 'released' | undefined {
  const mark = metadata.annotations?.[key];
  if (mark === undefined) return undefined;
  return mark.endsWith(RELEASED) ? 'released' : 'held';
}

/** The other holders that have not moved on yet. They may be in another hub. */
export function otherHolders({ metadata }: KubeObject, own: Holder): Holder[] {
  return Object.entries(metadata.annotations ?? {})
    .filter(([key, text]) => key.startsWith(MARK_PREFIX) && key !== own.key && !text.endsWith(RELEASED))
    .map(([key, text]) => ({ key, text }));
}

/** Fails if the Secret has changed since it was read. */
export function patchMetadata(kube: Kube, { metadata }: KubeObject, patch: object): Promise<KubeObject> {
  return kube.patch(SECRET, metadata, { metadata: { ...patch, resourceVersion: metadata.resourceVersion } });
}

export function markFor({ key, text }: Holder, state: 'held' | 'released'): Record<string, string> {
  return { [key]: state === 'held' ? text : text + RELEASED };
}

/** Whom the cluster takes a token for. Undefined if it refuses the token; any other answer throws. */
export function bearerOf(kube: Kube, token: string): Promise<string | undefined> {
  return whoIs(kube.as(token)).catch((error: unknown) => {
    if (!isRefused(error, 401)) throw error;
    return undefined;
  });
}
