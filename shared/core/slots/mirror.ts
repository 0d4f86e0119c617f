import { digest } from '../../lib/hash.ts';
import { MAX_SECRET_BYTES } from '../../model/aws/secrets.ts';
import type { Stamp } from '../../model/delivery.ts';
import { decodeMirror, encodeMirror, type Fields } from '../../model/fields.ts';
import { MARK, mirrorMarks } from '../../model/marks.ts';
import type { Deployment } from '../../model/names.ts';
import type { SecretHead, SecretStore } from '../../ports/services/secrets.ts';
import type { PassScope } from '../pass/roles.ts';
import type { Generation, SlotKey, SlotRecord } from '../store/records.ts';
import { parseVersionId, versionIdOf } from '../store/version.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import type { SlotView } from './view.ts';

/** The slot of ours that a secret is marked as belonging to. */
export function holderOf(head: SecretHead, { owner }: Deployment): SlotKey | undefined {
  const { [MARK.credential]: credential, [MARK.cluster]: cluster } = head.tags;
  return head.tags[MARK.owner] === owner && credential && cluster ? { credential, cluster } : undefined;
}

export function isMirrorOf(head: SecretHead, deployment: Deployment, slot: SlotKey): boolean {
  const holder = holderOf(head, deployment);
  return holder?.credential === slot.credential && holder.cluster === slot.cluster;
}

/** Every tag that the mirror should have, but the one for sharing. */
export function wantedTags(deployment: Deployment, slot: WantedSlot, { paused }: SlotRecord): Record<string, string> {
  return {
    ...slot.declaration.mirror?.tags,
    ...mirrorMarks(deployment, slot),
    ...(paused && { [MARK.paused]: paused }),
  };
}

/** Tags that we put there and no longer want. Other people's stay. */
export function staleTags({ slot, record, head }: SlotView): string[] {
  const dropped = (record.tagKeys ?? []).filter((key) => !Object.hasOwn(slot.declaration.mirror?.tags ?? {}, key));
  return [...dropped, ...(record.paused ? [] : [MARK.paused])].filter((key) => Object.hasOwn(head?.tags ?? {}, key));
}

/** The declared KMS key, if the mirror has another. Secrets Manager may name a key by its ARN, and its own not at all. */
export function keyToSet({ slot, head }: SlotView): string | undefined {
  const wanted = slot.declaration.mirror?.kmsKeyId;
  const present = head?.kmsKeyId ?? 'alias/aws/secretsmanager';
  return wanted === undefined || present.endsWith(wanted) || wanted.endsWith(present) ? undefined : wanted;
}

/** Undefined when the mirror is shared with nobody. */
export function sharingDigest({ declaration: { mirror } }: WantedSlot): string | undefined {
  return mirror?.readers?.length || mirror?.replicas?.length ? digest([mirror.readers, mirror.replicas]) : undefined;
}

/** The next publication's number. Racing workers that saw the same mirror take the same one, and one of them wins. */
export function nextNumber({ record, head }: SlotView, now: number): number {
  const last = Math.max(record.current?.number ?? 0, parseVersionId(head?.currentVersion)?.number ?? 0);
  // Safeguard: a number is the last one plus one.
  return Math.max(last && last + 1, record.intent?.number ?? 0, record.contested ?? 0) || now;
}

/** A publication's value. Undefined if Secrets Manager does not show that version, yet or any more. */
export async function readPublication(
  secrets: Pick<SecretStore, 'read'>,
  arn: string,
  publication: Pick<Generation, 'number' | 'generation' | 'field'>,
): Promise<Fields | undefined> {
  const value = await secrets.read(arn, versionIdOf(publication));
  return value && decodeMirror(Buffer.from(value.bytes).toString(), publication.field);
}

/** A publication's value, fetched once in a pass however many deliveries it fills. */
export function valueOnce(
  { context }: PassScope,
  { arn, number, generation }: Stamp,
  fetch: () => Promise<Fields | undefined>,
): Promise<Fields | undefined> {
  return context.once(`value ${arn} ${number} ${generation}`, fetch);
}

/** What the mirror is to hold. Throws if it could not. */
export function mirrorText(...value: Parameters<typeof encodeMirror>): string {
  const text = encodeMirror(...value);
  const size = Buffer.byteLength(text);
  if (size <= MAX_SECRET_BYTES) return text;
  throw new Error(
    `the value is ${size} bytes, and Secrets Manager holds ${MAX_SECRET_BYTES}. Make it smaller, or keep one mirror.field.`,
  );
}
