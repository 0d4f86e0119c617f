import { describe, expect, test } from '@jest/globals';
import { decideSlot } from '../../shared/core/slots/decide.ts';
import { sharingDigest } from '../../shared/core/slots/mirror.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../shared/model/duration.ts';
import { SCHEDULE_ACTOR } from '../../shared/model/history.ts';
import { MARK } from '../../shared/model/marks.ts';
import { ASKER, mark, MOMENT, NOW, request, SETTINGS, slotView } from '../support/decisions.ts';

const step = (action, words, more = {}) => ({ do: action, reason: expect.stringContaining(words), ...more });
const scheduled = (words, more = {}) => step('publish', words, { actor: SCHEDULE_ACTOR, ...more });
const replace = (words, more = {}) => scheduled(words, { repair: true, ...more });
const ASKED = { do: 'publish', ...ASKER };
const CONFIGURE = step('configure', 'tags or key differ');
const REPAIR = step('repair', 'the account is gone');

const EMPTY = { current: null, head: null, mirror: 'missing' };
const DRIFT = { drift: 'the account is gone' };
const DUE = { issuedAt: NOW - DAY, expiresAt: NOW + HOUR };
const MINTING = { generation: 'next', fingerprint: 'same', since: NOW };
const STALE_INTENT = { generation: 'next', number: 3, at: NOW - SETTINGS.settle };
const URGENT = request('rotate', { urgent: true });
const FORCE = request('rotate', { force: true });
const reading = (text) => ({ source: 'read', changed: { fields: { value: Buffer.from(text) } } });

function rules(title, rows) {
  describe(title, () => {
    test.each(rows)('%s', (_sentence, seen, steps) => expect(decideSlot(slotView(seen), MOMENT)).toEqual(steps));
  });
}

/** Each row is seen together with all that the rows below it saw, and wins. */
function precedence(title, ranks) {
  const merge = (a, b) => ({
    ...a,
    ...b,
    current: { ...a.current, ...b.current },
    record: { ...a.record, ...b.record },
    requests: [...(a.requests ?? []), ...(b.requests ?? [])],
  });
  const seenFrom = (index) => ranks.slice(index).reduceRight((all, [, seen]) => merge(all, seen), {});
  rules(
    title,
    ranks.map(([name, , expected], index) => [`${index + 1}. ${name}`, seenFrom(index), [expected]]),
  );
}

rules('a healthy slot', [
  ['needs nothing', {}, []],
  ['needs no mark if its source keeps no list', { source: 'expiring' }, []],
  ['needs nothing while its read source is unchanged', { source: 'read' }, []],
]);

const BUSY = { ...DRIFT, requests: [URGENT, request('rollback', { generation: 'old' })], tags: { [MARK.home]: 'x' } };
rules('an obstacle is the only step', [
  ['badDeclaration: it fails', { ...BUSY, slot: { problem: 'a bad name' } }, [step('fail', 'a bad name')]],
  ...['foreign', 'lagging', 'deleted'].map((mirror) => [
    `badDeclaration comes before a ${mirror} mirror`,
    { mirror, slot: { problem: 'a bad name' } },
    [step('fail', 'a bad name')],
  ]),
  ["foreignMirror: another slot's is left alone", { ...BUSY, mirror: 'foreign' }, [step('fail', 'another slot')]],
  [
    "foreignMirror: someone else's value needs mirror.import",
    { ...BUSY, mirror: 'foreign', head: { tags: {} } },
    [step('fail', 'mirror.import: true')],
  ],
  ['laggingMirror: it waits', { ...BUSY, mirror: 'lagging' }, [step('wait', 'its last publication')]],
  ['deletedMirror: it is restored', { ...BUSY, mirror: 'deleted' }, [step('restore', 'scheduled for deletion')]],
]);

const JUST_PUBLISHED = { publishedAt: NOW - MINUTE };
rules('reasons to publish', [
  ['rotationOrdered: an urgent one skips minInterval', { current: JUST_PUBLISHED, requests: [URGENT] }, [ASKED]],
  [
    'rotationOrdered: so does revoke-now',
    { current: JUST_PUBLISHED, requests: [request('rotate', { revokeNow: true })] },
    [ASKED],
  ],
  [
    'rotationOrdered: the generation in force is replaced before it is revoked',
    { requests: [request('revokeGeneration', { generation: 'new' })] },
    [ASKED],
  ],
  ['rotationOrdered: an earlier one is not', { requests: [request('revokeGeneration', { generation: 'old' })] }, []],
  ['rotationOrdered: a read source has nothing to rotate', { source: 'read', requests: [URGENT] }, []],

  ['noValue: a new slot gets its first', EMPTY, [scheduled('first value')]],
  [
    'noValue: a secret that exists is claimed first, and tagged after',
    { current: null, mirror: 'unclaimed', head: { tags: {} } },
    [step('claim', 'exists already'), scheduled('taking over the secret'), CONFIGURE],
  ],
  ['noValue: a missing mirror is made again', { mirror: 'missing', head: null }, [replace('the mirror is missing')]],
  ['noValue: an overwritten mirror gets a new value', { mirror: 'overwritten' }, [replace('changed by someone else')]],

  ["nameMoved: a former cluster's value is replaced", { current: { former: 'hub~1' } }, [replace('another cluster')]],

  ['declarationChanged: a minted value is replaced', { fingerprint: 'other' }, [replace('its configuration changed')]],
  [
    'declarationChanged: not if it has no fingerprint',
    { fingerprint: 'other', current: { fingerprint: undefined } },
    [],
  ],
  ['declarationChanged: a read value that is the same stays', { source: 'read', fingerprint: 'other' }, []],
  [
    'declarationChanged: a read value that differs is published',
    { ...reading('x'), fingerprint: 'other' },
    [replace('its configuration changed')],
  ],
  [
    'declarationChanged: so is one whose mirror.field differs',
    { source: 'read', fingerprint: 'other', declaration: { mirror: { field: 'token' } } },
    [replace('its configuration changed')],
  ],

  ['sourceChanged: the new value is published', reading('x'), [replace('the source changed')]],
  ['lostBySource: a value with no mark is replaced', { marks: [] }, [replace('the source no longer has it')]],

  ['dead: its mark says so', { marks: [mark('new', { dead: 'it is orphaned' })] }, [replace('it is orphaned')]],
  ['dead: the source refused it', { rejected: 'it got 401' }, [replace('it got 401')]],
  [
    'dead: it is marked for revocation',
    { record: { condemned: [{ generation: 'new' }] } },
    [replace('it was revoked')],
  ],

  ['mintUnderWay: it is finished', { record: { minting: MINTING } }, [scheduled('finishing a mint')]],

  [
    'unfinishedPublication: overtaken after settle',
    { record: { intent: STALE_INTENT } },
    [scheduled('did not finish')],
  ],
  ['unfinishedPublication: not before', { record: { intent: { ...STALE_INTENT, at: STALE_INTENT.at + 1 } } }, []],

  ['renewalDue: it is renewed', { current: DUE }, [scheduled('renewal is due; it expires at 2030-01-01T13:00')]],
  ['renewalDue: also by a source that cannot revoke', { source: 'expiring', current: DUE }, [scheduled('renewal')]],
  ['renewalDue: never for a read value', { source: 'read', current: DUE }, []],
  ['renewalDue: never for one that does not expire', { current: { ...DUE, expiresAt: undefined } }, []],

  [
    'rotationAsked: it is done once minInterval has passed',
    { current: { publishedAt: NOW - SETTINGS.minInterval }, requests: [request('rotate')] },
    [ASKED],
  ],
  [
    'rotationAsked: it waits until then',
    { current: JUST_PUBLISHED, requests: [request('rotate')] },
    [step('wait', 'minInterval (5m)', { until: NOW + 4 * MINUTE })],
  ],
  ['rotationAsked: not for a read source', { source: 'read', requests: [request('rotate')] }, []],
]);

precedence('the first reason is the one on record', [
  ['rotationOrdered', { requests: [{ ...URGENT, reason: 'a leak' }] }, { ...ASKED, reason: 'a leak' }],
  ['noValue', { mirror: 'overwritten' }, replace('changed by someone else')],
  ['nameMoved', { current: { former: 'hub~1' } }, replace('another cluster')],
  ['declarationChanged', { fingerprint: 'other' }, replace('its configuration changed')],
  ['sourceChanged', { changed: reading('x').changed }, replace('the source changed')],
  ['lostBySource', { marks: [] }, replace('the source no longer has it')],
  ['dead', { rejected: 'it got 401' }, replace('it got 401')],
  ['mintUnderWay', { record: { minting: MINTING } }, scheduled('finishing a mint')],
  ['unfinishedPublication', { record: { intent: STALE_INTENT } }, scheduled('did not finish')],
  ['renewalDue', { current: DUE }, scheduled('renewal is due')],
  ['rotationAsked', { requests: [request('rotate')] }, ASKED],
]);

const OLD = { generation: 'old', number: 1, expiresAt: NOW + HOUR, replacedAt: NOW - HOUR };
const BACK = request('rollback', { generation: 'old' });
const ROLL_BACK = { ...ASKED, rollback: { to: OLD, request: BACK } };
const REFUSE = step('refuse', 'generation old has expired or been revoked', { request: BACK });
const rollback = ({ record, ...seen } = {}) => ({
  requests: [BACK],
  marks: [mark('new'), mark('old')],
  record: { replaced: [OLD], ...record },
  ...seen,
});
rules('a rollback', [
  ['puts back a generation that still works', rollback(), [ROLL_BACK]],
  ['needs no mark if the source keeps no list', rollback({ source: 'expiring', marks: [] }), [ROLL_BACK]],
  ['comes before every reason to publish', rollback({ requests: [URGENT, BACK] }), [ROLL_BACK]],
  ['is done in a paused slot', rollback({ record: { paused: 'paused' } }), [ROLL_BACK]],
  ['to the generation in force is done already', { requests: [request('rollback', { generation: 'new' })] }, []],
  ['is refused for a generation not on record', rollback({ record: { replaced: [] } }), [REFUSE]],
  ['is refused for an expired one', rollback({ record: { replaced: [{ ...OLD, expiresAt: NOW }] } }), [REFUSE]],
  ['is refused for one marked for revocation', rollback({ record: { condemned: [OLD] } }), [REFUSE]],
  ['is refused for one that the source has lost', rollback({ marks: [mark('new')] }), [REFUSE]],
  ['is refused for a dead one', rollback({ marks: [mark('new'), mark('old', { dead: 'orphaned' })] }), [REFUSE]],
  ['is refused in a revoked slot', rollback({ record: { paused: 'revoked' } }), [REFUSE]],
  [
    'is refused over an overwritten mirror, which is still mended',
    rollback({ mirror: 'overwritten' }),
    [REFUSE, replace('changed by someone else')],
  ],
]);

const WANTING = { ...DRIFT, current: DUE, requests: [URGENT] };
rules('a halted slot is neither renewed, rotated nor repaired', [
  ['when paused', { ...WANTING, record: { paused: 'paused' } }, []],
  ['when revoked', { ...WANTING, record: { paused: 'revoked' } }, []],
  ['from endsAt on', { ...WANTING, declaration: { endsAt: NOW } }, []],
  ['and not before endsAt', { ...WANTING, declaration: { endsAt: NOW + 1 } }, [REPAIR, ASKED]],
  [
    'and claims no secret',
    { current: null, mirror: 'unclaimed', head: { tags: {} }, record: { paused: 'paused' } },
    [],
  ],
]);

rules('a read value that is plainly worse', [
  ['is held back', reading(''), [step('fail', 'it is empty')]],
  ['is published with --force', { ...reading(''), requests: [FORCE] }, [replace('the source changed')]],
]);

rules('drift in what values depend on', [
  ['is repaired with no new value', DRIFT, [REPAIR]],
  ['is repaired before a publication', { ...DRIFT, current: DUE }, [REPAIR, scheduled('renewal is due')]],
  [
    'is repaired after a claim',
    { ...DRIFT, current: null, mirror: 'unclaimed' },
    [step('claim', 'exists already'), REPAIR, scheduled('taking over')],
  ],
  [
    'makes a publication optional if only the declaration calls for it',
    { ...DRIFT, fingerprint: 'other' },
    [REPAIR, replace('its configuration changed', { optional: true })],
  ],
  [
    'does not if the value is due as well',
    { ...DRIFT, fingerprint: 'other', current: DUE },
    [REPAIR, replace('its configuration changed')],
  ],
]);

const repaired = (count, at = NOW) => ({ rejected: 'it got 401', record: { repairs: { count, at } } });
const backOff = (wait) => [step('wait', 'it got 401, and that keeps happening', { until: NOW + wait })];
rules('replacements in quick succession', [
  ['the third is made at once', repaired(2), [replace('it got 401')]],
  ['the fourth waits', repaired(3), backOff(30 * SECOND)],
  ['the fifth waits twice as long', repaired(4), backOff(MINUTE)],
  ['one that has waited is made', repaired(3, NOW - 30 * SECOND), [replace('it got 401')]],
  ['--force does not wait', { ...repaired(3), requests: [FORCE] }, [replace('it got 401')]],
  ['an order does not wait', { ...repaired(3), requests: [URGENT] }, [ASKED]],
  ['a renewal does not wait', { record: repaired(3).record, current: DUE }, [scheduled('renewal is due')]],
]);

const TAGGED = { declaration: { mirror: { tags: { team: 'web' } } } };
const READERS = { declaration: { mirror: { readers: ['111122223333'] } } };
const SHARED = { tags: { [MARK.sharing]: sharingDigest(READERS) } };
const KEYED = { declaration: { mirror: { kmsKeyId: 'alias/ci' } } };
const SHARE = step('share', 'readers or replicas differ');
rules("the mirror's upkeep", [
  ['a declared tag is put on', TAGGED, [CONFIGURE]],
  ['a tag that we no longer want is taken off', { tags: { team: 'web' }, record: { tagKeys: ['team'] } }, [CONFIGURE]],
  ["someone else's tag stays", { tags: { team: 'web' } }, []],
  ['a pause is tagged', { record: { paused: 'paused' }, tags: { [MARK.paused]: undefined } }, [CONFIGURE]],
  ['the declared key is set', KEYED, [CONFIGURE]],
  ['a key may be named by its ARN', { ...KEYED, head: { kmsKeyId: 'arn:aws:kms:r:1:alias/ci' } }, []],
  ['new readers are let in', READERS, [SHARE]],
  ['former readers are shut out', SHARED, [SHARE]],
  ['sharing that is as declared needs nothing', { ...READERS, ...SHARED }, []],
  ['a sweep checks it', { ...READERS, ...SHARED, requests: [request('sweep')] }, [step('share', 'checking')]],
  ['a sweep has nothing to check in an unshared mirror', { requests: [request('sweep')] }, []],
  ['it follows a publication', { ...TAGGED, ...SHARED, requests: [URGENT] }, [ASKED, CONFIGURE, SHARE]],
  [
    'it waits for a value in force',
    { ...TAGGED, ...repaired(3), mirror: 'overwritten' },
    [step('wait', 'keeps happening', { until: NOW + 30 * SECOND })],
  ],
]);
