import { isAtRisk, isCertificateEnding } from '../slots/renewal.ts';
import type { DeliveryRecord, Generation, SlotRecord } from '../store/records.ts';
import { isVoid } from './slot.ts';

/** The share of its life that a value has left when it is halfway from the default renewal to its expiry. */
const DEFAULT_LAST_SHARE = 0.17;

/** One value that a delivery's consumers have. */
export interface HeldValue {
  generation: string;
  /** Its slot's note of it. There is none once it has been replaced and has ended. */
  known: Generation | undefined;
  expiresAt: number | undefined;
  isCurrent: boolean;
  isRevoked: boolean;
}

function heldValue(generation: string, record: DeliveryRecord, source: SlotRecord | undefined): HeldValue {
  const isCurrent = source?.current?.generation === generation;
  const known = isCurrent ? source.current : source?.replaced.find((entry) => entry.generation === generation);
  const noted = record.contains?.generation === generation ? record.contains.expiresAt : undefined;
  const isRevoked =
    source?.refused?.includes(generation) === true ||
    source?.condemned.some((entry) => entry.generation === generation && entry.deleted) === true ||
    (isCurrent && isVoid(source));
  return { generation, known, expiresAt: known?.certificate?.to ?? known?.expiresAt ?? noted, isCurrent, isRevoked };
}

/** What a delivery's objects hold. */
export function writtenValue(
  record: DeliveryRecord | undefined,
  source: SlotRecord | undefined,
): HeldValue | undefined {
  const generation = (record?.contains ?? record?.holds)?.generation;
  return record && record.yieldsTo === undefined && generation !== undefined
    ? heldValue(generation, record, source)
    : undefined;
}

/** The unrevoked value that ends first. Until a rollout is done, pods still have the one before the written one. */
export function firstToExpire(
  record: DeliveryRecord | undefined,
  source: SlotRecord | undefined,
): HeldValue | undefined {
  const written = writtenValue(record, source);
  if (!record || !written || written.isRevoked) return undefined;
  if (!record.holds || record.holds.generation === written.generation) return written;
  const before = heldValue(record.holds.generation, record, source);
  return !before.isRevoked && (before.expiresAt ?? Infinity) < (written.expiresAt ?? Infinity) ? before : written;
}

/** The current value is at risk when its slot is. An earlier one is, once as little of its life is left. */
export function isHeldAtRisk(held: HeldValue, source: SlotRecord | undefined, now: number): boolean {
  const { known, expiresAt, isCurrent } = held;
  if (known?.certificate) return isCertificateEnding(known, now);
  if (source && isCurrent) return isAtRisk(source, now);
  if (expiresAt === undefined) return false;
  const { current, renewAt } = source ?? {};
  const currentLife = current?.expiresAt === undefined ? 0 : current.expiresAt - current.issuedAt;
  const lastShare =
    current?.expiresAt !== undefined && renewAt !== undefined && currentLife > 0
      ? Math.max(current.expiresAt - renewAt, 0) / 2 / currentLife
      : DEFAULT_LAST_SHARE;
  return expiresAt - now <= lastShare * (known ? expiresAt - known.issuedAt : currentLife);
}
