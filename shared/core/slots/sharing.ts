import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { Pending } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { jsonOf, parseAs } from '../../model/schema.ts';
import type { Replica, ReplicaState, SecretHead, SecretStore } from '../../ports/services/secrets.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import { sharingDigest } from './mirror.ts';

const READERS_SID = 'TokenwheelReaders';
const REPLICA_TAG = 'tokenwheel.dev/replica.';
/** In the sharing mark, in place of the digest: the next pass must look again. */
const [UNFINISHED, FAILED] = ['pending', 'failed'];
const statementSchema = z.looseObject({
  Sid: z.string().optional(),
  Principal: z.unknown().optional(),
});
const policySchema = z.looseObject({ Statement: z.union([z.array(statementSchema), statementSchema]) });

const principalSchema = z.object({ AWS: z.union([z.string().transform((arn) => [arn]), z.array(z.string())]) });

/** `choose` is given the readers that the mirror has. */
async function setReaders(
  secrets: SecretStore,
  arn: string,
  choose: (present: string[]) => readonly string[],
): Promise<void> {
  const text = await secrets.getPolicy(arn);
  const policy = text ? parseAs(policySchema, jsonOf(text), "the mirror's resource policy") : undefined;
  const statements = [policy?.Statement ?? []].flat();
  const readers = choose(
    principalSchema.safeParse(statements.find(({ Sid }) => Sid === READERS_SID)?.Principal).data?.AWS ?? [],
  );
  const ours = {
    Sid: READERS_SID,
    Effect: 'Allow',
    Principal: { AWS: readers.length === 1 ? readers[0] : [...readers].sort() },
    Action: ['secretsmanager:DescribeSecret', 'secretsmanager:GetSecretValue'],
    Resource: '*',
  };
  const wanted = readers.length > 0 ? [ours] : [];
  if (digest(statements.filter(({ Sid }) => Sid === READERS_SID)) === digest(wanted)) return;
  const Statement = [...statements.filter(({ Sid }) => Sid !== READERS_SID), ...wanted];
  await secrets.setPolicy(
    arn,
    Statement.length > 0 ? JSON.stringify({ Version: '2012-10-17', ...policy, Statement }) : undefined,
  );
}

/** Replicas that other people added stay. Ours each have a tag, whose value stands for the key that was asked for. */
async function setReplicas(
  secrets: SecretStore,
  head: SecretHead,
  wanted: readonly Replica[],
): Promise<ReplicaState[]> {
  const { arn, tags, replicas: present = [] } = head;
  const marks = new Map(wanted.map(({ region, kmsKeyId = '' }) => [REPLICA_TAG + region, digest(kmsKeyId)]));
  const marked = Object.keys(tags).filter((key) => key.startsWith(REPLICA_TAG));
  // Neither a key nor a failure can be mended in place, so such a replica is made anew.
  const outdated = present
    .filter(({ region, failure }) => {
      const key = REPLICA_TAG + region;
      return marked.includes(key) && (tags[key] !== marks.get(key) || failure !== undefined);
    })
    .map(({ region }) => region);
  const kept = present.filter(({ region }) => !outdated.includes(region));
  const missing = wanted.filter(({ region }) => !kept.some((replica) => replica.region === region));
  const unmarked = [...marks].filter(([key, value]) => tags[key] !== value);
  const stale = marked.filter((key) => !marks.has(key));

  if (outdated.length > 0) await secrets.removeReplicas(arn, outdated);
  if (stale.length > 0) await secrets.untag(arn, stale);
  if (unmarked.length > 0) await secrets.tag(arn, Object.fromEntries(unmarked));
  if (missing.length > 0) await secrets.addReplicas(arn, missing);
  // A replica that could not be made is a status, not an error.
  const after = missing.length > 0 ? ((await secrets.describe(arn))?.replicas ?? []) : kept;
  return wanted.map(({ region }) => after.find((replica) => replica.region === region) ?? { region, syncing: true });
}

/** Why the replicas are not healthy yet, if they are not. `before`: as they were before any was made anew. */
function troubleWith(replicas: readonly ReplicaState[], before: SecretHead): Error | undefined {
  const unhealthy = replicas.filter(({ syncing, failure }) => syncing || failure !== undefined);
  for (const { region, failure } of unhealthy) {
    const cause = failure ?? before.replicas?.find((earlier) => earlier.region === region)?.failure;
    if (cause !== undefined) return new Error(`the replica in ${region} failed: ${cause}`);
  }
  const regions = unhealthy.map(({ region }) => region).join(', ');
  if (regions === '') return undefined;
  // A new try is no recovery: it may well end as the last did.
  return before.tags[MARK.sharing] === FAILED
    ? new Error(`the replica in ${regions} is being made anew after a failure, and is not in sync yet`)
    : new Pending(`waiting for the replica in ${regions} to be in sync`);
}

/** Who may go on reading a mirror, and where. */
export interface Audience {
  mayRead(reader: string): boolean;
  mayReplicate(region: string): boolean;
}

/** Only takes readers and replicas away, so that nothing which AWS would refuse to add can stand in the way. */
export async function unshare(
  secrets: SecretStore,
  { arn, tags, replicas = [] }: SecretHead,
  audience: Audience,
): Promise<void> {
  // So that putting the configuration back brings them back.
  if (tags[MARK.sharing] !== UNFINISHED && tags[MARK.sharing] !== FAILED)
    await secrets.tag(arn, { [MARK.sharing]: UNFINISHED });
  await setReaders(secrets, arn, (present) => present.filter((reader) => audience.mayRead(reader)));
  const dropped = replicas
    .map(({ region }) => region)
    .filter((region) => REPLICA_TAG + region in tags && !audience.mayReplicate(region));
  if (dropped.length > 0) await secrets.removeReplicas(arn, dropped);
}

/** Gives the mirror its readers and replicas. Other people's statements in its policy stay. */
export async function share(secrets: SecretStore, slot: WantedSlot): Promise<void> {
  const head = await secrets.describe(slot.mirror);
  if (!head) throw new Pending('waiting for Secrets Manager to show the mirror');
  const { readers = [], replicas = [] } = slot.declaration.mirror ?? {};
  const wanted = sharingDigest(slot);
  const marked = head.tags[MARK.sharing];
  // Marked before anything is shared, so that an attempt that stops halfway is still undone if the setting is dropped.
  if (marked === undefined) await secrets.tag(head.arn, { [MARK.sharing]: UNFINISHED });
  await setReaders(secrets, head.arn, () => readers);
  const trouble = troubleWith(await setReplicas(secrets, head, replicas), head);
  const mark = !trouble ? wanted : trouble instanceof Pending ? UNFINISHED : FAILED;
  if (mark === undefined) await secrets.untag(head.arn, [MARK.sharing]);
  else if (mark !== (marked ?? UNFINISHED)) await secrets.tag(head.arn, { [MARK.sharing]: mark });
  if (trouble) throw trouble;
}
