import { DAY, HOUR, MINUTE } from '../../shared/model/duration.ts';
import { MARK, mirrorMarks } from '../../shared/model/marks.ts';

// What the tables of the pure decisions share. A row states only how it differs from a healthy slot.

/** In a module, a write to any part of the result throws. */
export function deepFreeze<T>(value: T): T {
  // The bytes of a typed array cannot be frozen.
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return value;
  Object.values(value).forEach(deepFreeze);
  return Object.freeze(value);
}

export const NOW = Date.UTC(2030, 0, 1, 12);
export const SETTINGS = deepFreeze({
  settle: MINUTE,
  minInterval: 5 * MINUTE,
  removeAfter: DAY,
  maxRemovals: 2,
  teams: [{ name: 'web' }],
});
export const MOMENT = deepFreeze({ now: NOW, settings: SETTINGS, deployment: { name: 'wheel', owner: 'us' } });

function neverCalled() {
  throw new Error('a decision called its source');
}

export const SOURCES = {
  revocable: { mint: neverCalled, list: neverCalled, revoke: neverCalled },
  expiring: { mint: neverCalled },
  read: { read: neverCalled },
};

export const ASKER = { actor: 'ann', reason: 'she asked' };
export const request = (action, more = {}) => ({ id: action, at: NOW - 1, ...ASKER, action, ...more });
export const mark = (generation, more = {}) => ({
  generation,
  issuedAt: NOW - HOUR,
  expiresBy: NOW + DAY,
  handle: { id: generation },
  ...more,
});

const SLOT = { credential: 'ci', cluster: 'hub', mirror: 'ci/hub' };

/**
 * A slot whose generation `new` has been in force for an hour, with a day to live, but for what is given.
 * `current: null` and `head: null` leave those out.
 */
export function slotView({ slot, declaration, source = 'revocable', record, current, head, tags, ...view } = {}) {
  const since = NOW - HOUR;
  const times = { issuedAt: since, publishedAt: since, seenAt: since, expiresAt: NOW + DAY };
  const inForce = { generation: 'new', number: 2, arn: 'arn', fingerprint: 'same', ...times, ...current };
  const ours = { ...mirrorMarks(MOMENT.deployment, SLOT), [MARK.paused]: record?.paused, ...tags };
  const present = Object.fromEntries(Object.entries(ours).filter(([, value]) => value !== undefined));
  return deepFreeze({
    slot: { ...SLOT, declaration: { name: 'ci', ...declaration }, source: SOURCES[source], ...slot },
    record: {
      mirror: SLOT.mirror,
      origins: [],
      inherited: { before: NOW - 7 * DAY },
      current: current === null ? undefined : inForce,
      replaced: [],
      condemned: [],
      ...record,
    },
    requests: [],
    head: head === null ? undefined : { arn: 'arn', currentVersion: 'version', tags: present, ...head },
    mirror: 'inForce',
    fingerprint: 'same',
    marks: source === 'revocable' && current !== null ? [mark('new')] : [],
    partlyListed: false,
    ...view,
  });
}
