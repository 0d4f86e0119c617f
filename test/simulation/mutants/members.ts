import type { Action } from '../history.ts';
import { SECOND_NAME } from '../scenery.ts';
import {
  add,
  APPLY,
  copyIn,
  declare,
  EMERGENCY,
  FLEET,
  LOSE_TABLE,
  order,
  remove,
  RESYNC,
  script,
  trap,
  wait,
  weather,
  web,
} from '../script.ts';
import type { Safeguard } from './safeguards.ts';

const MOVE = add({ elsewhere: true });
const HUB = { ...FLEET, clusters: FLEET.clusters.slice(0, 1) };
const GIVEN = { ...FLEET, clusters: FLEET.clusters.map((member) => ({ ...member, access: 'asIs' as const })) };
const BY_LABEL = { ...FLEET, credentials: { web: web() }, ...copyIn('edge', { clusters: 'env=prod' }) };
const UNLABEL: Action = { do: 'label', cluster: 'edge', set: {}, unset: ['env'] };
const STALE = weather('staleReads', 30);

/** Who is in the fleet. The first four are the four rules of docs/architecture.md. */
export const MEMBERS: Record<string, Safeguard> = {
  'no stale read overrules the inventory': {
    without: [['return $$a;', 'return 0;']],
    shownBy: script(HUB, APPLY, wait(6), STALE, add({ asIs: true }), RESYNC, RESYNC, RESYNC, wait(1)),
  },
  'a login secret is made once': {
    without: [['/${generation}', '/login']],
    shownBy: script(HUB, APPLY, add(), wait(1), MOVE, wait(1)),
  },
  'a login is read by its version': {
    without: [['if (', 'if (true || ']],
    shownBy: script(
      GIVEN,
      APPLY,
      wait(6),
      STALE,
      add({ asIs: true, elsewhere: true }),
      wait(0.5),
      EMERGENCY,
      EMERGENCY,
      wait(3),
    ),
  },
  "records stay under their member's key": {
    without: [['$a ?? (', '(']],
    shownBy: script(FLEET, APPLY, wait(1), MOVE, wait(1)),
  },
  'nothing is abandoned unasked': {
    // It revokes nothing, and says so.
    without: [
      [
        'const $a = $$b;',
        "const $a = removal && 'it was not tried'; if ($a) { giveUp(pass, credential, slot.values, { action: 'abandoned', actor: '', reason: $a }); return true; }",
      ],
    ],
    shownBy: script(FLEET, APPLY, wait(1), remove(), wait(1)),
  },
  'a name that leads elsewhere has moved': {
    without: [['if (', 'if (true || ']],
    shownBy: script(GIVEN, APPLY, wait(1), { do: 'register', cluster: 'edge', labels: {}, elsewhere: true }, wait(1)),
  },
  "a successor starts from its predecessor's records": {
    without: [['if (', 'if (false && ']],
    shownBy: script(
      FLEET,
      APPLY,
      wait(6),
      order('revoke', { credential: 'web', cluster: 'edge' }),
      wait(1),
      { do: 'destroyMirror', credential: 'web', cluster: 'edge' },
      MOVE,
      wait(3),
    ),
  },

  "an add's token is spared while the inventory names it": {
    without: [['const $a = $$b;', 'const $a = undefined;']],
    shownBy: script(
      FLEET,
      APPLY,
      wait(6),
      { ...trap('secrets.create', 'stallBefore', 10), by: 'add' },
      add(),
      wait(6),
      RESYNC,
      wait(6),
    ),
  },
  'an add counts only if it is still the one in the inventory': {
    without: [['|| !$a($b)', '']],
    shownBy: script(
      FLEET,
      APPLY,
      { ...trap('secrets.create', 'stallBefore', 20), by: 'add' },
      add(),
      wait(18),
      RESYNC,
      wait(1.5),
      { ...trap('kube.apply', 'crashBefore'), by: 'add' },
      add(),
      wait(5),
    ),
  },
  "the role's deletion fails if an add has changed it": {
    without: [[', $a.resourceVersion', '']],
    shownBy: script(
      FLEET,
      APPLY,
      wait(1),
      trap('kube.delete', 'stallBefore', 0.7, 'clusterroles'),
      remove(),
      wait(0.3),
      add({ cluster: SECOND_NAME }),
      wait(5),
    ),
  },
  'a member closes only if the inventory still says so': {
    without: [['const $a = $$b;', 'const $a = true;']],
    shownBy: script(
      BY_LABEL,
      APPLY,
      wait(1),
      trap('table.put', 'stallAfter', 0.7, 'was removed: apps'),
      remove(),
      wait(0.3),
      add(),
      wait(5),
    ),
  },
  'removal ends our own access': {
    without: [['const $a = $$b;', 'const $a = [];']],
    shownBy: script(FLEET, APPLY, wait(1), remove(), wait(1)),
  },
  'a removed name starts without its labels': {
    without: [['labels: {},', '']],
    shownBy: script(FLEET, APPLY, wait(1), remove(), wait(2), add(), wait(1)),
  },
  '--keep survives a kill': {
    without: [['keep: $a', 'keep: false']],
    shownBy: script(
      FLEET,
      APPLY,
      wait(1),
      { ...trap('table.put', 'crashBefore', 0, '#leave'), by: 'remove' },
      remove('keep'),
      wait(5),
    ),
  },
  'what is withdrawn in mid-pass gets no new value': {
    without: [['$a($b) &&', '']],
    shownBy: script(
      BY_LABEL,
      APPLY,
      wait(6),
      { ...trap('kube.get', 'stallAfter', 0.3, 'kube-system'), by: 'pass edge' },
      RESYNC,
      UNLABEL,
      order('rotate'),
      wait(2),
    ),
  },
  'the sweep finds a token that no record names': {
    without: [['$a($b) ?', 'false ?']],
    shownBy: script({}, APPLY, wait(1), LOSE_TABLE, declare('web', null), wait(1)),
  },
  'the sweep finds a login that no entry names': {
    without: [['await $$a;', ';']],
    shownBy: script(
      HUB,
      APPLY,
      { ...trap('secrets.create', 'stallBefore', 40), by: 'add' },
      { ...trap('secrets.put', 'crashBefore'), by: 'add' },
      add(),
      wait(17),
      RESYNC,
      wait(7),
      RESYNC,
      wait(20),
    ),
  },
};
