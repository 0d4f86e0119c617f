import { Cron } from 'croner';
import { fraction } from '../../lib/hash.ts';
import { DAY, SECOND } from '../../model/duration.ts';
import type { Settings } from '../../model/settings.ts';
import type { SlotDeclaration } from '../../model/slot.ts';
import type { SlotRecord } from '../store/records.ts';

const DEFAULT_SHARE = 0.66;
/** Renewals come early by up to this share of the wait, so that a fleet minted together drifts apart. */
const JITTER = 0.05;
/** Neither a window nor `minInterval` holds a renewal past this share of the lifetime. */
const LAST_SHARE = 0.9;

type Current = NonNullable<SlotRecord['current']>;

/** Without a generation, it is renewed with no jitter. */
type Timed = Pick<Current, 'issuedAt' | 'expiresAt' | 'publishedAt'> & { generation?: string };

function inWindow(window: NonNullable<SlotDeclaration['window']>, from: number, spread: number): number {
  const opening = new Cron(window.cron, { timezone: window.timeZone }).nextRun(new Date(from - window.duration));
  return opening ? opening.getTime() + (spread * window.duration) / 2 : Infinity;
}

/** When the generation in force is to be renewed, going by what the source granted. Undefined: never. */
export function renewalTime(
  { renewAt, window, endsAt }: SlotDeclaration,
  { generation, issuedAt, expiresAt, publishedAt }: Timed,
  settings: Settings,
  now: number,
): number | undefined {
  if (expiresAt === undefined || (endsAt !== undefined && expiresAt >= endsAt - 5 * SECOND)) return undefined;
  const lifetime = expiresAt - issuedAt;
  const asked = renewAt && ('share' in renewAt ? renewAt.share * lifetime : renewAt.after);
  // A duration was chosen with the asked lifetime in mind, and may not fit the granted one.
  const wait = asked !== undefined && asked < lifetime ? asked : DEFAULT_SHARE * lifetime;
  const spread = generation === undefined ? 0 : fraction(generation);
  const wanted = Math.max(issuedAt + wait * (1 - JITTER * spread), publishedAt + settings.minInterval);
  const allowed = window ? Math.max(wanted, inWindow(window, Math.max(wanted, now), spread)) : wanted;
  return Math.round(Math.min(allowed, issuedAt + Math.max(LAST_SHARE * lifetime, wait)));
}

/** Past renewal, and halfway from there to expiry. */
export function isAtRisk({ current, renewAt, paused }: SlotRecord, now: number): boolean {
  if (current?.expiresAt === undefined || renewAt === undefined || paused === 'revoked') return false;
  return now > (renewAt + current.expiresAt) / 2;
}

/** A read certificate has 14 days left, or a fifth of its life if that is less. Nothing of ours will renew it. */
export function isCertificateEnding({ certificate }: Pick<Current, 'certificate'>, now: number): boolean {
  return (
    certificate !== undefined && certificate.to - now <= Math.min(14 * DAY, (certificate.to - certificate.from) / 5)
  );
}
