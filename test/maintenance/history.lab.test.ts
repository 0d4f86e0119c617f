import { DeleteTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { expect, test } from '@jest/globals';
import { DAY, SECOND } from '../../shared/model/duration.ts';
import { deployment, describeLab } from '../support/lab.ts';

describeLab('history', () => {
  test('says what a token granted, where it went and when it expires, for 400 days, until its table is lost', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { name, namespace, deps } = wheel;
    const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
    await wheel.configure({
      credentials: { ci: { clusters: '*', serviceAccountToken: { namespace, name: 'ci', create: true, bindings } } },
      secrets: { copy: { from: 'ci', metadata: { namespace, name: 'copy' } } },
    });
    await wheel.run();
    const { token } = await wheel.mirror('ci', 'hub');
    const { exp } = JSON.parse(Buffer.from(token.split('.')[1], 'base64url').toString());
    const { events } = (await wheel.cli(['history', '--json'])).json;
    const minted = events.find(({ action, credential }) => action === 'minted' && credential === 'ci');
    expect(minted).toMatchObject({
      grants: expect.stringContaining(`bindings: [{clusterRole: view, namespaces: [${namespace}]}]`),
      goesTo: `mirror: ${name}/credentials/ci/hub`,
    });
    expect(Date.parse(minted.expiresAt)).toBe(exp * SECOND);
    expect(events).toContainEqual(
      expect.objectContaining({ action: 'delivered', goesTo: `Secret: ${namespace}/copy` }),
    );
    const rows = await deps.table.query('history');
    expect(new Set(rows.map(({ discardAt }) => Math.round((discardAt - Date.now()) / DAY)))).toEqual(new Set([400]));

    await new DynamoDBClient(wheel.aws).send(new DeleteTableCommand({ TableName: name }));
    expect((await wheel.cli(['init'])).code).toBe(0);
    for (const command of ['status', 'history']) {
      const { stdout, stderr } = await wheel.cli([command]);
      expect(stdout + stderr).toMatch(/the table is new/i);
      expect(stdout + stderr).not.toContain('no clusters yet');
    }
  });
});
