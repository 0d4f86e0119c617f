import { expect, test } from '@jest/globals';
import type { Action, History, Trap } from './history.ts';
import {
  add,
  APPLY,
  copyIn,
  declare,
  JOIN,
  LOSE_TABLE,
  order,
  REGISTRY,
  registry,
  remove,
  REPEAT,
  RESYNC,
  script,
  SWEEP,
  wait,
  web,
  WEB,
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

const HUB = { clusters: [{ name: 'hub', access: 'asIs' }], credentials: { web: web({ clusters: 'env=prod' }) } };
const EDGE = {
  clusters: [{ name: 'edge', access: 'own', labels: { env: 'prod' } }],
  credentials: { web: web({ clusters: 'env=prod' }) },
  ...copyIn('edge'),
};
const MOVE = add({ elsewhere: true });

/** The same for a command that changes the fleet. It is the one that is killed, and it is then repeated. */
const COMMANDS = {
  'clusters add': [HUB, [APPLY], add({ labels: { env: 'prod' } })],
  'clusters add --as-is, over access of our own': [EDGE, [APPLY], add({ asIs: true })],
  'clusters add of a removed name': [EDGE, [APPLY, remove(), wait(1)], add({ labels: { tier: 'gold' } })],
  'clusters add of another cluster under the name': [EDGE, [APPLY], MOVE],
  'clusters add that moves the name back': [EDGE, [APPLY, MOVE], add()],
  'clusters remove': [EDGE, [APPLY], remove()],
  'clusters remove --keep': [EDGE, [APPLY], remove('keep')],
  join: [HUB, [APPLY], JOIN],
  uninstall: [EDGE, [APPLY], { do: 'uninstall' }],
};

/** A crash at a read, or before a write, leaves the world as a crash after the write before it does. */
async function crashEverywhere(historyWith: (trap: Trap) => History): Promise<number> {
  const broken: unknown[] = [];
  let points = 0;
  for (let skip = 0, more = true; more; skip++) {
    for (const effect of skip === 0 ? (['crashBefore', 'crashAfter'] as const) : (['crashAfter'] as const)) {
      const { violation, totals } = await play(historyWith({ do: 'trap', on: 'write', skip, effect }));
      if (violation) broken.push({ skip, effect, ...violation });
      more = totals.faults > 0;
      points += totals.faults;
    }
  }
  expect(broken).toEqual([]);
  return points;
}

test.each(Object.entries(FLOWS))('a crash after any write of %s', async (_name, [setting, before, flow]) => {
  expect(await crashEverywhere((trap) => script(setting, ...before, trap, ...flow))).toBeGreaterThanOrEqual(11);
});

test.each(Object.entries(COMMANDS))('a kill after any write of %s', async (_name, [setting, before, command]) => {
  // A join is served by two functions, which may die too.
  const by = command === JOIN ? undefined : command.do;
  const points = await crashEverywhere((trap) =>
    script(setting, ...before, { ...trap, by }, command, wait(0.3), REPEAT),
  );
  expect(points).toBeGreaterThanOrEqual(6);
});
