import { describe, expect, test } from '@jest/globals';
import { decideRevocations } from '../../shared/core/slots/decide-revocations.ts';
import { DAY, HOUR, MINUTE } from '../../shared/model/duration.ts';
import { SCHEDULE_ACTOR } from '../../shared/model/history.ts';
import { ACCESS_CREDENTIAL } from '../../shared/model/names.ts';
import { ASKER, mark, MOMENT, NOW, request, SETTINGS, slotView } from '../support/decisions.ts';

const { settle } = SETTINGS;

function rules(title, rows) {
  describe(title, () => {
    test.each(rows)('%s', (_sentence, seen, expected) => {
      const { now, onceMoved, expired, nextAt } = decideRevocations(slotView(seen), MOMENT);
      const brief = ({ generation, actor, reason, confirm }) => ({ generation, actor, reason, confirm });
      expect({
        now: now.map(brief),
        onceMoved: onceMoved.map(({ revocation }) => brief(revocation)),
        expired: expired.map(({ generation }) => generation),
        nextAt,
      }).toEqual({ now: [], onceMoved: [], expired: [], ...expected });
    });
  });
}

const NOTHING = {};
const OLD = { generation: 'old', number: 1, issuedAt: NOW - DAY, expiresAt: NOW + HOUR, replacedAt: NOW - HOUR };
const INTENT = { generation: 'next', number: 3, at: NOW };
const NO_VALUE = { current: null, mirror: 'missing', marks: [mark('old', { issuedAt: OLD.issuedAt })] };
const SWEEP = { requests: [request('sweep')] };

/** Beside the generation in force, the source lists `old`, which was replaced an hour ago. */
const replaced = ({ old, listed, record, overlap, declaration, ...seen } = {}) => ({
  marks: [mark('new'), mark('old', { issuedAt: OLD.issuedAt, ...listed })],
  record: { replaced: [{ ...OLD, ...old }], ...record },
  declaration: { overlap, ...declaration },
  ...seen,
});
/** The same, but the record does not know `old`. */
const stray = ({ record, ...seen } = {}) => replaced({ record: { replaced: [], ...record }, ...seen });

const unasked = (reason) => [{ generation: 'old', actor: SCHEDULE_ACTOR, reason: expect.stringContaining(reason) }];
const ONCE_MOVED = { onceMoved: unasked('it was replaced, and the overlap') };
const UNPUBLISHED = { now: unasked('it was never published') };
const ordered = (why, ...generations) => ({
  now: generations.map((generation) => ({ generation, ...why, confirm: true })),
});

rules('the generations in use stay', [
  ['the one in force', { declaration: { overlap: 0 } }, NOTHING],
  ['the one in force, even expired and in a sweep', { ...SWEEP, marks: [mark('new', { expiresBy: 0 })] }, NOTHING],
  ['one that is being minted', stray({ record: { minting: { generation: 'old' } } }), NOTHING],
  ['one that is being published', stray({ ...SWEEP, listed: { expiresBy: 0 }, record: { intent: OLD } }), NOTHING],
]);

rules('a replaced generation', [
  ['goes after overlap, once the deliveries have moved', replaced({ overlap: HOUR }), ONCE_MOVED],
  ['waits for overlap', replaced({ overlap: HOUR + 1 }), { nextAt: NOW + 1 }],
  [
    'waits for settle, from when the new one was seen',
    replaced({ overlap: 0, current: { seenAt: NOW } }),
    { nextAt: NOW + settle },
  ],
  ['is left to expire if there is no overlap', replaced(), NOTHING],
  [
    'goes with no overlap if it never expires',
    replaced({ old: { expiresAt: undefined }, listed: { expiresBy: undefined } }),
    ONCE_MOVED,
  ],
  ['stays while nothing is in force', replaced({ overlap: 0, ...NO_VALUE }), NOTHING],
  ['stays while the slot is paused', replaced({ overlap: 0, record: { paused: 'paused' } }), NOTHING],
  ['is not marked twice', replaced({ overlap: 0, record: { condemned: [OLD] } }), NOTHING],
  [
    'sets the next look, if it is the first to be ripe',
    replaced({ overlap: HOUR + 1, marks: [mark('new'), mark('old'), mark('young', { issuedAt: NOW })] }),
    { nextAt: NOW + 1 },
  ],
]);

const INHERITED = { inherited: { before: NOW - HOUR, replacedAt: NOW - HOUR } };
const ACCESS = { slot: { credential: ACCESS_CREDENTIAL }, record: { inherited: { before: NOW } } };
rules('a mark that the record does not know', [
  ['was never published, so it goes without waiting for deliveries', stray({ overlap: DAY }), UNPUBLISHED],
  ['waits for settle, from its issue', stray({ listed: { issuedAt: NOW } }), { nextAt: NOW + settle }],
  ['goes even while the slot is paused', stray({ record: { paused: 'paused' } }), UNPUBLISHED],
  ['goes even before the first value', stray(NO_VALUE), UNPUBLISHED],
  ['counts as published if it is older than the record', stray({ overlap: HOUR, record: INHERITED }), ONCE_MOVED],
  [
    'then stays until something has replaced it',
    stray({ overlap: 0, record: { inherited: { before: NOW } } }),
    NOTHING,
  ],
  ['goes, however old, if `clusters add` minted it', stray(ACCESS), UNPUBLISHED],
  ['but not if a pass minted that access', stray({ ...ACCESS, listed: { fingerprint: 'same' } }), NOTHING],
]);

rules('nothing goes unasked while the mirror may yet change', [
  ['an intent is open', stray({ record: { intent: INTENT } }), NOTHING],
  ...['missing', 'lagging', 'overwritten', 'deleted', 'unclaimed', 'foreign'].map((mirror) => [
    `the mirror is ${mirror}`,
    stray({ mirror }),
    NOTHING,
  ]),
  ...['lagging', 'deleted'].map((mirror) => [
    `the mirror is ${mirror}, before the first value`,
    stray({ mirror, current: null }),
    NOTHING,
  ]),
]);

const EXPIRED = { expiresAt: NOW - settle };
rules('the mark of an expired value', [
  ['is deleted in a sweep, and not revoked', replaced({ ...SWEEP, overlap: 0, old: EXPIRED }), { expired: ['old'] }],
  ['is left until a sweep', replaced({ overlap: 0, old: EXPIRED }), NOTHING],
  ['is given settle, for a slow clock', replaced({ ...SWEEP, old: { expiresAt: NOW - settle + 1 } }), NOTHING],
  [
    'goes by its own date if none is on record',
    stray({ ...SWEEP, listed: { expiresBy: NOW - settle } }),
    { expired: ['old'] },
  ],
  [
    'is deleted whatever the mirror shows',
    replaced({ ...SWEEP, old: EXPIRED, mirror: 'lagging' }),
    { expired: ['old'] },
  ],
]);

const REVOKED = { actor: SCHEDULE_ACTOR, reason: 'the slot is revoked' };
const revoked = ({ record, ...seen } = {}) => replaced({ record: { paused: 'revoked', ...record }, ...seen });
rules('a revoked or ended slot', [
  ['loses every generation, the one in force too', revoked(), ordered(REVOKED, 'new', 'old')],
  ['in the name of whoever asked', revoked({ record: { purge: ASKER } }), ordered(ASKER, 'new', 'old')],
  ['also those that the list leaves out', revoked({ marks: [] }), ordered(REVOKED, 'old', 'new')],
  [
    'whatever the mirror shows',
    revoked({ mirror: 'lagging', record: { intent: INTENT } }),
    ordered(REVOKED, 'new', 'old', 'next'),
  ],
  [
    'from endsAt on',
    replaced({ declaration: { endsAt: NOW } }),
    ordered({ ...REVOKED, reason: 'the credential has ended' }, 'new', 'old'),
  ],
  ['and not before', replaced({ declaration: { endsAt: NOW + 1 } }), NOTHING],
  ['has nothing to revoke if it is only read', revoked({ source: 'read', marks: [] }), NOTHING],
]);

const PURGE = { purge: ASKER };
const revoke = (generation) => ({ requests: [request('revokeGeneration', { generation })] });
rules('an order', [
  [
    'to purge skips settle, overlap and deliveries',
    replaced({ overlap: DAY, current: { seenAt: NOW }, record: PURGE }),
    ordered(ASKER, 'old'),
  ],
  ['to purge covers what the list leaves out', replaced({ marks: [], record: PURGE }), ordered(ASKER, 'old')],
  ['to purge passes over read values', replaced({ marks: [], old: { revision: '1' }, record: PURGE }), NOTHING],
  ['to purge waits for an open intent', replaced({ record: { ...PURGE, intent: INTENT } }), NOTHING],
  [
    'to purge comes before one for a generation',
    replaced({ ...revoke('old'), record: { purge: { ...ASKER, actor: 'bob' } } }),
    ordered({ ...ASKER, actor: 'bob' }, 'old'),
  ],
  [
    'for an earlier generation takes it at once, and once',
    replaced({ ...revoke('old'), overlap: MINUTE }),
    ordered(ASKER, 'old'),
  ],
  ['for the generation in force waits until that is replaced', replaced(revoke('new')), NOTHING],
  ['for an unknown generation takes nothing', replaced(revoke('other')), NOTHING],
  [
    'makes a routine revocation a confirmed one',
    replaced({ record: { ...PURGE, condemned: [OLD] } }),
    ordered(ASKER, 'old'),
  ],
  [
    'is not repeated while it is being confirmed',
    replaced({ record: { ...PURGE, condemned: [{ ...OLD, confirm: true }] } }),
    NOTHING,
  ],
]);
