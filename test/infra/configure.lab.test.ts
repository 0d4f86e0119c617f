import { CloudWatchClient, GetMetricStatisticsCommand } from '@aws-sdk/client-cloudwatch';
import { DeleteTableCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';
import { install, provide, type Installation } from './support/installation.ts';
import { synth } from './support/synth.ts';

describeLab('the custom resource, as its bundle', () => {
  let wheel, stack, first, second;
  let functions: Installation;
  const token = { clusters: '*', serviceAccountToken: { namespace: 'ci', name: 'ci' } };
  const inForce = async () => {
    const { applied, config } = await loadInventory(wheel.deps);
    return [applied?.by, ...config.credentials.keys()];
  };
  const update = (to, from) =>
    functions.cloudFormation('Update', { ResourceProperties: to, OldResourceProperties: from });

  beforeAll(async () => {
    wheel = await deployment();
    const stackWith = (credentials) => synth({ name: wheel.name, config: { version: 1, credentials } });
    stack = stackWith({ one: token });
    functions = await install(wheel, stack);
    first = stack.at('Wheel/Configuration');
    second = await provide(wheel, stackWith({ one: token, two: { ...token, mirror: { kmsKeyId: 'alias/two' } } }));
  });
  afterAll(() => functions?.stop());

  test("a first deploy stops at a new account's Lambda quota and says what fits, and a later one only warns", async () => {
    const setQuota = (quota) =>
      fetch(`${wheel.aws.endpoint}/_lab/lambda-quotas`, {
        method: 'POST',
        body: JSON.stringify({ [functions.keyOf('configure')]: quota }),
      });
    await setQuota(10);
    expect(await functions.cloudFormation('Create')).toMatchObject({
      Status: 'FAILED',
      Reason: expect.stringMatching(/^concurrency is 100, .* run 10 functions at once .*`-c concurrency=5`/),
    });
    expect(await inForce()).toEqual([undefined]);
    expect((await update({ ...first, Concurrency: '5' }, first)).Status).toBe('SUCCESS');
    expect(functions.logs()).not.toContain('may be throttled');
    expect((await update(first, first)).Status).toBe('SUCCESS');
    await eventually(() => functions.logs().includes('may be throttled'));
    await setQuota(1000);
  });

  test('Create applies the configuration, and apply then needs --force', async () => {
    const reply = await functions.cloudFormation('Create', { RequestId: 'first' }, 1);
    expect(reply).toEqual({
      method: 'PUT',
      contentType: undefined,
      Status: 'SUCCESS',
      PhysicalResourceId: wheel.name,
      RequestId: 'first',
      LogicalResourceId: 'Configuration',
      StackId: expect.stringContaining('stack/Test'),
    });
    expect(await inForce()).toEqual(['stack', 'one']);
    const file = wheel.file('empty.yaml', 'version: 1');
    expect(await wheel.cli(['apply', file])).toMatchObject({ code: 2, stderr: expect.stringContaining('--force') });
    expect((await wheel.cli(['apply', file, '--force'])).code).toBe(0);
    expect(await inForce()).toEqual(['stack']);
  });

  test('by then each alarm that takes silence for an outage has data that keeps it quiet, and is made only after', async () => {
    const silent = stack.all('AWS::CloudWatch::Alarm').filter((alarm) => alarm.TreatMissingData === 'breaching');
    expect(silent.map(({ AlarmName }) => AlarmName)).toEqual([`${wheel.name}-Silence`, `${wheel.name}-SweepSilence`]);
    for (const {
      AlarmName,
      Namespace,
      MetricName,
      Dimensions,
      Statistic,
      Period,
      EvaluationPeriods,
      Threshold,
    } of silent) {
      const span = { StartTime: new Date(Date.now() - EvaluationPeriods * Period * 1000), EndTime: new Date(), Period };
      const query = { Namespace, MetricName, Dimensions, Statistics: [Statistic], ...span };
      const { Datapoints } = await new CloudWatchClient(wheel.aws).send(new GetMetricStatisticsCommand(query));
      expect(Datapoints.filter((point) => point[Statistic] >= Threshold)).not.toEqual([]);
      const { DependsOn } = stack.resources[stack.idOf(`Wheel/Alarms/${AlarmName.split('-').at(-1)}`)];
      expect(DependsOn).toContain(stack.idOf('Wheel/Configuration'));
    }
  });

  test('Update applies the next one, and a rollback restores the one before', async () => {
    expect(await update(second, first)).toMatchObject({ Status: 'SUCCESS', PhysicalResourceId: wheel.name });
    expect(await inForce()).toEqual(['stack', 'one', 'two']);
    expect(await update(first, second)).toMatchObject({ Status: 'SUCCESS', PhysicalResourceId: wheel.name });
    expect(await inForce()).toEqual(['stack', 'one']);
  });

  test('an Update that fails says why, and changes nothing', async () => {
    const reply = await update({ ...first, Key: 'gone.json' }, first);
    expect(reply).toMatchObject({
      Status: 'FAILED',
      Reason: expect.stringContaining('gone.json'),
      PhysicalResourceId: wheel.name,
    });
    expect(await inForce()).toEqual(['stack', 'one']);
  });

  test("the stack's key goes to each mirror that names none", async () => {
    await update({ ...second, MirrorKey: 'own' }, first);
    const { credentials } = (await loadInventory(wheel.deps)).config;
    expect([...credentials.values()].map(({ mirror }) => mirror.kmsKeyId)).toEqual(['own', 'alias/two']);
  });

  test("the Delete of a deployment's former name leaves this one held", async () => {
    const reply = await functions.cloudFormation('Delete', { PhysicalResourceId: 'former' });
    expect(reply).toMatchObject({ Status: 'SUCCESS', PhysicalResourceId: 'former' });
    expect(await inForce()).toEqual(['stack', 'one', 'two']);
  });

  test('Delete leaves the configuration in force, touches no secret, and lets apply work again', async () => {
    expect((await functions.cloudFormation('Delete')).Status).toBe('SUCCESS');
    expect(await inForce()).toEqual(['cli', 'one', 'two']);
    const services = new Set((await functions.calls('configure')).map(({ service }) => service));
    expect(services).toEqual(new Set(['s3', 'dynamodb', 'sqs', 'monitoring', 'lambda']));
    await wheel.configure({});
    expect(await inForce()).toEqual(['cli']);
  });

  test('Delete succeeds when the table is gone', async () => {
    await new DynamoDBClient(wheel.aws).send(new DeleteTableCommand({ TableName: wheel.name }));
    expect((await functions.cloudFormation('Delete')).Status).toBe('SUCCESS');
  });
});
