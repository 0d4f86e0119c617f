import { expect, test } from '@jest/globals';
import { renewalTime } from '../../shared/core/slots/renewal.ts';
import { fraction } from '../../shared/lib/hash.ts';
import { HOUR, MINUTE, SECOND } from '../../shared/model/duration.ts';
import { deepFreeze, SETTINGS } from '../support/decisions.ts';

// The value is issued at midnight, UTC, for 100 hours, so an hour is a hundredth of its life.
const ISSUED = Date.UTC(2030, 0, 1);
const hour = (count) => ISSUED + count * HOUR;
const SPREAD = fraction('new');

/** Jitter brings a wait forward by up to 5%. */
const after = (hours) => Math.round(hour(hours * (1 - 0.05 * SPREAD)));
/** Jitter picks a time in the first half of a window, which lasts two hours. */
const inWindowAt = (opening) => Math.round(hour(opening + SPREAD));
const window = (cron, timeZone = 'UTC') => ({ cron, timeZone, duration: 2 * HOUR });

function renewal({ current, now = ISSUED, ...declaration }) {
  const inForce = { generation: 'new', issuedAt: ISSUED, publishedAt: ISSUED, expiresAt: hour(100), ...current };
  return renewalTime(deepFreeze(declaration), deepFreeze(inForce), SETTINGS, now);
}

test.each([
  ['by default, at 66% of the lifetime', {}, after(66)],
  ['the lifetime is the granted one, not the asked one', { ttl: 1000 * HOUR }, after(66)],
  ['renewAt may be a share', { renewAt: { share: 0.25 } }, after(25)],
  ['renewAt may be a duration', { renewAt: { after: 10 * HOUR } }, after(10)],
  ['a duration that does not fit the lifetime gives way to the default', { renewAt: { after: 100 * HOUR } }, after(66)],
  ['renewAt may be later than 90%', { renewAt: { share: 0.99 } }, after(99)],

  ['never, if the value does not expire', { current: { expiresAt: undefined } }, undefined],
  ['never, if it lasts to within 5 s of endsAt', { endsAt: hour(100) + 5 * SECOND }, undefined],
  ['as usual, if endsAt is later than that', { endsAt: hour(100) + 5 * SECOND + 1 }, after(66)],

  ['no sooner than minInterval after its publication', { current: { publishedAt: hour(70) } }, hour(70) + 5 * MINUTE],
  ['minInterval does not hold it past 90%', { current: { publishedAt: hour(95) } }, hour(90)],

  ['in the next window', { window: window('0 2 * * *') }, inWindowAt(74)],
  ["by the window's time zone", { window: window('0 2 * * *', 'America/New_York') }, inWindowAt(79)],
  [
    'on time, if a window is open then',
    { window: { ...window('0 12 * * *'), duration: 7 * HOUR }, current: { publishedAt: hour(66) } },
    hour(66) + 5 * MINUTE,
  ],
  ['in the window after one that was missed', { window: window('0 2,10 * * *'), now: hour(77) }, inWindowAt(82)],
  ['a window does not hold it past 90%', { window: window('0 0 1 6 *') }, hour(90)],
  ['nor does one that never opens', { window: window('0 0 30 2 *') }, hour(90)],
  ['nor past a renewAt that is later than 90%', { window: window('0 0 1 6 *'), renewAt: { share: 0.95 } }, hour(95)],
])('%s', (_sentence, seen, expected) => {
  expect(renewal(seen)).toBe(expected);
});

test('values minted together are renewed apart, and never late', () => {
  const times = Array.from({ length: 50 }, (_, index) => renewal({ current: { generation: String(index) } }));
  expect(new Set(times).size).toBe(times.length);
  expect(times.filter((time) => time > hour(66) || time < hour(66 * 0.95))).toEqual([]);
});
