import * as z from 'zod';
import { durationSchema, parseDuration, timestamp } from '../../model/duration.ts';
import { printable } from '../../model/errors.ts';
import type { Found } from '../../model/found.ts';
import { refText, type KubeObject } from '../../model/kube.ts';
import { parseAs, stringMap } from '../../model/schema.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { Finder } from '../../ports/finder.ts';
import {
  adoptKeys,
  findEach,
  listServed,
  permissionsIn,
  removeAsFound,
  unreadable,
  type Listing,
  type Reading,
} from '../kubernetes/objects/adopt.ts';
import { FLEET_CLUSTER, REGISTRATION } from './resources.ts';

/** Fleet leaves requests with this label to another controller. */
const MANAGED_ELSEWHERE = 'fleet.cattle.io/cluster-management';
/** Anyone with a registration token can write these, and they are kept in the table, many to a row. */
const LONGEST_ID = 128;
const LONGEST_LABELS = 1024;

const schema = z
  .strictObject({
    kind: z.literal('ClusterRegistration').describe("The requests of Fleet's agents to join."),
    ...adoptKeys,
    stuckAfter: durationSchema.default('10m').describe('How long a request may go ungranted before it is `failing`.'),
    sweep: z.boolean().default(false).describe('Delete those that are superseded, or whose Cluster is gone.'),
  })
  .describe('Shows ClusterRegistrations in `status`.');
type Entry = z.infer<typeof schema>;

// Not `clientRandom`: with the client id, it names the Secret that holds the agent's credential.
const registrationSchema = z
  .object({
    metadata: z.object({ namespace: z.string(), creationTimestamp: z.iso.datetime({ offset: true }) }),
    spec: z.object({ clientID: z.string().nullish(), clusterLabels: stringMap.nullish() }).nullish(),
    status: z.object({ clusterName: z.string().max(253).nullish(), granted: z.boolean().optional() }).nullish(),
  })
  .transform(({ metadata, spec, status }) => ({
    namespace: metadata.namespace,
    createdAt: Date.parse(metadata.creationTimestamp),
    clientID: spec?.clientID ?? '',
    clusterLabels: spec?.clusterLabels ?? {},
    clusterName: status?.clusterName ?? '',
    granted: status?.granted ?? false,
  }));
type Registration = z.infer<typeof registrationSchema>;

/** Whom a request is from: its Cluster and its client, as far as they are known. */
function identitiesOf({ namespace, clusterName, clientID }: Registration): string[] {
  return [clusterName && `${namespace} cluster ${clusterName}`, clientID && `${namespace} client ${clientID}`].filter(
    Boolean,
  );
}

/** By identity: when its newest granted request was made. */
function newestGrants({ objects }: Listing): Map<string, number> {
  const newest = new Map<string, number>();
  for (const object of objects.values()) {
    const registration = registrationSchema.safeParse(object).data;
    if (!registration?.granted || object.metadata.deletionTimestamp) continue;
    for (const identity of identitiesOf(registration))
      newest.set(identity, Math.max(registration.createdAt, newest.get(identity) ?? 0));
  }
  return newest;
}

/** A listing can look whole and not be, so a Cluster that it lacks is asked for by name. */
async function isClusterGone(
  context: ClusterContext,
  { namespace, clusterName: name }: Registration,
  clusters?: Listing,
): Promise<boolean> {
  if (!name || !clusters || clusters.objects.has(refText({ namespace, name }))) return false;
  return !(await context.kube.get(clusters.resource, { namespace, name }));
}

/** Why nothing needs it any more. Deleting a cluster's newest granted request would cut its agent off for good. */
function whySpent(registration: Registration, newest: Map<string, number>, clusterGone: boolean): string | undefined {
  const { clusterName, createdAt, granted } = registration;
  if (clusterGone) return `its Cluster, ${printable(clusterName)}, is gone`;
  if (granted && !clusterName) return undefined;
  const [identity = ''] = identitiesOf(registration);
  return createdAt < (newest.get(identity) ?? 0) ? 'a newer request has been granted' : undefined;
}

function detailsOf({
  clientID,
  clusterLabels,
  clusterName,
  granted,
}: Registration): NonNullable<Found['finding']>['details'] {
  let room = LONGEST_LABELS;
  const labels = Object.entries(clusterLabels).filter(
    (label) => (room -= Buffer.byteLength(JSON.stringify(label))) >= 0,
  );
  const labelsLeftOut = Object.keys(clusterLabels).length - labels.length;
  return {
    clientID: printable(clientID).slice(0, LONGEST_ID),
    clusterLabels: Object.fromEntries(labels.map(([key, value]) => [printable(key), printable(value)])),
    ...(labelsLeftOut > 0 && { labelsLeftOut }),
    clusterName: printable(clusterName),
    granted,
  };
}

function judge(
  entry: Entry,
  object: KubeObject,
  registration: Registration,
  spent: string | undefined,
  now: number,
): Reading {
  const details = detailsOf(registration);
  if (object.metadata.deletionTimestamp)
    return { finding: { state: 'removing', reason: 'it is being deleted', details } };
  if (object.metadata.labels?.[MANAGED_ELSEWHERE] !== undefined && !registration.granted)
    return {
      finding: { state: 'paused', reason: `Fleet ignores it, since it is labelled ${MANAGED_ELSEWHERE}`, details },
    };
  if (spent !== undefined) {
    return entry.sweep
      ? { sweep: spent, finding: { state: 'removing', reason: spent, details } }
      : { finding: { state: 'paused', reason: `${spent}. Set sweep: true to have it deleted.`, details } };
  }
  if (registration.granted) return { finding: { state: 'ready', details } };
  const stuckAt = registration.createdAt + parseDuration(entry.stuckAfter);
  if (now < stuckAt)
    return { finding: { state: 'pending', reason: 'waiting for Fleet to grant it', details }, changesAt: stuckAt };
  const reason = `it has not been granted since ${timestamp(registration.createdAt)}. Check the log of Fleet's controller, or delete it.`;
  return { finding: { state: 'failing', reason, details } };
}

async function find(context: ClusterContext, entry: Entry): Promise<Found[]> {
  const listing = await listServed(context, [REGISTRATION], entry);
  // Listed second: Fleet makes a Cluster before it names it in a request, so none that is named can be too new to show.
  const clusters = listing?.objects.size ? await listServed(context, [FLEET_CLUSTER], entry) : undefined;
  const newest = listing ? newestGrants(listing) : new Map<string, number>();
  return findEach(context, [REGISTRATION], entry, async (object) => {
    const registration = parseAs(registrationSchema, object, 'the object');
    return isClusterGone(context, registration, clusters).then(
      (gone) => judge(entry, object, registration, whySpent(registration, newest, gone), context.now()),
      // It stays, and counts against the brake as it would if its Cluster were gone.
      (error: unknown) => ({ ...unreadable(error), sweep: entry.sweep ? 'its Cluster is not listed' : undefined }),
    );
  });
}

export const fleetRegistrations: Finder<Entry> = {
  section: 'adopt',
  kind: REGISTRATION.kind,
  schema,
  hosts: ({ clusters }) => clusters,
  permissions: (entry) => [
    ...permissionsIn(entry, REGISTRATION, entry.sweep ? ['list', 'delete'] : ['list']),
    ...permissionsIn(entry, FLEET_CLUSTER, ['get', 'list']),
  ],
  find,
  remove: (context, entry, found) => removeAsFound(context, [REGISTRATION], entry, found),
};
