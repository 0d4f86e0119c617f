import type { Mark } from '../../ports/source.ts';
import type { Generation, Intent, Revocation, SlotRecord } from './records.ts';

// Pure changes to a slot's record. Together they decide which generations count as published.

/** Keeps a page of records within a row. Older generations are covered by `inherited`. */
const MAX_REPLACED = 12;
const MAX_REVOKED = 24;

/** A first record. Any mark that is older was made under a table now lost, and may have been published. */
export function newSlotRecord(mirror: string, now: number, marks: readonly Mark[] = []): SlotRecord {
  const before = Math.max(now, ...marks.map(({ issuedAt }) => issuedAt + 1));
  return { mirror, origins: [], inherited: { before }, replaced: [], condemned: [] };
}

export function generationOf({
  generation,
  number,
  issuedAt,
  expiresAt,
  jti,
  signedBy,
  markUid,
  fingerprint,
  field,
  revision,
  certificate,
}: Generation): Generation {
  return { generation, number, issuedAt, expiresAt, jti, signedBy, markUid, fingerprint, field, revision, certificate };
}

function withReplaced(record: SlotRecord, generation: Generation, now: number): SlotRecord {
  const others = record.replaced.filter((entry) => entry.generation !== generation.generation);
  const all = [...others, { ...generationOf(generation), replacedAt: now }];
  let { inherited } = record;
  for (const dropped of all.slice(0, -MAX_REPLACED)) {
    inherited = {
      before: Math.max(inherited.before, dropped.issuedAt + 1),
      replacedAt: inherited.replacedAt && Math.max(inherited.replacedAt, dropped.replacedAt),
    };
  }
  return { ...record, inherited, replaced: all.slice(-MAX_REPLACED) };
}

/** Whether the generation in force is still this record's to revoke. */
function isAnsweredFor({ refused = [] }: SlotRecord, current: NonNullable<SlotRecord['current']>): boolean {
  return current.former === undefined && !refused.includes(current.generation);
}

/** The publications that were announced, and of which the mirror has shown none yet. */
export function announced({ intent, rivals = [] }: SlotRecord): Generation[] {
  return intent ? [...rivals, intent] : [];
}

/** The record once nothing will show whether any of those has landed. Each then counts as published. */
export function withAnnouncedReplaced(record: SlotRecord, now: number): SlotRecord {
  const next = announced(record).reduce((others, generation) => withReplaced(others, generation, now), record);
  return { ...next, intent: undefined, rivals: undefined };
}

/** The value in force is refused by its source, or about to be, and another is to follow. */
export function awaitsAcceptedValue({ current, refused = [], condemned, paused }: SlotRecord): boolean {
  const ended = [...refused, ...condemned.map(({ generation }) => generation)];
  return current !== undefined && paused !== 'revoked' && ended.includes(current.generation);
}

/** Whether the mirror may hold a former cluster's value, whatever a read shows. Only a publication settles that. */
export function isContested({ current, contested = 0 }: SlotRecord): boolean {
  return current !== undefined && current.number < contested;
}

/** Whether it has never been ready. */
export function isNewSlot({ declared, newSince }: SlotRecord): boolean {
  return declared === undefined || newSince !== undefined;
}

export type Known = Partial<Generation> & { generation: string };

/** While a publication is open, a mirror may hold any generation that was announced after the current one. */
export function mayBeInForce({ current, intent }: SlotRecord, { generation, number = 0 }: Known): boolean {
  return generation === current?.generation || (intent !== undefined && number > (current?.number ?? 0));
}

/** A pause holds no value that is already marked for revocation: that one still gets its successor. */
export function isHalted(record: SlotRecord): boolean {
  if (record.paused !== 'paused') return record.paused === 'revoked';
  return !record.condemned.some((marked) => mayBeInForce(record, marked));
}

/** Every minted generation on record that has been seen neither refused nor expired. */
export function liveGenerations(record: SlotRecord, now: number): Known[] {
  const { current, replaced, condemned } = record;
  const open = announced(record).filter(({ generation }) => !record.refused?.includes(generation));
  const known = [...condemned, ...replaced, ...open, current && isAnsweredFor(record, current) ? current : undefined];
  const byId = new Map(known.flatMap((entry) => (entry ? [[entry.generation, entry] as const] : [])));
  return [...byId.values()].filter(({ expiresAt = Infinity, revision }) => revision === undefined && expiresAt > now);
}

export function markForRevocation(
  record: SlotRecord,
  generation: string,
  { actor, reason }: Pick<Revocation, 'actor' | 'reason'>,
  at: number,
  confirm?: true,
): Revocation {
  const known = [record.current, ...announced(record), ...record.replaced, ...(record.overtaken ?? [])].find(
    (entry) => entry?.generation === generation,
  );
  const { number, jti, field, expiresAt } = known ?? {};
  return { generation, number, jti, field, expiresAt, actor, reason, at, confirm };
}

/** Why the one of these that lives longest cannot be revoked. The reason may name its expiry, so no other's will do. */
export function whyStranded(revocations: readonly Revocation[] = []): string | undefined {
  const end = ({ expiresAt = Number.MAX_SAFE_INTEGER }: Revocation): number => expiresAt;
  return revocations.filter(({ stranded }) => stranded).sort((a, b) => end(b) - end(a))[0]?.stranded;
}

export function withRevocations(record: SlotRecord, added: readonly Revocation[]): SlotRecord {
  const rest = added.reduce((others, { generation }) => withoutGeneration(others, generation), record);
  return { ...rest, condemned: [...rest.condemned, ...added] };
}

/** The record once an ordered revocation has been seen to hold. Deliveries that still have the value are then failing. */
export function withRefused(record: SlotRecord, generation: string): SlotRecord {
  const earlier = (record.refused ?? []).filter((other) => other !== generation);
  const inForce = earlier.filter((other) => other === record.current?.generation);
  const refused = [...new Set([...inForce, ...earlier.slice(-MAX_REPLACED), generation])];
  return { ...withoutGeneration(record, generation), refused };
}

/** The record once a generation's mark has been deleted. */
export function withDeleted(record: SlotRecord, { generation, number, expiresAt }: Known, now: number): SlotRecord {
  if (number === undefined) return record;
  const others = (record.revoked ?? []).filter(
    (entry) => entry.generation !== generation && (entry.expiresAt ?? Infinity) > now,
  );
  return { ...record, revoked: [...others, { generation, expiresAt }].slice(-MAX_REVOKED) };
}

/** The record once the mirror has been seen to hold this publication. `overlap` and `settle` run from now. */
export function withCurrent(record: SlotRecord, arn: string, seen: Generation, now: number): SlotRecord {
  const { current, intent } = record;
  const intended = intent?.generation === seen.generation && intent.number === seen.number ? intent : undefined;
  const lingers = current && current.generation !== seen.generation && isAnsweredFor(record, current);
  // Safeguard: overlap runs from when a version is seen current.
  const next = lingers ? withReplaced(record, current, now) : record;
  // Whoever recorded an intent can no longer promote once the mirror has reached its number.
  const fenced = intent !== undefined && seen.number >= intent.number;
  const overtaken = [...(record.overtaken ?? []), ...(fenced ? announced(record).map(generationOf) : [])].filter(
    ({ generation, revision, expiresAt = Infinity }) =>
      revision === undefined &&
      expiresAt > now &&
      [seen, ...next.replaced].every((other) => other.generation !== generation),
  );
  return {
    ...next,
    // Safeguard: settle runs from when a version is seen current.
    current: { ...generationOf(seen), arn, publishedAt: intended?.at ?? seen.issuedAt, seenAt: now },
    intent: fenced ? undefined : intent,
    rivals: fenced ? undefined : record.rivals,
    overtaken: overtaken.length > 0 ? overtaken.slice(-MAX_REPLACED) : undefined,
    replaced: next.replaced
      .filter(({ generation }) => generation !== seen.generation)
      // One that was in doubt has had no successor until now.
      .map((entry) => (entry.number > (current?.number ?? 0) ? { ...entry, replacedAt: now } : entry)),
    inherited: fenced ? { ...next.inherited, replacedAt: next.inherited.replacedAt ?? now } : next.inherited,
    purge: intended?.revokeNow ? { actor: intended.actor, reason: intended.reason, at: now } : record.purge,
  };
}

/** `inDoubt`: an earlier intent counts as published, since nothing will show whether it has landed. */
export function withIntent(record: SlotRecord, intent: Intent, inDoubt: boolean): SlotRecord {
  const unsure = inDoubt ? record.intent : undefined;
  const rivals = announced(record).slice(-MAX_REPLACED).map(generationOf);
  if (!unsure) return { ...record, intent, rivals: rivals.length > 0 ? rivals : undefined, minting: undefined };
  // Any intent that it took the place of may have landed instead, and nothing shows which.
  const inherited = { before: Math.max(record.inherited.before, unsure.issuedAt) };
  return { ...withAnnouncedReplaced({ ...record, inherited }, intent.at), intent, minting: undefined };
}

export function withoutGeneration(record: SlotRecord, generation: string): SlotRecord {
  return {
    ...record,
    minting: record.minting?.generation === generation ? undefined : record.minting,
    replaced: record.replaced.filter((entry) => entry.generation !== generation),
    rivals: record.rivals?.filter((entry) => entry.generation !== generation),
    overtaken: record.overtaken?.filter((entry) => entry.generation !== generation),
    condemned: record.condemned.filter((entry) => entry.generation !== generation),
  };
}

export function withUntried(record: SlotRecord): SlotRecord {
  return { ...record, untried: record.current?.generation };
}
