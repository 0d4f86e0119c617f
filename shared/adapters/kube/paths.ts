import { InputError } from '../../model/errors.ts';
import type { Resource } from '../../model/kube.ts';

/** A name from a cluster or a user stays one segment: it can never lead to another object. */
function segment(name: string): string {
  if (/^\.{0,2}$/.test(name))
    throw new InputError(`"${name}" is not the name of a Kubernetes object. Give a real one.`);
  return encodeURIComponent(name);
}

export function pathOf(
  { apiVersion, plural }: Resource,
  { namespace, name }: { namespace?: string | undefined; name?: string | undefined },
  subresource?: string,
): string {
  return [
    apiVersion.includes('/') ? '/apis' : '/api',
    apiVersion,
    ...(namespace === undefined ? [] : ['namespaces', segment(namespace)]),
    plural,
    ...[name, subresource].filter((part) => part !== undefined).map(segment),
  ].join('/');
}
