import type { History } from '../history.ts';
import {
  ail,
  APPLY,
  copyIn,
  declare,
  LOSE_TABLE,
  order,
  REGISTRY,
  registry,
  RESYNC,
  script,
  SWEEP,
  trap,
  wait,
  weather,
  web,
  WEB,
} from '../script.ts';
import type { Edit } from './edit.ts';

export interface Safeguard {
  /** The edits that take it out. */
  without: Edit[];
  /** A history that then breaks a promise, under one of the first few seeds. */
  shownBy: History;
}

const ROTATE = order('rotate');
const CHANGE = { do: 'changeSource', ...REGISTRY } as const;
const SQUAT = { do: 'squatObject', nth: 0 } as const;
const lasting = { credentials: { web: web({ overlap: '40m' }) } };
const overlapping = { credentials: { web: web({ overlap: '12m' }) } };
const reading = { credentials: { registry } };
const promotedWhilePaused = script({}, APPLY, trap('secrets.promote', 'stallBefore', 20), ROTATE, order('pause'));

/** Those of a rotation, which docs/architecture.md explains. */
export const SAFEGUARDS: Record<string, Safeguard> = {
  'a value is tried before it is published': {
    without: [['if (', 'if (false && ']],
    shownBy: script({}, ail('issuingDuds', 'hub', 5), APPLY),
  },
  'the sweep replaces a value that is rejected': {
    without: [['return $a ?', 'return true ?']],
    shownBy: script({}, APPLY, { do: 'invalidateValue', ...WEB }),
  },
  'a mirror is promoted by compare-and-swap': {
    without: [['$s.promote($a, $b, $c)', '$s.promote($a, $b, (await $s.describe($a)).currentVersion)']],
    shownBy: script({}, APPLY, trap('table.put', 'stallAfter', 4, 'intent'), ROTATE),
  },
  'records are written by compare-and-swap': {
    without: [['put($a, $b)', 'put($a)']],
    shownBy: script({}, APPLY, trap('secrets.put', 'stallBefore', 20), ROTATE, order('pause')),
  },
  'revocation waits for receipts': {
    without: [['$a.length === 0 ?', 'true ?']],
    shownBy: script(copyIn('edge'), APPLY, ail('down', 'edge', 20), ROTATE, wait(10)),
  },
  'a receipt waits for the restart': {
    without: [['return $$a;', 'return {};']],
    shownBy: script(copyIn('hub', { restart: ['deployment/web'] }), APPLY, wait(10), ROTATE),
  },
  'revocation waits for settle': {
    without: [[') + $a;', ');']],
    shownBy: script({}, APPLY, wait(10), ROTATE),
  },
  'revocation waits for overlap': {
    without: [['$a + $b', '$a']],
    shownBy: script(overlapping, APPLY, ROTATE),
  },
  'a slot sees only marks with our owner': {
    without: [['labelSelector: $a($b)', 'labelSelector: undefined']],
    shownBy: script({}, APPLY, SWEEP),
  },
  'a mirror without our owner is left alone': {
    without: [['if (', 'if (false && ']],
    shownBy: script({}, ail('down', 'hub', 1), APPLY, { do: 'squatMirror', ...WEB }, wait(5)),
  },
  'a Secret without our owner is left alone': {
    without: [['if (', 'if (false && ']],
    shownBy: script(copyIn('hub'), APPLY, SQUAT, RESYNC),
  },
  'removal waits for removeAfter': {
    without: [['+ $a.removeAfter', '']],
    shownBy: script({}, APPLY, declare('web', null), SWEEP),
  },
  'the brake holds a large removal': {
    without: [['boolean =>', 'boolean => false &&']],
    shownBy: script({ maxRemovals: 0 }, APPLY, declare('web', null), wait(21), SWEEP),
  },
  "a Secret's deletion carries its UID": {
    without: [['delete($a, $b, $c)', 'delete($a, { namespace: $b.namespace, name: $b.name })']],
    shownBy: script(
      copyIn('hub'),
      APPLY,
      declare('web', null),
      trap('kube.delete', 'stallBefore', 60),
      wait(21),
      SWEEP,
      SQUAT,
    ),
  },
  "an account's deletion carries its UID": {
    without: [['delete($a, $b)', 'delete($a, { namespace: $b.namespace, name: $b.name })']],
    shownBy: script(
      {},
      APPLY,
      declare('web', null),
      trap('kube.delete', 'stallBefore', 60, 'serviceaccounts'),
      wait(21),
      SWEEP,
      { do: 'replaceAccount', ...WEB },
    ),
  },
  'a cluster that a list leaves out is asked for by name': {
    without: [['= $a.filter(', '= [].filter(']],
    shownBy: script(
      {
        credentials: { web: web({ clusters: ['edge'] }) },
        clusters: [
          { name: 'hub', access: 'asIs' },
          { name: 'edge', access: 'clusterApi' },
        ],
      },
      APPLY,
      weather('shortLists', 40),
      RESYNC,
      wait(21),
      SWEEP,
    ),
  },
  'no value goes into a record': {
    without: [['const { $a, ...$b } = $c;', 'const { $a } = $c, $b = $c;']],
    shownBy: script({}, APPLY),
  },
  'only the sweep reads a mirror': {
    without: [['&& !isSweep) return', '&& false) return']],
    shownBy: script({ epilogue: 'idle' }, APPLY),
  },

  'the intent is recorded before promoting': {
    without: [['await $$a;', ';']],
    shownBy: promotedWhilePaused,
  },
  'an open intent stops revocation': {
    without: [
      ['return !$a &&', 'return'],
      ['[$a, $b, $c]', '[$a, $c]'],
    ],
    shownBy: promotedWhilePaused,
  },
  'a revocation is recorded before its mark is deleted': {
    without: [['await $$a;', ';']],
    shownBy: script(
      {},
      APPLY,
      wait(6),
      trap('secrets.put', 'stallBefore', 7),
      ROTATE,
      ail('down', 'hub', 6.2),
      ail('issuingDuds', 'hub', 20),
      trap('kube.delete', 'crashAfter'),
      wait(6.2),
      RESYNC,
    ),
  },
  'a worker never revokes what it tried to promote': {
    without: [
      [
        '($p: $q, $v: $w, $u: $x): $$a const [$o] = $$b;',
        `($p: $q, $v: $w, $u: $x): $a const [$o] = $b;
      const { slot } = $v;
      const marks = $o.status === 'rejected' ? await slot.source.list({ ...$p.context, once: (_, read) => read() }, slot) : [];
      for (const mark of marks) if (mark.generation === $u.intent.generation) await slot.source.revoke($p.context, slot, mark);`,
      ],
    ],
    shownBy: script({}, APPLY, trap('secrets.promote', 'lostReply'), ROTATE),
  },
  'marks older than the record count as published': {
    without: [['&& $a >= $b', '']],
    shownBy: script(lasting, APPLY, ROTATE, LOSE_TABLE, APPLY, wait(15)),
  },
  'a number is the last one plus one': {
    without: [['return $$a || $b;', 'return $b;']],
    shownBy: script({}, APPLY, weather('skew', 5), ROTATE, ROTATE, ROTATE, ROTATE),
  },
  'a delivery never goes back': {
    without: [['$a <= $b', 'true']],
    shownBy: script(
      { ...copyIn('hub'), clusters: [{ name: 'hub', access: 'keyless' }] },
      APPLY,
      wait(5),
      ROTATE,
      weather('staleReads', 2),
      LOSE_TABLE,
      APPLY,
    ),
  },
  "a delivery's write carries its resourceVersion": {
    without: [['uid, resourceVersion }', 'uid }']],
    shownBy: script(copyIn('edge'), APPLY, trap('kube.apply', 'stallBefore', 10), ROTATE, wait(2), ROTATE),
  },
  'a delivery that is not heard from has not moved': {
    without: [['[...$a, ...$b]', '[...$a]']],
    shownBy: script(copyIn('edge'), APPLY, ail('down', 'edge', 40), LOSE_TABLE, APPLY, wait(7), ROTATE, wait(10)),
  },
  'settle runs from when a version is seen current': {
    without: [['?? $a.issuedAt, seenAt: $b', '?? $a.issuedAt, seenAt: $a.issuedAt']],
    shownBy: script(
      {},
      APPLY,
      trap('secrets.promote', 'stallBefore', 4),
      declare('web', web({ ttl: '12h' })),
      ail('down', 'hub', 4),
      wait(4),
      RESYNC,
    ),
  },
  'overlap runs from when a version is seen current': {
    without: [['$f($a, $b, $c)', '$f($a, $b, arguments[2].issuedAt)']],
    shownBy: script(
      overlapping,
      APPLY,
      trap('secrets.promote', 'stallBefore', 4),
      ROTATE,
      ail('down', 'hub', 4),
      wait(4),
      RESYNC,
    ),
  },
  'revoke pauses the slot first': {
    without: [["paused: 'revoked',", '']],
    shownBy: script({}, APPLY, order('revoke', WEB, true)),
  },
  'a read source is read twice': {
    without: [['const $a = await $$b const $c = await $d.read($$e;', 'const $a = await $b const $c = $a;']],
    shownBy: script(reading, APPLY, CHANGE, RESYNC, weather('staleReads', 2), RESYNC, RESYNC, RESYNC),
  },
  'rolling a read source back pauses it': {
    without: [['paused:', 'paused: false &&']],
    shownBy: script(reading, APPLY, CHANGE, RESYNC, order('rollback', REGISTRY)),
  },
  'a rebuilt cluster loses its receipts': {
    without: [['await $$a;', ';']],
    shownBy: script(
      copyIn('edge'),
      APPLY,
      ROTATE,
      ail('readOnly', 'edge', 20),
      { do: 'rebuild', cluster: 'edge' },
      RESYNC,
      wait(10),
    ),
  },
};
