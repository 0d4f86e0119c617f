import type { Place } from '../model/delivery.ts';
import { permission, SECRET, SERVICE_ACCOUNT, type Permission, type Resource } from '../model/kube.ts';
import type { DeliveryKind } from './delivery.ts';
import type { Source } from './source.ts';

/** A way to come by a credential in a cluster. Any one of its verbs is enough. */
export interface Exposure extends Pick<Permission, 'apiGroup' | 'resource' | 'verbs'> {
  /** `read`: the value that tokenwheel holds. `mint`: another that is as good. */
  gives: 'read' | 'mint';
  namespace: string;
  /** Omitted: the request names no object, so a rule with `resourceNames` does not allow it. */
  name?: string | undefined;
  /** It gives a token of this account, or of one that this glob matches. Secrets in the namespace can do that too. */
  account?: string | undefined;
}

/** Where one kind of source or delivery lays a credential open, for `access`. */
export type Exposer =
  | { source: string; of(spec: unknown, generation: string | undefined): Exposure[] }
  | { section: string; of(place: Place, id: string | undefined): Exposure[] };

type Where = Pick<Exposure, 'namespace' | 'name'>;

/** A list or a watch carries the Secrets' data too. */
export function readingSecret({ namespace, name }: Where): Exposure {
  return { ...permission(SECRET, ['get', 'list', 'watch']), gives: 'read', namespace, name };
}

export function mintingBy(resource: Resource, { namespace, name }: Where, subresource?: string): Exposure {
  return { ...permission(resource, ['create'], { subresource }), gives: 'mint', namespace, name };
}

/** `account` may be a glob, where someone else chooses its name. */
export function mintingFor(namespace: string, account: string): Exposure {
  const name = account.includes('*') ? undefined : account;
  return { ...mintingBy(SERVICE_ACCOUNT, { namespace, name }, 'token'), account };
}

/** `generation` is the one in force, if any is. */
export function sourceExposer<Spec>(
  { kind, schema }: Source<Spec>,
  of: (spec: Spec, generation: string | undefined) => Exposure[],
): Exposer {
  return { source: kind, of: (spec: unknown, generation: string | undefined) => of(schema.parse(spec), generation) };
}

/** `id` is that of the last inspection. */
export function deliveryExposer(
  { section }: Pick<DeliveryKind, 'section'>,
  of: (place: Place, id: string | undefined) => Exposure[],
): Exposer {
  return { section, of };
}
