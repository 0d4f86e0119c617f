import { expect, test } from '@jest/globals';
import { decideDelivery } from '../../shared/core/deliveries/decide.ts';
import { deepFreeze, NOW, SETTINGS } from '../support/decisions.ts';

const { settle } = SETTINGS;
const CURRENT = { arn: 'arn', number: 2, generation: 'new' };
const EARLIER = { ...CURRENT, number: 1, generation: 'old' };
const LATER = { ...CURRENT, number: 3, generation: 'next' };
const drift = 'someone edited it';
const waited = (time) => ({ record: { waiting: { since: NOW - time } } });

const AS_DECLARED = ['settle', 'it is as declared'];
const NEW_VALUE = ['write', 'there is a new value'];
const WAIT = ['wait', 'it holds a later publication'];

// The slot has CURRENT in force, unless a row says `source`.
test.each([
  ['one that holds the value in force is left as it is', { holds: CURRENT }, AS_DECLARED],
  ['so is one that no slot fills', { source: undefined }, AS_DECLARED],

  ['aheadOfRecord: a later publication is not written over', { holds: LATER }, WAIT],
  ['aheadOfRecord: the record has settle to catch up', { holds: LATER, ...waited(settle) }, WAIT],
  ['aheadOfRecord: then it fails', { holds: LATER, ...waited(settle + 1) }, ['fail', 'a delivery never goes back']],
  ["aheadOfRecord: another mirror's numbers do not count", { holds: { ...LATER, arn: 'other' } }, NEW_VALUE],
  [
    'aheadOfRecord: but they do if an open publication has made that mirror',
    { holds: { ...LATER, arn: 'other' }, source: { current: CURRENT, intent: LATER, condemned: [] } },
    WAIT,
  ],
  ['aheadOfRecord comes before behind and drifted', { holds: LATER, drift }, WAIT],

  [
    'refusedValue: one that is marked for revocation is not handed out',
    { source: { current: CURRENT, condemned: [{ generation: 'new' }] } },
    ['wait', 'a value that its source accepts'],
  ],

  ['behind: an empty one is filled', {}, ['write', 'it has no value yet']],
  ['behind: an empty one gives its drift as the reason', { drift }, ['write', drift]],
  ['behind: an earlier publication is replaced', { holds: EARLIER }, NEW_VALUE],
  ['behind: so is the same generation from before a rollback', { holds: { ...CURRENT, number: 1 } }, NEW_VALUE],
  ['behind: so is another generation of the same number', { holds: { ...CURRENT, generation: 'rival' } }, NEW_VALUE],
  [
    'behind: one that no slot fills any more is written',
    { holds: CURRENT, source: undefined, drift },
    ['write', drift],
  ],
  ['behind comes before drifted', { holds: EARLIER, drift }, NEW_VALUE],

  ['drifted: it is written again', { holds: CURRENT, drift }, ['write', drift]],
  ['drifted: also one that no slot fills', { source: undefined, drift }, ['write', drift]],
])('%s', (_sentence, { holds, drift, ...seen }, [action, words]) => {
  const view = { delivery: {}, source: { current: CURRENT, condemned: [] }, inspection: { holds, drift }, ...seen };
  expect(decideDelivery(deepFreeze(view), deepFreeze({ now: NOW, settle }))).toEqual({
    do: action,
    reason: expect.stringContaining(words),
  });
});
