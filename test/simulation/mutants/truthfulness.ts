import {
  add,
  ail,
  APPLY,
  BOUND,
  copyIn,
  EMERGENCY,
  FLEET,
  mistype,
  order,
  registry,
  REGISTRY,
  remove,
  script,
  SWEEP,
  trap,
  wait,
  weather,
  web,
} from '../script.ts';
import type { Safeguard } from './safeguards.ts';

const MOVE = add({ elsewhere: true });

/** Promise 11. */
export const TRUTHFULNESS: Record<string, Safeguard> = {
  'an emergency revokes what no record names': {
    without: [['const $a = $$b;', 'const $a = [];']],
    shownBy: script(
      { ...FLEET, rights: 'minimal' },
      APPLY,
      add(),
      wait(1),
      { do: 'steal', cluster: 'edge' },
      EMERGENCY,
      wait(1),
    ),
  },
  'a cluster that is not checked is failing': {
    without: [['if (', 'if (false && ']],
    shownBy: script({}, APPLY, weather('noSchedule', 120), wait(120)),
  },
  'a slot whose value has expired is failing': {
    without: [['const $a =', 'const $a = false &&']],
    shownBy: script({ credentials: { web: web({ ttl: '45m' }) } }, APPLY, weather('noSchedule', 60), wait(60)),
  },
  'a delivery that holds a revoked value is failing': {
    without: [['return $a ?', 'return false ?']],
    shownBy: script(copyIn('hub'), APPLY, order('revoke'), wait(1)),
  },
  'a slot whose role does not exist is failing': {
    without: [['=== undefined', '=== null']],
    shownBy: script({ credentials: { web: BOUND } }, APPLY, mistype('web', 'role'), wait(1)),
  },
  'status lists what is owed': {
    without: [['$a.push(...', 'void (']],
    shownBy: script(FLEET, APPLY, wait(1), MOVE, wait(1)),
  },
  'history says which values were given up': {
    without: [['of $a)', 'of [])']],
    shownBy: script(FLEET, APPLY, wait(1), remove('keep'), wait(1)),
  },
  'an answer follows the recorded outcome': {
    without: [["state: $$a 'done',", "state: 'done',"]],
    shownBy: script({}, APPLY, order('revokeNow')),
  },
  'a read source is not ours to revoke': {
    without: [['if (', 'if (false && ']],
    shownBy: script({ credentials: { registry } }, APPLY, order('revokeNow', REGISTRY, true), wait(1)),
  },
  'an emergency counts what it could not reach': {
    without: [['if (', 'if (false && ']],
    shownBy: script(FLEET, APPLY, MOVE, ail('down', 'edge', 5), EMERGENCY, wait(2)),
  },
  'run serves a request whose wake-up was lost': {
    without: [[', ...$a.map(([$b]) => $c)]', ']']],
    shownBy: script({}, APPLY, trap('table.put', 'crashAfter', 0, 'requests'), order('rotate'), { do: 'run' }),
  },

  'a context is measured before anything is made': {
    without: [
      ['$a($b($c, { endpoint, $$d;', ';'],
      ['throw $a instanceof $b', 'throw false'],
    ],
    shownBy: script(FLEET, APPLY, add({ oversized: true })),
  },

  'our own role has the rights that a pass needs': {
    without: [["['create']", '[]']],
    shownBy: script(FLEET, APPLY),
  },
  'adopted objects count against the brake': {
    without: [['leftovers.', "leftovers.filter(({ list }) => list !== 'found')."]],
    shownBy: script({ maxRemovals: 1, spent: 2 }, APPLY, SWEEP),
  },
};
