import pMap from 'p-map';
import * as z from 'zod';
import { matchesGlob } from '../../lib/glob.ts';
import { digest } from '../../lib/hash.ts';
import type { FanOut, NamespaceChoice } from '../../model/delivery.ts';
import type { Found } from '../../model/found.ts';
import { NAMESPACE, permission, READ_VERBS, type KubeObject } from '../../model/kube.ts';
import type { Labels } from '../../model/names.ts';
import { bareKeysOf, labelKeysOf, matcherOf } from '../../model/selector.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { FinderDeclaration } from '../../ports/config.ts';
import type { Finder } from '../../ports/finder.ts';
import type { DeliveryRecord } from '../store/records.ts';

// A cluster's namespaces are found like any other object, and kept on record, so that `expand` stays pure.

export type Listing = NonNullable<Found['listing']>;

const MAX_NAMESPACES = 10_000;

/** Undefined only on the API server's own word that it is gone, or on its way out. */
export function liveNamespace(context: ClusterContext, name: string): Promise<KubeObject | undefined> {
  return context.once(`namespace ${name}`, async () => {
    const namespace = await context.kube.get(NAMESPACE, { name });
    return namespace?.metadata.deletionTimestamp ? undefined : namespace;
  });
}

async function listNamespaces(context: ClusterContext, before: readonly string[]): Promise<KubeObject[]> {
  const listed = await context.kube.list(NAMESPACE, { bulk: true });
  if (listed.length > MAX_NAMESPACES)
    throw new Error(`there are ${listed.length} namespaces, and a fan-out's limit is ${MAX_NAMESPACES}.`);
  const names = new Set(listed.map(({ metadata }) => metadata.name));
  // Not seen is not gone: a list can come back short.
  const missed = await pMap(
    before.filter((name) => !names.has(name)),
    (name) => liveNamespace(context, name),
    { concurrency: 16 },
  );
  return [...listed, ...missed].flatMap((namespace) =>
    namespace && !namespace.metadata.deletionTimestamp ? [namespace] : [],
  );
}

const specSchema = z.object({ kind: z.literal(NAMESPACE.kind), keys: z.array(z.string()) });

const namespaceFinder: Finder<z.infer<typeof specSchema>> = {
  section: 'adopt',
  kind: NAMESPACE.kind,
  schema: specSchema,
  hosts: () => '*',
  permissions: () => [permission(NAMESPACE, [...READ_VERBS])],
  async find(context, { keys }, before) {
    const known = before.flatMap(({ listing }) => listing?.namespaces.map(([name]) => name) ?? []);
    const objects = await listNamespaces(context, known);
    // Other labels would cost a write whenever they changed, and anyone can make them large.
    const used = (labels: Labels = {}): Labels =>
      Object.fromEntries(Object.entries(labels).filter(([key]) => keys.includes(key)));
    const namespaces = objects
      .map(({ metadata }): [string, Labels] => [metadata.name, used(metadata.labels)])
      .sort(([a], [b]) => (a < b ? -1 : 1));
    return [{ kind: NAMESPACE.kind, namespace: '', name: '*', listing: { keys, namespaces } }];
  },
};

function keysUsedBy({ namespaces, except }: FanOut): string[] {
  return [namespaces, except].flatMap((choice) => (typeof choice === 'string' ? labelKeysOf(choice) : []));
}

/** The one finder that serves all of a cluster's fan-outs. */
export function namespaceFinderFor(fanOuts: readonly FanOut[]): FinderDeclaration {
  const spec = { kind: NAMESPACE.kind, keys: [...new Set(fanOuts.flatMap(keysUsedBy))].sort() };
  return { id: digest(spec), finder: namespaceFinder, spec, picks: matcherOf('*') };
}

export function isNamespaceFinder({ finder }: FinderDeclaration): boolean {
  return finder === namespaceFinder;
}

function testOf(choice: NamespaceChoice = []): (name: string, labels: Labels) => boolean {
  if (Array.isArray(choice)) return (name) => choice.some((pattern) => matchesGlob(pattern, name));
  const matches = matcherOf(choice);
  return (name, labels) => matches({ name, labels });
}

/** A bare word in a selector asks for a label, but is more likely a name that lacks its brackets. It is read both ways. */
export function namesExcepted(except: NamespaceChoice = []): string[] {
  if (Array.isArray(except)) return except.filter((pattern) => !pattern.includes('*'));
  return bareKeysOf(except);
}

/** The namespaces that a fan-out picks. Undefined until they have been listed with the labels that it needs. */
export function pickNamespaces(fanOut: FanOut, listing: Listing | undefined): string[] | undefined {
  if (!listing || keysUsedBy(fanOut).some((key) => !listing.keys.includes(key))) return undefined;
  const [wanted, spared] = [testOf(fanOut.namespaces), testOf(fanOut.except)];
  const named = namesExcepted(fanOut.except);
  return listing.namespaces
    .filter(([name, labels]) => wanted(name, labels) && !spared(name, labels) && !named.includes(name))
    .map(([name]) => name);
}

export function listingIn(found: readonly Found[]): Listing | undefined {
  return found.find(({ listing }) => listing)?.listing;
}

/** Tells whether a record is of a fan-out's namespace that the last listing did not show. */
export function lostNamespaceTest(found: readonly Found[]): (record: DeliveryRecord) => boolean {
  const listing = listingIn(found);
  const names = new Set(listing?.namespaces.map(([name]) => name));
  return ({ fannedBy, place }) => listing !== undefined && fannedBy !== undefined && !names.has(place.namespace);
}
