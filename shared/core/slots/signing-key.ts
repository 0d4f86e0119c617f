// A cluster accepts its next signing key before it signs with it, and its last one for a while afterwards.
import { fraction } from '../../lib/hash.ts';
import { loggedReason } from '../../model/bugs.ts';
import { isRefused } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { isMinter } from '../../ports/source.ts';
import type { PassReader, PassWriter } from '../pass/roles.ts';
import type { ClusterRecord, SlotRecord } from '../store/records.ts';
import { timeToRotate } from '../store/requests.ts';
import type { WantedSlot } from '../wanted/slots.ts';

type Signing = NonNullable<ClusterRecord['signing']>;
type Current = NonNullable<SlotRecord['current']>;

/** One slot's anchor may be gone. */
const MOST_PROBES = 3;

function isSigned({ source }: WantedSlot): boolean {
  return isMinter(source) && source.signingKey !== undefined;
}

/** When a token is replaced because another key has been seen to sign since. Our own access is first. */
export function resigningTime(pass: PassReader, slot: WantedSlot, { current }: SlotRecord): number | undefined {
  const { key, seenAt = 0, changedAt = 0 } = pass.state.record?.signing ?? {};
  if (!current || current.signedBy === key || (current.signedBy === undefined && !isSigned(slot))) return undefined;
  // Safeguard: a token is replaced once another key signs.
  if (current.issuedAt >= (current.signedBy === undefined ? changedAt : seenAt)) return undefined;
  const spread = slot.credential === ACCESS_CREDENTIAL ? 0 : timeToRotate(pass.wanted.slots.size);
  const turn = changedAt + Math.round(fraction(current.generation) * spread);
  // API servers behind one address may sign with either key for a while.
  return Math.max(turn, current.publishedAt + pass.settings.minInterval);
}

async function acceptedKeys({ context, agenda }: PassReader, before: Signing | undefined): Promise<string[]> {
  // Each refusal is a line in the cluster's audit log.
  if (before?.keys.length === 0 && !agenda.asksResync) return [];
  const listed = await context
    .once('signing keys', () => context.kube.signingKeys())
    .catch((error: unknown): string[] => {
      if (isRefused(error, 403, 404)) return [];
      throw error;
    });
  return [...new Set([...(before?.keys ?? []).filter((key) => listed.includes(key)), ...listed])];
}

/** Whether only a new token can show that the key on record still signs. */
function isInDoubt(pass: PassReader, before: Signing, keys: readonly string[], tokens: readonly Current[]): boolean {
  const { key, seenAt } = before;
  return (
    keys.join() !== before.keys.join() ||
    (keys.includes(key) && keys.at(-1) !== key) ||
    (keys.length !== 1 && pass.agenda.sweeping) ||
    tokens.some(({ signedBy = key, issuedAt }) => signedBy !== key && issuedAt >= seenAt)
  );
}

async function probe(pass: PassReader, tokens: readonly [WantedSlot, Current][]): Promise<string | undefined> {
  for (const [slot, { generation }] of tokens.slice(0, MOST_PROBES)) {
    try {
      if (isMinter(slot.source)) return await slot.source.signingKey?.(pass.context, slot, generation);
    } catch (error) {
      if (!isRefused(error, 403, 404)) throw error;
    }
  }
  return undefined;
}

async function follow(pass: PassWriter, tokens: readonly [WantedSlot, Current][]): Promise<void> {
  const [before, seenAt] = [pass.state.record?.signing, pass.now()];
  const [keys, values] = [await acceptedKeys(pass, before), tokens.map(([, current]) => current)];
  if (before && !isInDoubt(pass, before, keys, values)) return;
  const isPlain = keys.length === 1 && values.every(({ signedBy = keys[0] }) => signedBy === keys[0]);
  const probes = tokens.filter(([slot]) => isSigned(slot));
  // Where only a controller can mint, the newest key is taken to sign, and the next value shows whether it does.
  const assumed = before ? keys.at(-1) : values[0]?.signedBy;
  const key = isPlain ? keys[0] : probes.length > 0 ? await probe(pass, probes) : assumed;
  if (key === undefined) return;
  const changed = before ? key !== before.key : values.some(({ signedBy = key }) => signedBy !== key);
  // Of the keys that were there from the first, any may be a former one. The sweep tries those.
  const order = before || !keys.includes(key) ? keys : [...keys.filter((other) => other !== key), key];
  pass.state.update({ signing: { keys: order, key, seenAt, changedAt: changed ? seenAt : before?.changedAt } });
  if (changed) pass.note({ actor: SCHEDULE_ACTOR, action: 'rekeyed', reason: 'it signs tokens with another key' });
}

function signedTokensOf({ state, wanted }: PassReader): [WantedSlot, Current][] {
  return [...wanted.slots.values()].flatMap((slot): [WantedSlot, Current][] => {
    const { current, paused } = state.slots.get(slot.credential) ?? {};
    const signed = current?.signedBy !== undefined || isSigned(slot);
    return current && signed && !paused && current.former === undefined ? [[slot, current]] : [];
  });
}

export async function readKeysAhead(pass: PassReader): Promise<void> {
  if (signedTokensOf(pass).length > 0) await acceptedKeys(pass, pass.state.record?.signing);
}

/** Records which key signs. Trouble here waits for the next resync. */
export async function followSigningKey(pass: PassWriter): Promise<void> {
  const { deps, name } = pass;
  const tokens = signedTokensOf(pass);
  if (tokens.length === 0) return;
  await follow(pass, tokens).catch((error: unknown) => {
    deps.log.warn('its signing keys were not read', { cluster: name, reason: loggedReason(deps.log, error) });
  });
}
