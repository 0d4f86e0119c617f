import { describe, expect, test } from '@jest/globals';
import { cachingReader } from '../../library/cache.ts';
import { HOUR, MINUTE, SECOND, timestamp } from '../../shared/model/duration.ts';

function setUp(lifetime: number | undefined, maxAge = 5 * MINUTE) {
  const mirror = { now: 0, number: 1, expiresAt: lifetime, reads: 0, down: false };
  const read = async () => {
    mirror.reads++;
    if (mirror.down) throw new Error('no answer');
    const { number, expiresAt } = mirror;
    const fields = { token: `token-${number}` };
    const stored = { ...fields, ...(expiresAt && { expiresAt: timestamp(expiresAt) }) };
    return { arn: 'arn', number, generation: `g${number}`, fields, stored };
  };
  const clock = { now: () => mirror.now, sleep: async (milliseconds: number) => (mirror.now += milliseconds) };
  return { mirror, reader: cachingReader(read, maxAge, clock) };
}

describe('the caching reader', () => {
  test('shares one read among callers, and reads again after maxAge', async () => {
    const { mirror, reader } = setUp(undefined);
    await Promise.all([reader.get(), reader.get(), reader.get()]);
    Object.assign(mirror, { now: 5 * MINUTE - 1, number: 2 });
    expect([(await reader.get()).text('token'), mirror.reads]).toEqual(['token-1', 1]);
    mirror.now++;
    expect([(await reader.get()).text('token'), mirror.reads]).toEqual(['token-2', 2]);
  });

  test('reads again before expiry, however long maxAge is', async () => {
    const { mirror, reader } = setUp(HOUR, Infinity);
    expect((await reader.get()).expiresAt).toEqual(new Date(HOUR));
    Object.assign(mirror, { now: 31 * MINUTE, number: 2, expiresAt: 2 * HOUR });
    expect((await reader.get()).generation).toBe('g2');
  });

  test('answers a storm of 401s with one read, a second after the last', async () => {
    const { mirror, reader } = setUp(HOUR);
    const refused = await reader.get();
    mirror.number = 2;
    const storm = await Promise.all(Array.from({ length: 50 }, () => reader.refresh(refused)));
    const late = await reader.refresh(refused);
    expect(new Set([...storm, late].map(({ generation }) => generation))).toEqual(new Set(['g2']));
    expect([mirror.reads, mirror.now]).toEqual([2, SECOND]);
  });

  test('never goes back to an earlier publication', async () => {
    const { mirror, reader } = setUp(HOUR);
    mirror.number = 2;
    await reader.get();
    mirror.number = 1;
    expect((await reader.refresh()).generation).toBe('g2');
  });

  test('outlasts an outage while the value does, and no longer', async () => {
    const { mirror, reader } = setUp(HOUR);
    await reader.get();
    Object.assign(mirror, { now: 59 * MINUTE, down: true });
    expect([(await reader.get()).generation, (await reader.get()).generation, mirror.reads]).toEqual(['g1', 'g1', 2]);
    await expect(reader.refresh()).rejects.toThrow('no answer');
    mirror.now = HOUR;
    await expect(reader.get()).rejects.toThrow('no answer');
    mirror.down = false;
    await expect(reader.get()).rejects.toThrow('expired at 1970-01-01T01:00:00Z');
  });
});
