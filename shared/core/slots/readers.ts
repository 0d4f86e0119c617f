import { matchesGlob } from '../../lib/glob.ts';
import { reasonOf } from '../../model/errors.ts';
import { MARK } from '../../model/marks.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import type { SlotDeclaration } from '../../model/slot.ts';
import { teamFor } from '../../model/teams.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import type { PassReader, PassScope } from '../pass/roles.ts';
import type { SlotRecord } from '../store/records.ts';
import type { WantedSlot } from '../wanted/slots.ts';
import { teamOfSlot } from '../wanted/withdrawn.ts';
import { isMirrorOf, sharingDigest } from './mirror.ts';
import { unshare, type Audience } from './sharing.ts';

// A reader that is dropped goes before the next value is published, and whether or not its slot or its cluster works.

function audienceOf(declarations: readonly SlotDeclaration[]): Audience {
  return {
    mayRead: (reader) => declarations.some(({ mirror }) => mirror?.readers?.includes(reader)),
    mayReplicate: (region) =>
      declarations.some(({ mirror }) => mirror?.replicas?.some((replica) => replica.region === region)),
  };
}

function isLiveMirrorOf(pass: PassScope, credential: string, head: SecretHead | undefined): head is SecretHead {
  return (
    head !== undefined && !head.deleted && isMirrorOf(head, pass.deps.deployment, { credential, cluster: pass.name })
  );
}

/** Takes from one of a slot's mirrors the readers, replicas and tags that the slot no longer declares. */
export async function dropReadersOf(pass: PassReader, slot: WantedSlot, head: SecretHead | undefined): Promise<void> {
  if (!isLiveMirrorOf(pass, slot.credential, head)) return;
  const { secrets } = pass.deps;
  const shared = head.tags[MARK.sharing];
  if (shared !== undefined && shared !== sharingDigest(slot))
    await unshare(secrets, head, audienceOf([slot.declaration]));
  // Where IAM grants by tag, a tag is a reader too.
  const declared = new Map(Object.entries(slot.declaration.mirror?.tags ?? {}));
  const stale = pass.state.slots
    .get(slot.credential)
    ?.tagKeys?.filter((key) => Object.hasOwn(head.tags, key) && head.tags[key] !== declared.get(key));
  if (stale?.length) await secrets.untag(head.arn, stale);
}

/** Who may go on reading a slot that is not wanted. Undefined: whoever does, until the sweep removes it. */
function lingeringAudience(pass: PassReader, credential: string, record: SlotRecord): Audience | undefined {
  const own = pass.inventory.config.credentials.get(credential);
  if (own) return audienceOf([own]);
  const team = teamOfSlot(pass.settings, record);
  if (team)
    return {
      mayRead: (reader) => team.readers.some((pattern) => matchesGlob(pattern, reader)),
      mayReplicate: () => true,
    };
  // It may be staying for one of these, as in a rename.
  const heirs = [...pass.wanted.slots.values()].filter(
    (slot) =>
      slot.source.kind === record.origins[0]?.kind &&
      pass.state.slots.get(slot.credential)?.newSince !== undefined &&
      !teamFor(pass.settings, slot.credential),
  );
  return heirs.length > 0 ? audienceOf(heirs.map(({ declaration }) => declaration)) : undefined;
}

/**
 * Does that for the mirrors that a pass has not come to: former ones, those of slots that it could not look at, and
 * those of slots that are not wanted. What fails is tried again in the next pass.
 */
export async function dropOtherReaders(
  pass: PassReader,
  isUnseen: (slot: WantedSlot, record: SlotRecord) => boolean,
): Promise<void> {
  await pass.each(pass.state.slots.entries(), async ([credential, record]) => {
    const slot = pass.wanted.slots.get(credential);
    const audience = slot ? undefined : lingeringAudience(pass, credential, record);
    if (credential === ACCESS_CREDENTIAL || !(slot ?? audience) || pass.signal.aborted) return;
    const own = !slot || isUnseen(slot, record) ? [record.mirror] : [];
    try {
      for (const name of [...own, ...(record.retired ?? []).map((mirror) => mirror.name)]) {
        const head = await pass.deps.secrets.describe(name);
        if (slot) await dropReadersOf(pass, slot, head);
        else if (audience && isLiveMirrorOf(pass, credential, head) && MARK.sharing in head.tags)
          await unshare(pass.deps.secrets, head, audience);
      }
    } catch (error) {
      pass.deps.log.warn('a mirror may still have a reader that was dropped', {
        credential,
        cluster: pass.name,
        reason: reasonOf(error),
      });
    }
  });
}
