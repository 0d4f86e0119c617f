import pMap from 'p-map';
import * as z from 'zod';
import { InputError, isRefused, reasonOf, Throttled } from '../../../model/errors.ts';
import type { Found } from '../../../model/found.ts';
import { ANYONES, permission, refText, type KubeObject, type Permission, type Resource } from '../../../model/kube.ts';
import { namespaceSchema } from '../../../model/names.ts';
import { selectorSchema } from '../../../model/selector.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';

// What every `adopt` entry shares: where it looks, and how one object's trouble stays its own.

const CONCURRENCY = 8;
/** A slot's name is a tag on its mirror. */
const LONGEST_SLOT_NAME = 255;

export const adoptKeys = {
  clusters: selectorSchema.describe('The clusters to look in.'),
  namespaces: z.array(namespaceSchema).min(1).optional().describe('Where to look. Omitted: every namespace.'),
  mode: z
    .literal('read', { error: 'This kind has a controller of its own. Write "read".' })
    .default('read')
    .describe('Another controller is in charge of these objects.'),
};

export interface Scope {
  namespaces?: string[] | undefined;
}

/** The versions of one resource, the preferred one first. */
export type Versions = readonly [Resource, ...Resource[]];

export interface Listing {
  /** The version that the cluster serves. */
  resource: Resource;
  /** By `namespace/name`. */
  objects: ReadonlyMap<string, KubeObject>;
}

/** What a finder makes of one object. */
export type Reading = Omit<Found, 'kind' | 'namespace' | 'name' | 'uid'>;

/** What is adopted is someone else's. `changes`: the paths that a patch may change. */
export function permissionsIn(
  scope: Scope,
  resource: Resource,
  verbs: string[],
  { subresource, changes }: { subresource?: string; changes?: string[] } = {},
): Permission[] {
  const only = { ...ANYONES, changes };
  return (scope.namespaces ?? [undefined]).map((namespace) =>
    permission(resource, verbs, { namespace, subresource, only }),
  );
}

async function listVersion(
  context: ClusterContext,
  resource: Resource,
  { namespaces }: Scope,
): Promise<Listing | undefined> {
  try {
    const lists = await pMap(namespaces ?? [undefined], (namespace) => context.kube.list(resource, { namespace }), {
      concurrency: CONCURRENCY,
    });
    return { resource, objects: new Map(lists.flat().map((object) => [refText(object.metadata), object])) };
  } catch (error) {
    if (isRefused(error, 404)) return undefined;
    throw error;
  }
}

/** The objects in scope, read once in a pass. Undefined if the cluster serves none of the versions. */
export function listServed(context: ClusterContext, versions: Versions, scope: Scope): Promise<Listing | undefined> {
  return context.once(`adopt ${JSON.stringify([versions, scope.namespaces])}`, async () => {
    for (const resource of versions) {
      const listing = await listVersion(context, resource, scope);
      if (listing) return listing;
    }
    return undefined;
  });
}

/** A finding for an object that could not be read. What it declared before still stands. */
export function unreadable(error: unknown): Reading {
  return {
    unknown: true,
    finding: { state: error instanceof Throttled ? 'pending' : 'failing', reason: reasonOf(error) },
  };
}

/**
 * An object that its own controller is deleting, which may take for ever. What it declared is removed once, when the
 * deletion is first seen.
 */
export function beingDeleted({ metadata }: KubeObject, before: readonly Found[]): Reading {
  const deleting = before.some(({ uid, credential, deleting }) => uid === metadata.uid && credential && !deleting);
  return { deleting, finding: { state: 'removing', reason: 'it is being deleted' } };
}

/**
 * Reads every object in scope. If `read` throws, that object alone fails; if it gives undefined, the object is left out.
 * A cluster without the CRD gives one finding that says so, and is not failing.
 */
export async function findEach(
  context: ClusterContext,
  versions: Versions,
  scope: Scope,
  read: (object: KubeObject, listing: Listing) => Promise<Reading | undefined>,
): Promise<Found[]> {
  const [{ kind, plural, apiVersion }] = versions;
  const listing = await listServed(context, versions, scope);
  if (!listing) {
    const reason = `the CRD ${plural}.${apiVersion.split('/')[0] ?? ''} is not installed, so there is nothing to adopt`;
    return [{ kind, namespace: '', name: '', finding: { state: 'paused', reason } }];
  }
  const readOne = async (object: KubeObject): Promise<Found[]> => {
    const { namespace = '', name, uid } = object.metadata;
    const reading = await read(object, listing).catch(unreadable);
    return reading ? [{ kind, namespace, name, uid, ...reading }] : [];
  };
  return (await pMap(listing.objects.values(), readOne, { concurrency: CONCURRENCY })).flat();
}

/** Deletes a found object, unless it has been changed since this pass judged it. */
export async function removeAsFound(
  context: ClusterContext,
  versions: Versions,
  scope: Scope,
  found: Found,
): Promise<void> {
  const listing = await listServed(context, versions, scope);
  const object = listing?.objects.get(refText(found));
  if (listing && object) await context.kube.delete(listing.resource, object.metadata, object.metadata.resourceVersion);
}

/** The name of the slot that an object declares. Its slashes keep it from ever being a declared name. */
export function slotNameOf({ kind }: Resource, { metadata }: KubeObject): string {
  const name = `${kind}/${refText(metadata)}`;
  if (name.length <= LONGEST_SLOT_NAME) return name;
  throw new InputError(`its name is too long for a mirror. Shorten it by ${name.length - LONGEST_SLOT_NAME}.`);
}
