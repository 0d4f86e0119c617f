import * as z from 'zod';
import { reasonOf } from '../../model/errors.ts';

/** In the order in which they are shown. */
export const LINKS = [
  'queue',
  'tick',
  'sweep',
  'mirror',
  'events',
  'token',
  'delivery',
  'rotation',
  'revocation',
  'cleanup',
  'api',
  'alarms',
  'subscriber',
  'notices',
] as const;
export type Link = (typeof LINKS)[number];

export const checkSchema = z.object({
  link: z.enum(LINKS),
  /** `skipped`: nothing was seen either way. */
  state: z.enum(['passed', 'failed', 'skipped']),
  /** What was seen. For a failure, the cause and then the fix. */
  detail: z.string(),
});
export type Check = z.infer<typeof checkSchema>;

export function skipped(detail: string, ...links: Link[]): Check[] {
  return links.map((link) => ({ link, state: 'skipped', detail }));
}

/** A proof says what it saw, or why it cannot tell, or throws. */
export type Proof = string | { skipped: string };

export function prove(link: Link, proof: () => Promise<Proof>): Promise<Check> {
  return proof().then(
    (seen): Check =>
      typeof seen === 'string'
        ? { link, state: 'passed', detail: seen }
        : { link, state: 'skipped', detail: seen.skipped },
    (error: unknown): Check => ({ link, state: 'failed', detail: reasonOf(error) }),
  );
}
