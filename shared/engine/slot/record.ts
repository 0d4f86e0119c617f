import { digest } from '../../model/hash.ts';
import type { Generation, Intent, SlotRecord } from '../../model/records.ts';
import type { Mark } from '../../model/source.ts';
import type { WantedSlot } from './wanted.ts';

// Pure changes to a slot's record. Together they decide which generations count as published.

/** Keeps a page of records within a row. Older generations are covered by `inherited`. */
const MAX_REPLACED = 12;

/** A first record. Any mark that is older was made under a table now lost, and may have been published. */
export function newSlotRecord(mirror: string, now: number, marks: readonly Mark[] = []): SlotRecord {
  const before = Math.max(now, ...marks.map(({ issuedAt }) => issuedAt + 1));
  return { mirror, origins: [], inherited: { before }, replaced: [], condemned: [] };
}

/** Notes where the slot now mints and mirrors, without forgetting where it did before. */
export function withDeclaration(record: SlotRecord, { declaration, mirror }: WantedSlot, now: number): SlotRecord {
  const present = digest(declaration.source);
  const former = record.origins
    .filter(({ kind, spec }) => digest({ kind, spec }) !== present)
    .map((origin) => ({ ...origin, supersededAt: origin.supersededAt ?? now }));
  const origins = [declaration.source, ...former];
  if (record.mirror === mirror) return { ...record, origins };
  const retired = (record.retired ?? []).filter(({ name }) => name !== mirror);
  return { ...record, origins, mirror, retired: [...retired, { name: record.mirror, since: now }] };
}

export function generationOf({
  generation,
  number,
  issuedAt,
  expiresAt,
  jti,
  fingerprint,
  field,
  revision,
}: Generation): Generation {
  return { generation, number, issuedAt, expiresAt, jti, fingerprint, field, revision };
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

/** The record once the mirror has been seen to hold this publication. `overlap` and `settle` run from now. */
export function withCurrent(record: SlotRecord, arn: string, seen: Generation, now: number): SlotRecord {
  const { current, intent } = record;
  const intended = intent?.generation === seen.generation && intent.number === seen.number ? intent : undefined;
  const next = current && current.generation !== seen.generation ? withReplaced(record, current, now) : record;
  // Whoever recorded an intent can no longer promote once the mirror has reached its number.
  const fenced = intent !== undefined && seen.number >= intent.number;
  return {
    ...next,
    current: { ...generationOf(seen), arn, publishedAt: intended?.at ?? seen.issuedAt, seenAt: now },
    intent: fenced ? undefined : intent,
    replaced: next.replaced.filter(({ generation }) => generation !== seen.generation),
    inherited: fenced ? { ...next.inherited, replacedAt: next.inherited.replacedAt ?? now } : next.inherited,
    purge: intended?.revokeNow ? { actor: intended.actor, reason: intended.reason } : record.purge,
  };
}

/** `inForce`: the mirror shows the record's current generation, so an earlier intent is known not to have landed. */
export function withIntent(record: SlotRecord, intent: Intent, inForce: boolean): SlotRecord {
  const unsure = !inForce && record.current ? record.intent : undefined;
  if (!unsure) return { ...record, intent, minting: undefined };
  // Any intent that it took the place of may have landed instead, and nothing shows which.
  const inherited = { before: Math.max(record.inherited.before, unsure.issuedAt) };
  return { ...withReplaced({ ...record, inherited }, unsure, intent.at), intent, minting: undefined };
}

export function withoutGeneration(record: SlotRecord, generation: string): SlotRecord {
  return {
    ...record,
    replaced: record.replaced.filter((entry) => entry.generation !== generation),
    condemned: record.condemned.filter((entry) => entry.generation !== generation),
  };
}
