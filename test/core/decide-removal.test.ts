import { describe, expect, test } from '@jest/globals';
import { decideRemoval } from '../../shared/core/cleanup/sweep.ts';
import { deepFreeze, NOW, SETTINGS } from '../support/decisions.ts';

const RIPE = { cluster: 'hub', list: 'credentials', key: 'ci', name: 'ci', since: NOW - SETTINGS.removeAfter };
const YOUNG = { ...RIPE, since: RIPE.since + 1 };
const UNSEEN = { ...RIPE, since: undefined };
const DOUBTED = { ...RIPE, hold: { until: 'confirmed' } };
const SUCCEEDED = { ...RIPE, hold: { until: 'replaced' } };

const TEAMS = { ...RIPE, name: 'web-ci' };
const WITHDRAWN = { ...TEAMS, withdrawn: true };
const OTHER_KINDS = ['deliveries', 'mirrors', 'found'].map((list) => ({ ...RIPE, list }));

// What is left over; what becomes of each in a sweep; and in `sweep --confirm`. maxRemovals is 2.
const RULES = [
  ['a leftover goes after removeAfter', [RIPE], ['remove'], ['remove']],
  ['it waits until then', [YOUNG], ['waiting'], ['waiting']],
  ['it waits until a pass has seen that it is unwanted', [UNSEEN], ['waiting'], ['waiting']],
  ['it waits for its successor', [SUCCEEDED], ['waiting'], ['waiting']],
  ['a likely typo holds it, and no other', [DOUBTED, RIPE], ['held', 'remove'], ['remove', 'remove']],
  ['waiting comes before a hold', [{ ...DOUBTED, since: YOUNG.since }], ['waiting'], ['waiting']],
  [
    "a team's own removals do not hold up what it has lost",
    [TEAMS, TEAMS, WITHDRAWN],
    ['held', 'held', 'remove'],
    ['remove', 'remove', 'remove'],
  ],
  [
    'what is taken away counts against the brake',
    [RIPE, WITHDRAWN, WITHDRAWN],
    ['held', 'held', 'held'],
    ['remove', 'remove', 'remove'],
  ],
  ['maxRemovals may go at once', [RIPE, RIPE], ['remove', 'remove'], ['remove', 'remove']],
  ['the brake holds all of one more', [RIPE, RIPE, RIPE], ['held', 'held', 'held'], ['remove', 'remove', 'remove']],
  [
    'it counts what is not ripe',
    [RIPE, YOUNG, SUCCEEDED],
    ['held', 'waiting', 'waiting'],
    ['remove', 'waiting', 'waiting'],
  ],
  [
    'it counts deliveries, mirrors and adopted objects',
    OTHER_KINDS,
    ['held', 'held', 'held'],
    ['remove', 'remove', 'remove'],
  ],
];

describe.each(RULES)('%s', (_sentence, seen, unconfirmed, confirmed) => {
  const leftovers = deepFreeze(seen.map((leftover, index) => ({ ...leftover, name: `${leftover.name}${index}` })));

  test.each([
    ['in a sweep', false, unconfirmed],
    ['with --confirm', true, confirmed],
  ])('%s', (_how, confirm, fates) => {
    const whose = (fate) => leftovers.filter((_leftover, index) => fates[index] === fate);
    expect(decideRemoval(leftovers, SETTINGS, NOW, confirm)).toEqual({
      remove: whose('remove'),
      held: whose('held'),
      waiting: whose('waiting'),
    });
  });
});
