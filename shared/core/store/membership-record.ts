// The inventory as it is stored. Times are milliseconds since the epoch. None of it is a secret value.
import * as z from 'zod';
import { clusterSchema } from '../../model/cluster.ts';
import { stringMap } from '../../model/schema.ts';

const loginSchema = z.object({
  /** The secret's name. */
  secret: z.string(),
  /** Unknown until the secret has been made. */
  arn: z.string().optional(),
  /** The first that counts. The member's own records name any later one. */
  version: z.string().optional(),
  since: z.number(),
  /** tokenwheel minted it, and has to end it. */
  own: z.boolean().optional(),
  /** The note that it was made with. */
  note: z.string().optional(),
});
export type LoginRef = z.infer<typeof loginSchema>;

const removalSchema = z.object({
  actor: z.string(),
  reason: z.string(),
  at: z.number(),
  /** Mirrors and delivered objects stay, and their tokens work until they expire. */
  keep: z.boolean().optional(),
  /** What cannot be cleaned up is given up. */
  abandon: z.boolean().optional(),
  /** An emergency, which waits for no delivery. */
  urgent: z.boolean().optional(),
});
export type RemovalOrder = z.infer<typeof removalSchema>;

const memberSchema = z.object({
  /** What its records are kept under, for good. */
  key: z.string(),
  /** It is called `NAME@ID` while the name leads elsewhere. */
  id: z.string(),
  state: z.enum(['adding', 'active', 'retired', 'leaving', 'closing', 'gone']),
  /** The name's revision when it last came to this member, or left it. */
  tenure: z.number().optional(),
  retiredAt: z.number().optional(),
  goneAt: z.number().optional(),
  /** As `clusters add` last saw it. */
  server: z.string().optional(),
  authority: z.string().optional(),
  uid: z.string().optional(),
  /** It was shown to be another cluster than its name's, whatever their UIDs say. */
  distinct: z.boolean().optional(),
  /** Omitted: it is not registered. The configuration or a finder may still say how to reach it. */
  login: loginSchema.optional(),
  /** For one that is not registered: the version of its secret that was seen to lead here when its name moved. */
  pin: loginSchema.optional(),
  /** The secret that a pass is about to copy its login to. */
  copying: z.string().optional(),
  /** Logins that are no longer used, and since when. Its pass ends and deletes them. */
  spent: z.array(loginSchema.extend({ at: z.number() })).optional(),
  /** When one of those was last deleted. */
  forgotAt: z.number().optional(),
  /** As it was when it left its name, or the fleet. */
  cluster: clusterSchema.optional(),
  /** Only its login was found: by the recovery of a lost table, or by the sweep. */
  foundBy: z.enum(['recovery', 'sweep']).optional(),
  removal: removalSchema.optional(),
  /** What stays in the cluster. */
  leftBehind: z.array(z.string()).optional(),
});
export type Member = z.infer<typeof memberSchema>;
export type SpentLogin = NonNullable<Member['spent']>[number];

const entrySchema = z.object({
  name: z.string(),
  /** It only rises, and is a time, so that it also outranks what a lost table held. */
  rev: z.number(),
  labels: stringMap,
  chosen: z.array(z.string()).optional(),
  /** The key of the member that the name leads to. */
  current: z.string(),
  members: z.array(memberSchema).min(1),
  /** A `clusters add` or a join that is under way. */
  adding: z.object({ rev: z.number(), target: z.string(), login: loginSchema }).optional(),
  /** When its registration's labels or existence last counted as changed. */
  acceptedAt: z.number().optional(),
  /** Changes that the secret's tags still lack, and the revision that they were last given. */
  unwritten: z.object({ tag: stringMap, untag: z.array(z.string()) }).optional(),
  written: z.number().optional(),
});
/** All that is known of one name. */
export type NameEntry = z.infer<typeof entrySchema>;

export const membershipSchema = z.object({
  /** Omitted until Secrets Manager has been searched for an earlier table's clusters. */
  entries: z.array(entrySchema).optional(),
  /** When this table was first used, if it was made in this format. */
  bornAt: z.number().optional(),
  /** When this table was found to be new, and not the deployment's first. */
  foundNewAt: z.number().optional(),
  /** By `HOST#FINDER`. A finder that has never had a whole answer has no entry. */
  discovered: z.record(z.string(), z.array(clusterSchema)),
  /** Under way: every cluster is leaving. */
  uninstall: removalSchema.optional(),
  /** The last one that was finished. It tells a table that has been emptied from one that was lost. */
  uninstalled: removalSchema.optional(),
});
export type Membership = z.infer<typeof membershipSchema>;
