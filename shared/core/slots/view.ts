import type { Fields } from '../../model/fields.ts';
import type { Deployment } from '../../model/names.ts';
import type { Settings } from '../../model/settings.ts';
import type { SecretHead } from '../../ports/services/secrets.ts';
import {
  canRevoke,
  isMinter,
  type Mark,
  type Minter,
  type Reading,
  type RevocableMinter,
  type SlotRef,
} from '../../ports/source.ts';
import type { Generation, Intent, Request, SlotRecord } from '../store/records.ts';
import { withCurrent } from '../store/slot-record.ts';
import type { WantedSlot } from '../wanted/slots.ts';

export interface Moment {
  now: number;
  settings: Settings;
  deployment: Deployment;
}

/** A mark, with the way back to the source that listed it. */
export interface ListedMark extends Mark {
  source: RevocableMinter;
  ref: SlotRef;
}

/** How the mirror stands to the slot's record. */
export type MirrorState =
  | 'missing'
  /** It shows the record's current generation. */
  | 'inForce'
  /** It shows less than the record knows, and may only be slow. */
  | 'lagging'
  /** It is marked as the slot's, but empty or holding a value that we did not put in force. */
  | 'overwritten'
  | 'deleted'
  /** It is not marked as the slot's, and may be taken over. */
  | 'unclaimed'
  | 'foreign';

/** All that a decision about one slot rests on. It never changes: a step that learns or does something gives a new one. */
export type SlotView = Readonly<{
  slot: WantedSlot;
  record: Readonly<SlotRecord>;
  requests: readonly Request[];
  head: SecretHead | undefined;
  mirror: MirrorState;
  /** A digest of all that a value depends on. */
  fingerprint: string;
  marks: readonly ListedMark[];
  /** A place where the slot minted before could not be listed. */
  partlyListed: boolean;
  /** When its cluster last announced other certificate authorities. */
  bundleAt?: number | undefined;
  /** When the token in force is replaced, since another key signs now. */
  resignAt?: number | undefined;
  /** The type of the Secret that a read source is. */
  sourceType?: string | undefined;
  /** What is wrong with the account or other objects that values depend on. */
  drift?: string | undefined;
  /** The source's refusal of the generation in force. */
  rejected?: string | undefined;
  /** A read source's value, when it differs from the mirror's. */
  changed?: Reading | undefined;
  /** What this pass has published. */
  published?: Fields | undefined;
  /** The recorded intent that the mirror has just been seen to hold, which history does not have yet. */
  landed?: Intent | undefined;
}>;

export function withRecord(view: SlotView, change: Partial<SlotRecord>): SlotView {
  return { ...view, record: { ...view.record, ...change } };
}

/** The view once the mirror has been seen to hold this publication. */
export function withPublication(view: SlotView, arn: string, seen: Generation, now: number): SlotView {
  const { intent } = view.record;
  const landed = intent?.generation === seen.generation && intent.number === seen.number ? intent : undefined;
  return { ...view, record: withCurrent(view.record, arn, seen, now), mirror: 'inForce', landed };
}

/** Whom to ask whether a generation works: the source that lists it, or the slot's own if that keeps no list. */
export function issuerOf({ slot, marks }: SlotView, generation: string): { source: Minter; ref: SlotRef } | undefined {
  const { source } = slot;
  const mark = marks.find((listed) => listed.generation === generation);
  return mark ?? (isMinter(source) && !canRevoke(source) ? { source, ref: slot } : undefined);
}
