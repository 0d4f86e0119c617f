import { expect, test } from '@jest/globals';
import { accessesOf } from '../../lab/stack/accesses.ts';
import { deniedAmong } from '../../lab/stack/iam.ts';
import { rightsIn } from '../support/iam.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { deployment, describeLab } from '../support/lab.ts';
import { roleIn, synth } from './support/synth.ts';

describeLab('grantReadStatus', () => {
  test('allows each call that reading the status makes, and nothing more', async () => {
    const wheel = await deployment({ register: ['hub'] });
    await wheel.configure({});
    const before = (await wheel.awsCalls()).length;
    // Another handle on the table, as a new process has: nothing is known from earlier reads.
    await loadSnapshot({ ...wheel.deps, table: { ...wheel.deps.table } });
    const accesses = (await wheel.awsCalls()).slice(before).flatMap(accessesOf);

    const then = (construct, stack) => construct.grantReadStatus(roleIn(stack, 'Exporter'));
    const statements = synth({ name: wheel.name }, { then }).statementsOf('Exporter');
    expect(await deniedAmong({ Statement: statements }, accesses)).toEqual([]);
    const used = accesses.map(({ action, context }) => `${action} ${context['dynamodb:LeadingKeys']}`);
    expect(new Set(rightsIn(statements))).toEqual(new Set(used));
  });
});
