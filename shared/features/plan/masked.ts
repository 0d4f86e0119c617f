import { SECRET, type KubeObject, type Manifest, type ObjectRef, type Resource } from '../../model/kube.ts';
import { dataMap } from '../../model/schema.ts';
import type { Kube } from '../../ports/services/kube.ts';

/** As long as the value, and valid JSON where there is room, which some types of Secret must hold. */
function fillerFor(encoded: string): string {
  const length = Buffer.byteLength(encoded, 'base64');
  return Buffer.from('{}'.padEnd(length).slice(0, length)).toString('base64');
}

/**
 * A `Kube` that sends no Secret value but those that `live` shows the cluster to have. A dry run reaches the API
 * server and its webhooks, and the selector that chose this cluster may be the very mistake that a plan is to find.
 */
export function masked(kube: Kube, live: (ref: Manifest['metadata'] | ObjectRef) => KubeObject | undefined): Kube {
  async function send<Body extends object>(
    resource: Resource,
    ref: Manifest['metadata'] | ObjectRef,
    body: Body,
    write: (body: Body) => Promise<KubeObject>,
  ): Promise<KubeObject> {
    const given: unknown = resource.kind === SECRET.kind && 'data' in body ? body.data : undefined;
    const present = new Map(Object.entries(dataMap.safeParse(live(ref)?.data).data ?? {}));
    const hidden = Object.entries(given ?? {}).filter(
      (entry): entry is [string, string] => typeof entry[1] === 'string' && entry[1] !== present.get(entry[0]),
    );
    if (hidden.length === 0) return write(body);
    const fillers = Object.fromEntries(hidden.map(([key, value]) => [key, fillerFor(value)]));
    const object = await write({ ...body, data: { ...(given as object), ...fillers } });
    return { ...object, data: { ...(object.data as object), ...Object.fromEntries(hidden) } };
  }
  return {
    ...kube,
    create: (resource, manifest) => send(resource, manifest.metadata, manifest, (body) => kube.create(resource, body)),
    apply: (resource, manifest) => send(resource, manifest.metadata, manifest, (body) => kube.apply(resource, body)),
    patch: (resource, ref, patch, subresource) =>
      send(resource, ref, patch, (body) => kube.patch(resource, ref, body, subresource)),
  };
}
