import { createHmac, hash, timingSafeEqual } from 'node:crypto';
import { MINUTE, SECOND } from '../../model/duration.ts';
import type { RouteRequest } from '../../model/messages/route.ts';
import type { Webhook } from '../../model/webhook.ts';

const TOLERANCE = 5 * MINUTE;

/** Gives the id of a message that one of the keys has signed, or says why it is not believed. */
type Scheme = (request: RouteRequest, keys: readonly string[], now: number) => { id: string } | { doubt: string };

function isSigned(keys: Buffer[], content: Uint8Array, offered: string[], spell: (mac: Buffer) => string): boolean {
  const given = offered.map((signature) => Buffer.from(signature));
  // Anyone can sign with an empty key.
  return keys
    .filter((key) => key.length > 0)
    .map((key) => Buffer.from(spell(createHmac('sha256', key).update(content).digest())))
    .some((right) => given.some((signature) => signature.length === right.length && timingSafeEqual(signature, right)));
}

const standard: Scheme = ({ headers, body }, keys, now) => {
  const { 'webhook-id': id = '', 'webhook-timestamp': time = '', 'webhook-signature': signatures = '' } = headers;
  // A dot would let the signed text be split in another place.
  if (!/^[^.]{1,256}$/.test(id)) return { doubt: 'webhook-id is missing, over 256 characters, or holds a dot' };
  if (!/^\d+$/.test(time) || Math.abs(Number(time) * SECOND - now) > TOLERANCE) {
    return { doubt: 'webhook-timestamp is not within five minutes of now, in seconds' };
  }
  const secrets = keys.map((key) => Buffer.from(key.trim().replace(/^whsec_/, ''), 'base64'));
  const content = Buffer.concat([Buffer.from(`${id}.${time}.`), body]);
  const signed = isSigned(secrets, content, signatures.split(/,? /), (mac) => `v1,${mac.toString('base64')}`);
  return signed ? { id } : { doubt: 'webhook-signature matches no key' };
};

/** GitHub signs the body alone, so nothing else can tell one message from another. */
const github: Scheme = ({ headers, body }, keys) => {
  const secrets = keys.map((key) => Buffer.from(key.trim()));
  const signed = isSigned(
    secrets,
    body,
    [headers['x-hub-signature-256'] ?? ''],
    (mac) => `sha256=${mac.toString('hex')}`,
  );
  return signed ? { id: hash('sha256', body) } : { doubt: 'X-Hub-Signature-256 matches no key' };
};

export const schemes: Record<Webhook['scheme'], Scheme> = { standard, github };
