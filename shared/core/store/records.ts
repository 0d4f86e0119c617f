import * as z from 'zod';
import { holderSchema, modeSchema } from '../../model/access.ts';
import { accessSchema, clusterSchema } from '../../model/cluster.ts';
import { placeSchema, stampSchema } from '../../model/delivery.ts';
import { foundSchema } from '../../model/found.ts';
import { originSchema } from '../../model/slot.ts';

// What the table holds. Times are milliseconds since the epoch. None of it is a secret value.

const failureSchema = z.object({ reason: z.string(), count: z.number(), retryAt: z.number() });

const generationSchema = z.object({
  generation: z.string(),
  number: z.number(),
  issuedAt: z.number(),
  expiresAt: z.number().optional(),
  jti: z.string().optional(),
  /** The id of the cluster's key that signed it, and the UID of the mark that it is bound to. */
  signedBy: z.string().optional(),
  markUid: z.string().optional(),
  /** A digest of the declaration that it was made for. */
  fingerprint: z.string().optional(),
  /** The one field that its version holds, if it is plain text. */
  field: z.string().optional(),
  /** A read source's revision. */
  revision: z.string().optional(),
  /** The life of the certificate that a read value holds. */
  certificate: z.object({ from: z.number(), to: z.number() }).optional(),
});
export type Generation = z.infer<typeof generationSchema>;

const why = { actor: z.string(), reason: z.string() };
const whyAndWhen = { ...why, at: z.number().optional() };

const intentSchema = generationSchema.extend({
  ...why,
  at: z.number(),
  action: z.enum(['minted', 'rotated', 'rolledBack']),
  /** Once it is in force, every other generation is revoked at once. */
  revokeNow: z.boolean().optional(),
  /** For a first value: the version of someone else's that it is to take the place of. */
  over: z.string().optional(),
});
export type Intent = z.infer<typeof intentSchema>;

const revocationSchema = generationSchema.partial().extend({
  generation: z.string(),
  ...whyAndWhen,
  /** It stays on the list until the source has been seen to refuse it. */
  confirm: z.boolean().optional(),
  /** When its mark was deleted, and a digest of the origin that held it. */
  deleted: z.object({ at: z.number(), origin: z.string() }).optional(),
  /** Why there is no way to its source any more. */
  stranded: z.string().optional(),
});
export type Revocation = z.infer<typeof revocationSchema>;

/** What slots and deliveries share: how the last attempt went, and when to look again. */
const progress = {
  /** A digest of the declaration that was last acted on. */
  declared: z.string().optional(),
  failure: failureSchema.optional(),
  /** `overdue`: history has been told that it is past its limit. */
  waiting: z
    .object({ reason: z.string(), since: z.number(), limit: z.number().optional(), overdue: z.boolean().optional() })
    .optional(),
  /** When something under way can move on. */
  pendingAt: z.number().optional(),
  unwantedSince: z.number().optional(),
  /** When it was first declared, until it has been ready once. */
  newSince: z.number().optional(),
  /** A digest of the selectors that last chose it, which tells an edit of them from a change in the fleet. */
  selectedBy: z.string().optional(),
  /** The cluster whose change of labels made it unwanted. */
  relabelled: z.string().optional(),
  /** Until then a delete that got no answer may still land. */
  inDoubtUntil: z.number().optional(),
  /** Its removal has been allowed. */
  removal: z
    .object({
      ...whyAndWhen,
      /** Forget it, and leave its objects be. */
      keep: z.boolean().optional(),
      /** Forget it even if its cluster cannot be reached. */
      abandon: z.boolean().optional(),
      /** Why nothing more can be done. The record stays only to list the values that may still work. */
      stranded: z.string().optional(),
      /** The cluster whose removal this is part of. */ goesWith: z.string().optional(),
    })
    .optional(),
};
export type Progress = z.infer<z.ZodObject<typeof progress>>;

export const slotRecordSchema = z.object({
  ...progress,
  mirror: z.string(),
  /** Set once it has been served as this team's. An administrator's may have had the name before there was a team. */
  team: z.string().optional(),
  /** Every place where a generation may be, recorded before anything is minted there. */
  origins: z.array(originSchema.extend({ supersededAt: z.number().optional() })),
  /** Marks issued before this count as published, and as replaced at `replacedAt`. */
  inherited: z.object({ before: z.number(), replacedAt: z.number().optional() }),
  current: generationSchema
    .extend({
      arn: z.string(),
      publishedAt: z.number(),
      seenAt: z.number(),
      /** The former cluster that issued it, whose records answer for it. */
      former: z.string().optional(),
    })
    .optional(),
  /** Recorded just before promoting. While it stands, nothing is revoked automatically. */
  intent: intentSchema.optional(),
  /** Earlier intents whose place it has taken. One may have landed, until the mirror shows which did. */
  rivals: z.array(generationSchema).optional(),
  /** Until its mirror has reached this number, that may hold a value of a former cluster of its name. */
  contested: z.number().optional(),
  /** Those that the mirror has not shown in the end. They count as never published, and work until they are revoked. */
  overtaken: z.array(generationSchema).optional(),
  /** Oldest first. */
  replaced: z.array(generationSchema.extend({ replacedAt: z.number() })),
  condemned: z.array(revocationSchema),
  /** Someone asked that all but the current generation be revoked at once. */
  purge: z.object(whyAndWhen).optional(),
  /** The latest generations that were seen refused after an order to revoke them. */
  refused: z.array(z.string()).optional(),

  /** The latest that were published, are revoked and have not expired. A restore can bring their marks back. */
  revoked: z.array(z.object({ generation: z.string(), expiresAt: z.number().optional() })).optional(),
  /** The generation in force, while that is from a source which its team may no longer read. */
  forfeited: z.string().optional(),
  /** The generation in force, if a sweep may have passed without trying it. */
  untried: z.string().optional(),
  /** A mint that answered "pending". */
  minting: z.object({ generation: z.string(), fingerprint: z.string(), since: z.number() }).optional(),
  paused: z.enum(['paused', 'revoked']).optional(),
  /** The pause came with a revocation that its name passed on, and ends if the name comes back. */
  pausedAsFormer: z.boolean().optional(),
  /** A pause that its mirror still shows is over. */
  resumed: z.boolean().optional(),
  /** Replacements that skipped `minInterval`, in quick succession. */
  repairs: z.object({ count: z.number(), at: z.number() }).optional(),
  /** A removal has begun, and a stale read may not show that it has deleted the mirror. */
  mayBeDeleted: z.boolean().optional(),
  /** When its mirror was last restored, which a stale read may not show. */
  restoredAt: z.number().optional(),
  /** When the versions that were spent outside renewals will all have been earned back. */
  spentUntil: z.number().optional(),
  renewAt: z.number().optional(),
  heldBy: z.array(z.string()).optional(),
  /** The keys of the configured tags that we put on the mirror. */
  tagKeys: z.array(z.string()).optional(),
  /** Mirrors left behind by a change of name. */
  retired: z.array(z.object({ name: z.string(), since: z.number(), removal: progress.removal })).optional(),
});
export type SlotRecord = z.infer<typeof slotRecordSchema>;

const slotKeySchema = z.object({ cluster: z.string(), credential: z.string() });
export type SlotKey = z.infer<typeof slotKeySchema>;

export const deliveryRecordSchema = z.object({
  ...progress,
  section: z.string(),
  name: z.string(),
  place: placeSchema,
  sealKey: z.string().optional(),
  memo: z.record(z.string(), z.string()).optional(),
  id: z.string().optional(),
  from: slotKeySchema.optional(),
  /** Slots that filled it before, whose receipts go once it holds the new one's value. */
  formerly: z.array(slotKeySchema).optional(),
  /** The publication last tried, and the last one that was ready. */
  tried: stampSchema.optional(),
  holds: stampSchema.optional(),
  /** The revision of the receipt that says `holds`. */
  receipt: z.string().optional(),
  /** Set for one namespace of a fan-out: a digest of the choice of namespaces that last picked it. */
  fannedBy: z.string().optional(),
  /** For such a one: the publication in force when it was last seen never to have held a value. */
  blankAt: z.string().optional(),
  /** The other name of this cluster under which its objects are kept up. */
  yieldsTo: z.string().optional(),
  /** When a write last got no answer. It may yet land. */
  unansweredAt: z.number().optional(),
  /** Its place was last seen taken by someone else's object. */
  occupied: z.boolean().optional(),
  /** The objects that we have made to refer to it. One that is no longer named waits for the sweep. */
  links: z
    .array(z.object({ name: z.string(), unwantedSince: z.number().optional(), removal: progress.removal }))
    .optional(),
  /** What someone should know of it, though it is ready. */
  warning: z.string().optional(),
  /** What its objects were last seen to hold, ready or not. */
  contains: z.object({ generation: z.string(), expiresAt: z.number().optional() }).optional(),
});
export type DeliveryRecord = z.infer<typeof deliveryRecordSchema>;

/** The `declared` of a record whose work is unfinished, so that it does not look done. */
export const LEFT_UNDONE = '';

/** Of a delivery that has been dropped: a write may have landed though it failed, or though its pass died. */
export function mayHaveWritten({ tried, declared = LEFT_UNDONE, occupied }: DeliveryRecord): boolean {
  return tried !== undefined && declared === LEFT_UNDONE && !occupied;
}

/** The generations that a delivery's objects, or the pods that read them, may have. */
export function generationsIn({ holds, contains, tried }: DeliveryRecord): string[] {
  return [holds, contains, tried].flatMap((value) => value?.generation ?? []);
}

/** Kept by the slot's id. One with no `holds` says that the delivery may hold any generation. */
export const receiptSchema = z.object({
  name: z.string(),
  cluster: z.string(),
  delivery: z.string(),
  holds: stampSchema.optional(),
});
export type Receipt = z.infer<typeof receiptSchema>;

export const foundRecordSchema = foundSchema.extend({ finder: z.string(), pendingSince: z.number().optional() });
export type FoundRecord = z.infer<typeof foundRecordSchema>;

export const clusterRecordSchema = z.object({
  /** As last seen in the fleet, so that it can still be reached to clean up after it has left. */
  cluster: clusterSchema.optional(),
  /** The UID of kube-system. */
  uid: z.string().optional(),
  /** Where it last answered, and a digest of the certificate authority that vouched for it. */
  server: z.string().optional(),
  authority: z.string().optional(),
  /** What it last announced of its certificate authorities. */
  announcement: z
    .object({
      ids: z.array(z.string()),
      /** Why that cannot be followed. */
      obstacle: z.string().optional(),
      /** The login may not read it. */
      refused: z.boolean().optional(),
    })
    .optional(),
  /** The bundle that has been taken from there, and the digests of those whose place it takes at this server. */
  bundle: z
    .object({ server: z.string(), caCert: z.string(), succeeds: z.array(z.string()), at: z.number() })
    .optional(),
  /** When tokenwheel, or those who get its kubeconfigs, are left with no authority to trust. */
  trustEndsAt: z.number().optional(),
  /** A login that someone else keeps has none of that bundle's authorities. */
  loginOutdated: z.boolean().optional(),
  signing: z
    .object({
      /** The keys that it accepts, in the order in which they appeared. Empty if it does not say. */
      keys: z.array(z.string()),
      /** The one that signs, when that was last seen, and when it was seen to have taken another's place. */
      key: z.string(),
      seenAt: z.number(),
      changedAt: z.number().optional(),
    })
    .optional(),
  /** The login that it last took, and since when it has taken that version. */
  login: z
    .object({
      access: accessSchema,
      arn: z.string().optional(),
      versionId: z.string().optional(),
      since: z.number().optional(),
    })
    .optional(),
  /** The member's `tenure` that these records have been made ready for. */
  tenure: z.number().optional(),
  /** The tenure in which it last took its name's mirrors over. */
  heldSince: z.number().optional(),
  /** For a former cluster: when the last pass under its name could no longer work there. */
  fencedAt: z.number().optional(),
  /** The version of its login secret that last said whose login that is. */
  note: z.string().optional(),
  /** It was found after a lost table, and has been given the records that the configuration implies. */
  recovered: z.boolean().optional(),
  /** How the ending of its spent logins goes. */
  ending: z.object(progress).optional(),
  accessExpiresAt: z.number().optional(),
  /** A digest of the teams' limits, since when they stand, and whether all that exceeded them here has been taken away. */
  limits: z.object({ digest: z.string(), since: z.number(), enforced: z.boolean() }).optional(),
  /** Its records are new, and it has not been searched for deliveries that they lack. */
  unsearched: z.boolean().optional(),
  /** When it last answered again after failing. */
  backAt: z.number().optional(),
  /** Whether the cluster confines the login, and if so, as whom. */
  rights: modeSchema.optional(),
  holder: holderSchema.optional(),
  /** An emergency's order to revoke whatever else was minted with the login, until that is done. */
  purge: z
    .object({ ...why, at: z.number(), deletedAt: z.number().optional(), progress: z.object(progress).optional() })
    .optional(),
  /** Why its keyless way in has not taken over yet. */
  notKeyless: z.string().optional(),
  failure: z.object({ reason: z.string(), since: z.number(), unreachable: z.boolean() }).optional(),
  /** By finder id: why its last look failed, or "" if it did not. */
  finders: z.record(z.string(), z.string()).optional(),
});
export type ClusterRecord = z.infer<typeof clusterRecordSchema>;

const newsSchema = z.array(z.string()).optional();

export const scheduleSchema = z.object({
  dueAt: z.number(),
  /** Something happened since the last pass began. */
  woken: z.boolean(),
  /** If all that happened is new values elsewhere: in which clusters. */
  news: newsSchema,
  /** Its worker puts `aliveUntil` off for as long as it lives. */
  lease: z
    .object({ id: z.string(), until: z.number(), aliveUntil: z.number().optional(), news: newsSchema })
    .optional(),
  /** A revocation is waiting. */
  urgent: z.boolean().optional(),
  resyncAt: z.number(),
  /** When work under way can move on, and when the next value is renewed: what `run` may wait for. */
  pendingAt: z.number().optional(),
  renewAt: z.number().optional(),
  failures: z.number(),
  /** When a pass last reached the cluster, looked at all that was due, and recorded it. */
  checkedAt: z.number().optional(),
  /** Until then: when it was first due. */
  since: z.number().optional(),
  /** Something waits for a right, so a plain `run` tries again. */
  lacksRights: z.boolean().optional(),
  /** Why the last pass could not record its work. */
  broken: z.string().optional(),
});
export type Schedule = z.infer<typeof scheduleSchema>;

/** One cluster's share of a request. A slot that is neither still to serve, owed nor refused is done. */
export const requestSchema = z.object({
  id: z.string(),
  at: z.number(),
  ...why,
  action: z.enum(['sync', 'sweep', 'rotate', 'rollback', 'revoke', 'revokeGeneration', 'pause', 'resume', 'remove']),
  /** The slots still to serve. Omitted: the whole cluster. */
  credentials: z.array(z.string()).optional(),
  /** For `remove`: the keys of deliveries, links and found objects, and the names of retired mirrors. */
  deliveries: z.array(z.string()).optional(),
  links: z.array(z.string()).optional(),
  mirrors: z.array(z.string()).optional(),
  found: z.array(z.string()).optional(),
  /** For `sweep`: someone has agreed to what looks like a slip. */
  confirmed: z.boolean().optional(),
  /** For `sync`: revoke all that was minted with the login and that no record names. */
  purge: z.boolean().optional(),
  /** Publish a read value even if it is plainly worse. */
  force: z.boolean().optional(),
  /** For `rollback` and `revokeGeneration`. */
  generation: z.string().optional(),
  /** For a `sync` of `@aws`: the names whose kubeconfig secrets may have changed. */
  registrations: z.array(z.string()).optional(),
  /** Its turn in a request too large for the write quota to take at once. */
  notBefore: z.number().optional(),
  /** Skip `minInterval`. */
  urgent: z.boolean().optional(),
  revokeNow: z.boolean().optional(),
  /** A pass has tried it, so a failure on record is this request's own. */
  tried: z.boolean().optional(),
  /** By credential: served, with values still to be seen refused. The text is what stands in the way, if anything. */
  owed: z.record(z.string(), z.string()).optional(),
  /** By credential: why it cannot be done. */
  refused: z.record(z.string(), z.string()).optional(),
});
export type Request = z.infer<typeof requestSchema>;

export const appliedSchema = z.object({
  document: z.unknown(),
  by: z.enum(['stack', 'cli']),
  /** When the command that stored it began. */
  at: z.number().optional(),
});
export type Applied = z.infer<typeof appliedSchema>;

export const sweepRecordSchema = z.object({ at: z.number(), held: z.number() });
