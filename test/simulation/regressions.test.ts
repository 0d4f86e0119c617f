import { expect, test } from '@jest/globals';
import type { History } from './history.ts';
import { play } from './play.ts';
import { APPLY, declare, LOSE_TABLE, script, trap, wait, web } from './script.ts';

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
};

test.each(Object.entries(HISTORIES))('%s', async (_name, history) => {
  for (const seed of [1, 2, 3]) expect((await play({ ...history, seed })).violation).toBeUndefined();
});
