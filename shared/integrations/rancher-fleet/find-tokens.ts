import * as z from 'zod';
import { timestamp } from '../../model/duration.ts';
import type { Found } from '../../model/found.ts';
import { SECRET, type KubeObject } from '../../model/kube.ts';
import { MARK } from '../../model/marks.ts';
import type { Finder } from '../../ports/finder.ts';
import {
  adoptKeys,
  beingDeleted,
  findEach,
  permissionsIn,
  removeAsFound,
  slotNameOf,
  type Reading,
} from '../kubernetes/objects/adopt.ts';
import { ADOPTED_TOKEN, FLEET_CLUSTER, REGISTRATION_TOKEN, tokenStateOf, type AdoptedToken } from './resources.ts';

const schema = z
  .strictObject({
    kind: z.literal('ClusterRegistrationToken').describe("Fleet's registration tokens."),
    ...adoptKeys,
    sweep: z.boolean().default(false).describe('Delete those that have expired.'),
  })
  .describe('Mirrors the ClusterRegistrationTokens that people create.');
type Entry = z.infer<typeof schema>;

function isImportToken({ metadata: { name, ownerReferences = [] } }: KubeObject): boolean {
  return name.startsWith('import-token-') || ownerReferences.some(({ kind }) => kind === FLEET_CLUSTER.kind);
}

function read(entry: Entry, object: KubeObject, before: readonly Found[], now: number): Reading | undefined {
  const { namespace = '', labels, deletionTimestamp } = object.metadata;
  // A deployment minted it, and has a slot for it already.
  if (labels?.[MARK.owner] !== undefined) return undefined;
  if (deletionTimestamp) return beingDeleted(object, before);
  // With no `expiresAt`, since Fleet replaces it as it needs and nobody is to be warned.
  if (isImportToken(object))
    return {
      finding: { state: 'ready', reason: "it is Fleet's own import token, so it is neither mirrored nor swept" },
    };

  const { expiresAt, secretName } = tokenStateOf(object);
  if (expiresAt !== undefined && expiresAt <= now) {
    const reason = `it expired at ${timestamp(expiresAt)}`;
    if (entry.sweep) return { sweep: reason, finding: { state: 'removing', reason, expiresAt } };
    const advice = `${reason}, but works until it is deleted. Check Fleet's controller, or set sweep: true.`;
    return { finding: { state: 'failing', reason: advice, expiresAt } };
  }
  if (secretName === undefined) {
    const reason = "waiting for Fleet's controller to write its Secret";
    return { finding: { state: 'pending', reason, expiresAt }, changesAt: expiresAt };
  }
  const spec: AdoptedToken = { namespace, name: secretName, expiresAt };
  return {
    credential: { name: slotNameOf(REGISTRATION_TOKEN, object), source: { kind: ADOPTED_TOKEN, spec } },
    finding: { state: 'ready', reason: expiresAt === undefined ? 'it never expires' : undefined, expiresAt },
    changesAt: expiresAt,
  };
}

export const fleetTokens: Finder<Entry> = {
  section: 'adopt',
  kind: REGISTRATION_TOKEN.kind,
  schema,
  hosts: ({ clusters }) => clusters,
  permissions: (entry) => [
    ...permissionsIn(entry, REGISTRATION_TOKEN, entry.sweep ? ['list', 'delete'] : ['list']),
    ...permissionsIn(entry, SECRET, ['get']),
  ],
  find: (context, entry, before) =>
    findEach(context, [REGISTRATION_TOKEN], entry, async (object) => read(entry, object, before, context.now())),
  remove: (context, entry, found) => removeAsFound(context, [REGISTRATION_TOKEN], entry, found),
};
