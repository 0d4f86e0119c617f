import { CreateQueueCommand, DeleteMessageCommand, ReceiveMessageCommand, SQSClient } from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, expect, jest, test } from '@jest/globals';
import { createServer } from 'node:http';
import { leadsElsewhere } from '../../lab/servers/aws.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { planJob } from '../../shared/features/plan/job.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { openRemote } from '../../shared/wire/remote.ts';
import { listen } from '../support/fronts.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const CLUSTERS = ['hub', 'edge', 'capped'];

describeLab("the handlers, through moto's FIFO queue", () => {
  let wheel, sqs, QueueUrl;
  const invoke = async (name, event = {}) => {
    const { handler } = await import(`../../functions/${name}.ts`);
    return handler(event, { functionName: name, awsRequestId: 'test', getRemainingTimeInMillis: () => 120_000 });
  };

  /** What Lambda's trigger does, until the queue is empty. Gives the names that it delivered. */
  async function deliver() {
    const command = new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10, VisibilityTimeout: 300 });
    const { Messages: messages = [] } = await sqs.send(command);
    if (messages.length === 0) return [];
    const Records = messages.map(({ MessageId, Body }) => ({ messageId: MessageId, body: Body }));
    expect(await invoke('reconcile', { Records })).toEqual({ batchItemFailures: [] });
    for (const { ReceiptHandle } of messages) await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle }));
    return [...messages.map(({ Body }) => JSON.parse(Body).cluster), ...(await deliver())];
  }

  /** Delivers, with no tick, until a caller has its answer. */
  async function whileDelivering(call) {
    let ended = false;
    call.catch(() => undefined).then(() => (ended = true));
    await eventually(async () => (await deliver()) && ended, { timeout: 110_000 });
    return call;
  }

  // The functions log to standard output, where the results go.
  beforeAll(() => {
    jest.spyOn(process.stdout, 'write').mockReturnValue(true);
  });
  afterAll(() => {
    jest.restoreAllMocks();
  });

  beforeAll(async () => {
    wheel = await deployment({ register: CLUSTERS });
    const { name, account } = wheel.deps.deployment;
    sqs = new SQSClient(wheel.aws);
    ({ QueueUrl } = await sqs.send(
      new CreateQueueCommand({ QueueName: `${name}.fifo`, Attributes: { FifoQueue: 'true' } }),
    ));

    for (const variable of Object.keys(process.env).filter(leadsElsewhere))
      Reflect.deleteProperty(process.env, variable);
    Object.assign(process.env, wheel.env, {
      TOKENWHEEL_ACCOUNT: account,
      TOKENWHEEL_QUEUE_URL: QueueUrl,
      POWERTOOLS_LOG_LEVEL: 'SILENT',
      POWERTOOLS_METRICS_DISABLED: 'true',
    });
    const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
    await wheel.configure({ credentials: { ci: { clusters: '*', serviceAccountToken } } });
  });

  test("put a kubeconfig into each cluster's mirror that the cluster accepts", async () => {
    expect(await invoke('dispatch')).toEqual({ due: 4 });
    expect(await deliver()).toEqual(expect.arrayContaining(CLUSTERS));
    expect(await invoke('sweep')).toEqual({ removing: 0, held: 0 });
    expect(await deliver()).toEqual(expect.arrayContaining(CLUSTERS));
    for (const cluster of CLUSTERS) {
      const { kubeconfig, server } = await wheel.mirror('ci', cluster);
      expect([server, await wheel.accepts(kubeconfig)]).toEqual([wheel.clusters[cluster].server, true]);
    }
    expect((await loadStatus(wheel.deps)).slots.map(({ state }) => state)).toEqual(['ready', 'ready', 'ready']);
    expect(await invoke('dispatch')).toEqual({ due: 0 });
  });

  test('answer --remote for a caller who can reach no cluster, through a wait and with no tick', async () => {
    const before = await wheel.mirror('ci', 'hub');
    const deps = { ...wheel.deps, dial: () => Promise.reject(new Error('no route')) };
    const context = await whileDelivering(openRemote({ ...wheel.context, deps }, wheel.aws));
    expect(await whileDelivering(perform(context, planJob, {}))).toMatchObject({ steps: [], totals: { slots: 3 } });
    expect(await wheel.accepts(before.kubeconfig)).toBe(true);
    const answer = await whileDelivering(rotate(context, { credential: 'ci', cluster: 'hub', revokeNow: true }));
    const after = await wheel.mirror('ci', 'hub');
    expect(answer).toMatchObject({ state: 'done', slots: [{ generation: after.generation }] });
    expect([await wheel.accepts(before.kubeconfig), await wheel.accepts(after.kubeconfig)]).toEqual([false, true]);
  });

  test('have told the bus, with references and no values', async () => {
    const entries = (await wheel.awsCalls())
      .filter(({ action, status }) => action === 'PutEvents' && status === 200)
      .flatMap(({ parameters }) => parameters.Entries);
    expect(entries.map(({ Source, DetailType }) => `${Source} ${DetailType}`).sort()).toEqual([
      'tokenwheel revoked',
      ...Array(4).fill('tokenwheel rotated'),
    ]);
    expect(entries.map(({ Detail }) => JSON.parse(Detail)).find(({ action }) => action === 'rotated')).toMatchObject({
      deployment: wheel.name,
      credential: 'ci',
      cluster: 'hub',
      generation: (await wheel.mirror('ci', 'hub')).generation,
    });
    expect(JSON.stringify(entries)).not.toContain('eyJ');
  });

  test("wake a cluster for someone else's change of its kubeconfig, and not for our own renewal", async () => {
    expect(
      await wheel.cli(['clusters', 'add', 'own', '--kubeconfig', wheel.clusters.edge.kubeconfigFile]),
    ).toMatchObject({ code: 0 });
    expect(await wheel.cli(['clusters', 'rotate', 'own'])).toMatchObject({ code: 0 });
    const changeOf = async (cluster) => {
      const { secret } = (await loadInventory(wheel.deps)).clusters.get(cluster).access;
      const { name, arn, currentVersion: versionId } = await wheel.deps.secrets.describe(secret);
      return { resources: [arn], detail: { name, labelUpdated: 'AWSCURRENT', versionId } };
    };
    expect(await invoke('changed', await changeOf('own'))).toEqual({ woken: [] });
    expect(await invoke('changed', await changeOf('hub'))).toEqual({ woken: ['@aws', 'hub'] });
    expect([...new Set(await deliver())].sort()).toEqual(['@aws', 'hub']);
  });

  test('the reconcile function is the one that asks ECR for a login with no role', async () => {
    const asked = [];
    const { port } = await listen(
      createServer((request, reply) => (asked.push(request.headers['x-amz-target']), reply.writeHead(400).end('{}'))),
    );
    process.env.AWS_ENDPOINT_URL_ECR = `http://127.0.0.1:${port}`;
    await wheel.configure({ credentials: { ecr: { ecrLogin: { region: 'eu-west-1' } } } });
    await invoke('reconcile', { Records: [{ messageId: '1', body: JSON.stringify({ cluster: '@aws' }) }] });
    expect(asked).toEqual([expect.stringMatching(/GetAuthorizationToken$/)]);
  });
});
