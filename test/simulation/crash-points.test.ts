import { expect, test } from '@jest/globals';
import type { Action, History } from './history.ts';
import {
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
  wait,
  WEB,
  web,
} from './script.ts';
import { playInThread } from './thread.ts';

const play = playInThread();

const ROTATE = order('rotate');

/** How the world stands, what has gone before, and the flow itself. */
const FLOWS: Record<string, [Parameters<typeof script>[0], Action[], Action[]]> = {
  'the first value and its delivery': [copyIn('hub'), [], [APPLY]],
  'a rotation, delivered elsewhere, and the revocation after it': [copyIn('edge'), [APPLY], [ROTATE, wait(7)]],
  'the replacement of an immutable Secret': [copyIn('hub', { immutable: true }), [APPLY], [ROTATE]],
  'revoke-now': [{}, [APPLY], [order('revokeNow', WEB, true)]],
  'a rollback': [{}, [APPLY, ROTATE], [order('rollback')]],
  'revoke, and resume': [{}, [APPLY], [order('revoke'), order('resume')]],
  'a removal': [copyIn('hub'), [APPLY, declare('web', null), wait(21)], [SWEEP]],
  "a change of the mirror's name": [{}, [APPLY], [declare('web', web({ mirror: { name: 'renamed/{{cluster}}' } }))]],
  "a read source's change": [{ credentials: { registry } }, [APPLY, { do: 'changeSource', ...REGISTRY }], [RESYNC]],
  'the recovery from a lost table': [{}, [APPLY, ROTATE, LOSE_TABLE], [APPLY]],
};

// A crash at a read leaves the world as a crash after the write before it does, so these are all the crash points.
test.each(Object.entries(FLOWS))('a crash before or after any write of %s', async (_name, [setting, before, flow]) => {
  const broken: unknown[] = [];
  let points = 0;
  for (let skip = 0, more = true; more; skip++) {
    for (const effect of ['crashBefore', 'crashAfter'] as const) {
      const history: History = script(setting, ...before, { do: 'trap', on: 'write', skip, effect }, ...flow);
      const { violation, totals } = await play(history);
      if (violation) broken.push({ skip, effect, ...violation });
      more = totals.faults > 0;
      points += totals.faults;
    }
  }
  expect(broken).toEqual([]);
  expect(points).toBeGreaterThanOrEqual(20);
});
