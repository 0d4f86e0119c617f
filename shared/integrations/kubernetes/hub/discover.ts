import pMap from 'p-map';
import * as z from 'zod';
import type { Cluster } from '../../../model/cluster.ts';
import { InputError, Refused, Throttled, Unreachable } from '../../../model/errors.ts';
import type { Found } from '../../../model/found.ts';
import { refText, SECRET, type KubeObject, type ObjectRef } from '../../../model/kube.ts';
import { labelKeySchema, labelValueSchema, nameSchema, namespaceSchema, type Labels } from '../../../model/names.ts';
import { render, templateSchema } from '../../../model/template.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import { unreadable, type Listing, type Reading } from '../objects/adopt.ts';
import { requireAllowedLogin, secretLogin } from './secret-login.ts';

// What every `discover` entry shares: how a found cluster is named, labelled and vetted.

const CONCURRENCY = 8;

export const addressKeys = {
  server: templateSchema(['cluster', 'labels'])
    .regex(/^https:\/\/[^?#@\s]/, { error: 'This is not an https URL. Write https://HOST[:PORT].' })
    .optional()
    .describe(
      "Replaces the address found. It may name {{cluster}} and {{labels.KEY}}. If it has no path, Rancher's is kept.",
    ),
  caCert: z.string().optional().describe("PEM, if `server` has another authority. Empty: the system's roots."),
};

export const hubKeys = {
  cluster: nameSchema.describe('The hub to look in: a configured or registered cluster.'),
  copyLabels: z.array(labelKeySchema).default([]).describe("The object's labels that become the cluster's."),
  ...addressKeys,
  prefixNamespace: z.boolean().default(false).describe('Name each cluster NAMESPACE.NAME, where names repeat.'),
};
export const namespacesSchema = z.array(namespaceSchema).min(1);
type HubEntry = z.infer<z.ZodObject<typeof hubKeys>>;

/** A cluster by this name, with just the labels that the entry copies. */
export function discovered(
  entry: Pick<HubEntry, 'copyLabels' | 'server' | 'caCert'>,
  name: string,
  offered: Labels,
  access: Cluster['access'],
): Cluster {
  const fault = nameSchema.safeParse(name).error;
  if (fault) throw new InputError(fault.issues[0]?.message);
  const labels = Object.fromEntries(Object.entries(offered).filter(([key]) => entry.copyLabels.includes(key)));
  for (const [key, value] of Object.entries(labels)) {
    // Dropping it instead would let the cluster pass a selector such as `env!=prod`.
    const bad = labelValueSchema.safeParse(value).error;
    if (bad) throw new InputError(`${key} cannot be copied: ${bad.issues[0]?.message ?? ''}`);
  }
  const server = entry.server && render(entry.server, { cluster: name, labels });
  return { name, labels, origin: 'discovered', access, server, caCert: entry.caCert };
}

/** With nothing on record to stand in for it, an object that could not be read would pass for no cluster at all. */
export function unreadableIfKnown(error: unknown, before: readonly Found[], ref: ObjectRef): Reading {
  if (before.some((found) => found.cluster && refText(found) === refText(ref))) return unreadable(error);
  throw error;
}

function isPassing(error: unknown): boolean {
  return (
    error instanceof Unreachable || error instanceof Throttled || (error instanceof Refused && error.status >= 500)
  );
}

/** What a hub's object says of its cluster. */
export interface Pointer {
  /** Omitted: the object's own. */
  name?: string | undefined;
  /** Where its login is. The Secret itself, if it is at hand. */
  secret: ObjectRef | KubeObject;
}

/** A listing can look whole and not be. So whatever was found before, and is missing now, is asked for by name. */
async function withOverlooked(
  context: ClusterContext,
  { resource, objects }: Listing,
  before: readonly Found[],
): Promise<KubeObject[]> {
  // Safeguard: a cluster that a list leaves out is asked for by name.
  const missing = before.filter((found) => !objects.has(refText(found)));
  const still = await pMap(missing, (found) => context.kube.get(resource, found), { concurrency: CONCURRENCY });
  return [...objects.values(), ...still.filter((object) => object !== undefined)];
}

async function readPointer(
  context: ClusterContext,
  entry: HubEntry,
  name: string,
  object: KubeObject,
  pointer: Pointer,
): Promise<Reading> {
  const { secret: given } = pointer;
  const { namespace = '', name: secretName } = 'metadata' in given ? given.metadata : given;
  const ref = { namespace, name: secretName };
  const cluster = discovered(entry, name, object.metadata.labels ?? {}, {
    hub: { cluster: context.cluster.name, ...ref },
  });
  const secret = 'metadata' in given ? given : await context.kube.get(SECRET, ref);
  if (!secret)
    return { unknown: true, finding: { state: 'pending', reason: `waiting for the Secret ${refText(ref)}` } };
  // Refused here, it never joins the fleet, where its deliveries would hold up revocations.
  requireAllowedLogin(secretLogin(context.logins, secret), context.settings, cluster);
  return { cluster };
}

/**
 * The clusters that a hub's objects stand for. `point` may instead give a reading of its own, or undefined to leave
 * the object out. If it throws, that object alone fails.
 */
export async function findInHub(
  context: ClusterContext,
  entry: HubEntry,
  listing: Listing,
  before: readonly Found[],
  point: (object: KubeObject) => Pointer | Reading | undefined,
): Promise<Found[]> {
  const born = ({ metadata }: KubeObject): number => Date.parse(metadata.creationTimestamp ?? '') || 0;
  const known = new Set(before.flatMap(({ uid, cluster }) => (cluster ? [uid] : [])));
  const isNew = ({ metadata }: KubeObject): number => Number(!known.has(metadata.uid));
  // A name stays with the object that has it, and else goes to the oldest: a newcomer never takes another's secrets.
  const objects = (await withOverlooked(context, listing, before)).sort(
    (a, b) => isNew(a) - isNew(b) || born(a) - born(b),
  );
  const present = new Set(objects.flatMap(({ metadata }) => (metadata.deletionTimestamp ? [] : refText(metadata))));
  // One that cannot be read this time still stands for its cluster, so it holds the name from the start.
  const holders = new Map<string, string>(
    before.flatMap((found) =>
      found.cluster && present.has(refText(found)) ? [[found.cluster.name, refText(found)] as const] : [],
    ),
  );

  const read = async (object: KubeObject): Promise<Reading | undefined> => {
    const { metadata } = object;
    const pointer = metadata.deletionTimestamp ? undefined : point(object);
    if (!pointer || !('secret' in pointer)) return pointer;
    const name = `${entry.prefixNamespace ? `${metadata.namespace ?? ''}.` : ''}${pointer.name ?? metadata.name}`;
    const holder = holders.get(name);
    if (holder !== undefined && holder !== refText(metadata))
      throw new InputError(`${holder} has the name "${name}" already. Rename one, or set prefixNamespace: true.`);
    holders.set(name, refText(metadata));
    return readPointer(context, entry, name, object, pointer);
  };
  const readOne = async (object: KubeObject): Promise<Found[]> => {
    const { namespace = '', name, uid } = object.metadata;
    const reading = await read(object).catch((error: unknown) =>
      isPassing(error) ? unreadableIfKnown(error, before, object.metadata) : unreadable(error),
    );
    return reading ? [{ kind: listing.resource.kind, namespace, name, uid, ...reading }] : [];
  };
  return (await pMap(objects, readOne, { concurrency: CONCURRENCY })).flat();
}

/** A hub that does not serve the resource may be half way through an upgrade, so that is never "no clusters". */
export function requireServed(listing: Listing | undefined, product: string): Listing {
  if (listing) return listing;
  throw new Error(
    `this cluster does not serve ${product}'s Cluster resource. Install ${product}, or name another hub.`,
  );
}
