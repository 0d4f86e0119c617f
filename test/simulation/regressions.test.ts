import { expect, test } from '@jest/globals';
import type { History } from './history.ts';
import { play } from './play.ts';
import { APPLY, copyIn, declare, LOSE_TABLE, order, script, SWEEP, trap, wait, web } from './script.ts';

/** Each of these once broke a promise. */
const HISTORIES: Record<string, History> = {
  'a mirror that is renamed while the table is lost is still removed': script(
    {},
    APPLY,
    LOSE_TABLE,
    declare('web', web({ mirror: { name: 'renamed/{{cluster}}' } })),
  ),
  'a table that is lost between the chunks and the head of a configuration takes another': script(
    {},
    trap('table.put', 'stallBefore', 1, 'documents'),
    APPLY,
    LOSE_TABLE,
    wait(2),
  ),
  'a cluster that could not be read at the first look still holds up revocation': script(
    {
      ...copyIn('edge'),
      clusters: [
        { name: 'hub', access: 'asIs' },
        { name: 'edge', access: 'clusterApi' },
      ],
    },
    APPLY,
    LOSE_TABLE,
    trap('kube.get', 'lostRequest', 0, 'edge-kubeconfig'),
    APPLY,
    order('rotate'),
    wait(10),
  ),
  'a receipt that a late worker has blanked is given again': script(
    copyIn('edge'),
    trap('table.put', 'stallBefore', 3, '"receipts"'),
    APPLY,
    order('rotate'),
    wait(4),
  ),
  'a late worker leaves alone an account that is declared again': script(
    {},
    APPLY,
    declare('web', web({ serviceAccountToken: { namespace: 'apps', name: 'builder', create: true } })),
    wait(22),
    trap('secrets.read', 'stallAfter', 4, 'credentials/web'),
    SWEEP,
    declare('web', web()),
    wait(5),
  ),
  'a receipt that lands after its delivery was removed holds nothing up': script(
    copyIn('edge'),
    trap('table.put', 'stallBefore', 30, '"receipts"'),
    APPLY,
    { do: 'edit', section: 'secrets', name: 'copy', value: null },
    wait(23),
    SWEEP,
    wait(10),
    order('rotate'),
  ),
};

test.each(Object.entries(HISTORIES))('%s', async (_name, history) => {
  for (const seed of [1, 2, 3]) expect((await play({ ...history, seed })).violation).toBeUndefined();
});
