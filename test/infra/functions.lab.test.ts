import { CloudWatchClient } from '@aws-sdk/client-cloudwatch';
import { CreateClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { CreateTopicCommand, SNSClient, SubscribeCommand } from '@aws-sdk/client-sns';
import {
  CreateQueueCommand,
  DeleteMessageCommand,
  ReceiveMessageCommand,
  SendMessageCommand,
  SQSClient,
} from '@aws-sdk/client-sqs';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { randomBytes, randomUUID } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { accessesOf } from '../../lab/stack/accesses.ts';
import { labelUpdated, matches } from '../../lab/stack/events.ts';
import { deniedAmong } from '../../lab/stack/iam.ts';
import { publishAlarm, publishMetrics } from '../../lab/stack/monitoring.ts';
import { rightsIn } from '../support/iam.ts';
import { ACCOUNT, REGION } from '../../lab/servers/aws.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { createJoinToken } from '../../shared/features/join/tokens.ts';
import { createTrial, loadTrials } from '../../shared/features/selftest/store.ts';
import { CURRENT_STAGE, nameInArn } from '../../shared/model/aws/secrets.ts';
import { NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { startChatHook } from '../support/chat-hook.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';
import { install, provide, type Installation } from './support/installation.ts';
import { roleIn, synth, type Synthesized } from './support/synth.ts';

const SLOW = 600_000;

/** Rights that no recorded call shows, and who uses them. */
const EXPLAINED: [function: RegExp, right: RegExp, by: string][] = [
  [/./, /^logs:(CreateLogStream|PutLogEvents)$/, "Lambda, for the function's own log group"],
  [/reconcile/, /^sqs:(ReceiveMessage|DeleteMessage|GetQueueAttributes)$/, "Lambda, for the queue's trigger"],
  [/reconcile|webhook|notify/, /^kms:/, "Secrets Manager, in the function's name, for a secret under a customer's key"],
  [/webhook|sweep|changed/, /^dynamodb:Query schedule$/, 'a request that is for more than 25 clusters'],
  [/webhook/, /^dynamodb:GetItem state$/, 'the state of a request that lands in a hub of over 1,000 deliveries'],
  [/webhook/, /^dynamodb:Query (requests|outcomes)$/, 'the state of such a request'],
  [/configure/, /^dynamodb:GetItem schedule$/, 'a schedule that changes between its listing and the wake-up'],
  [/changed|configure/, /^dynamodb:Query state$/, 'an inventory that is still in an earlier format'],
  [/reconcile/, /^eks:DescribeCluster$/, 'a registered kubeconfig that has an EKS command'],
  [/join/, /^dynamodb:DeleteItem offers$/, 'a join that gives a name back, having lost a race for it'],
  [/join/, /^secretsmanager:DescribeSecret$/, 'a join that is repeated after it broke off with its offer stored'],
];

// One story, in order: every feature that calls AWS is used, so that the last tests can judge the policies.
describeLab("the stack's own bundles", () => {
  let wheel, stack: Synthesized, functions: Installation, config, outside: string, chat, topicArn: string;
  const hookKey = `whsec_${randomBytes(32).toString('base64')}`;
  const stackOf = (given) => synth({ name: wheel.name, secretPrefixes: [outside], config: given });
  const slotOf = async (credential: string, cluster: string) =>
    (await loadStatus(wheel.deps)).slots.find((slot) => slot.credential === credential && slot.cluster === cluster);
  const store = (name: string, text: string) =>
    wheel.deps.secrets.create({ name, text, versionId: randomUUID(), tags: {} });

  async function deploy(credentials: object) {
    const ResourceProperties = await provide(
      wheel,
      stackOf({ ...config, credentials: { ...config.credentials, ...credentials } }),
    );
    expect(await functions.cloudFormation('Update', { ResourceProperties })).toMatchObject({ Status: 'SUCCESS' });
    await functions.drain();
  }

  /** Runs the command line as an operator, with the functions at work meanwhile. */
  async function operate(...args: string[]) {
    let outcome;
    const env = { AWS_ACCESS_KEY_ID: functions.keyOf('operator') };
    const running = wheel.cli([...args, '--json'], { env }).then((result) => (outcome = result));
    while (!outcome) await Promise.all([functions.drain(), Promise.race([running, wheel.deps.clock.sleep(200)])]);
    return outcome;
  }

  beforeAll(async () => {
    wheel = await deployment();
    const { name, namespace, clusters } = wheel;
    outside = `${name}-outside/`;
    await store(`${outside}hub`, clusters.hub.kubeconfig);
    await store(`${outside}hook`, hookKey);
    await store(`${outside}source`, 'first');
    chat = await startChatHook(wheel, `${outside}chat`);
    topicArn = (await new SNSClient(wheel.aws).send(new CreateTopicCommand({ Name: name }))).TopicArn;
    const roleArn = `arn:aws:iam::${ACCOUNT}:role/${name}`;
    await new EKSClient(wheel.aws).send(new CreateClusterCommand({ name, roleArn, resourcesVpcConfig: {} }));
    const token = { clusters: ['hub'], serviceAccountToken: { namespace, name: 'ci', create: true } };
    const shared = { tags: { team: 'ci' }, readers: [roleArn], replicas: [{ region: 'us-west-2' }] };
    config = {
      version: 1,
      settings: {
        settle: '1s',
        minInterval: '2s',
        removeAfter: '1s',
        join: true,
        allowedServers: [clusters.edge.server],
      },
      clusters: {
        hub: { kubeconfigSecret: `${outside}hub` },
        assumed: { eks: { name: `${name}-none`, region: REGION, roleArn } },
      },
      discover: [{ kind: 'eks', regions: [REGION], tags: { deployment: name } }],
      credentials: {
        ci: token,
        shared: { ...token, mirror: { name: `${outside}{{cluster}}/shared`, ...shared } },
        copied: { secretsManager: { name: `${outside}source` } },
      },
      secrets: { copy: { from: 'copied', clusters: ['hub'], metadata: { namespace, name: 'copy' } } },
      webhooks: { ci: { secret: `${outside}hook`, allow: ['rotate', 'revokeNow'] } },
      notify: [{ secret: `${outside}chat` }],
    };
    stack = synth(
      (parent) => ({
        name,
        secretPrefixes: [outside],
        config,
        alarmTopic: Topic.fromTopicArn(parent, 'Topic', topicArn),
      }),
      { then: (construct, parent) => construct.grantOperate(roleIn(parent, 'Operator')) },
    );
    functions = await install(wheel, stack, chat.env);
  }, SLOW);
  afterAll(() => Promise.all([functions?.stop(), chat?.close()]));

  test(
    'take a schedule tick through the queue to a working token',
    async () => {
      await functions.cloudFormation('Create');
      // With the deploy's own wake-ups lost, only the tick can start the work.
      await functions.discardMessages();
      expect((await slotOf('ci', 'hub')).state).toBe('pending');
      await functions.fire('dispatch');
      await functions.drain();
      expect(await wheel.accepts((await wheel.mirror('ci')).kubeconfig)).toBe(true);
    },
    SLOW,
  );

  test(
    'take a signed webhook to a rotation',
    async () => {
      const before = await wheel.mirror('ci');
      const body = JSON.stringify({ action: 'rotate', credential: 'ci' });
      const send = async () => {
        const now = new Date();
        const headers = {
          'webhook-id': 'first',
          'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
          'webhook-signature': new Webhook(hookKey).sign('first', now, body),
        };
        const reply = await functions.invoke('webhook', { pathParameters: { name: 'ci' }, headers, body });
        return { status: reply.statusCode, ...JSON.parse(reply.body) };
      };
      expect(await send()).toMatchObject({ status: 202, state: 'pending' });
      await eventually(async () => {
        await functions.work();
        expect(await send()).toMatchObject({ status: 200, state: 'done' });
      });
      const after = await wheel.mirror('ci');
      expect([after.generation === before.generation, await wheel.accepts(after.kubeconfig)]).toEqual([false, true]);
    },
    SLOW,
  );

  test(
    'follow a changed source to its delivery, and a registration to the fleet',
    async () => {
      const changed = (name: string) => functions.invoke('changed', { detail: { name, labelUpdated: 'AWSCURRENT' } });
      await wheel.deps.secrets.put(`${outside}source`, {
        text: 'second',
        versionId: randomUUID(),
        stage: CURRENT_STAGE,
      });
      expect(await changed(`${outside}source`)).toEqual({ woken: ['@aws'] });
      await eventually(async () => {
        await functions.work();
        const { data } = await wheel.clusters.hub.kube.get(SECRET, { namespace: wheel.namespace, name: 'copy' });
        expect(atob(data.value)).toBe('second');
      });
      await store(`${wheel.name}/clusters/capped`, wheel.clusters.capped.kubeconfig);
      expect(await changed(`${wheel.name}/clusters/capped`)).toEqual({ woken: ['@aws'] });
      await functions.drain();
    },
    SLOW,
  );

  test(
    'let a cluster join',
    async () => {
      const { token } = await createJoinToken(wheel.context);
      const { kube, kubeconfig } = wheel.clusters.edge;
      const clientID = (await kube.get(NAMESPACE, { name: 'kube-system' })).metadata.uid;
      const request = {
        clusterName: 'joined',
        clientID,
        clientRandom: randomBytes(16).toString('hex'),
        clusterLabels: {},
        kubeconfig,
      };
      const reply = await functions.invoke('join', {
        headers: { authorization: `Bearer ${token}` },
        body: JSON.stringify(request),
      });
      expect(JSON.parse(reply.body)).toEqual({ clusterName: 'joined', granted: true });
      await functions.drain();
      expect((await loadStatus(wheel.deps)).clusters).toContainEqual(
        expect.objectContaining({ name: 'joined', state: 'ready' }),
      );
    },
    SLOW,
  );

  test(
    "do an operator's remote commands",
    async () => {
      const rotated = await operate('rotate', 'shared', '--remote');
      expect(rotated.json).toMatchObject({
        state: 'done',
        slots: [{ generation: (await wheel.mirror('shared')).generation }],
      });
      expect((await operate('trace', '--id', rotated.json.slots[0].jti, '--remote')).stdout).toContain('"shared"');
      for (const args of [
        ['plan', '--remote'],
        ['check', '--cluster', 'hub', '--remote'],
        ['pause', 'ci'],
        ['resume', 'ci'],
      ])
        expect([args, (await operate(...args)).json.error]).toEqual([args, undefined]);
    },
    SLOW,
  );

  test(
    'post once of the cluster that cannot be reached',
    async () => {
      await eventually(async () => (await functions.fire('notify')) && chat.posts.length > 0, { interval: 1000 });
      await eventually(async () => {
        await functions.fire('notify');
        return (await functions.calls('notify')).some(({ parameters }) =>
          JSON.stringify(parameters).includes('history'),
        );
      });
      expect(chat.posts).toEqual([expect.stringMatching(/\*Failing\*[^]*Cluster: assumed\n/)]);
    },
    SLOW,
  );

  test(
    'pass selftest but for a topic that nobody hears, and then whole',
    async () => {
      const told = new Set();
      async function selftest() {
        let running = true;
        const surroundings = async () => {
          for (; running; await wheel.deps.clock.sleep(1000)) {
            for (const { id } of await loadTrials(wheel.deps)) {
              const head = await wheel.deps.secrets.describe(`${wheel.name}/selftest/${id}`);
              const event = head?.previousVersion && !told.has(id) && labelUpdated(nameInArn(head.arn));
              if (event && stack.all('AWS::Events::Rule').some(({ EventPattern }) => matches(EventPattern, event)))
                await functions.invoke('changed', event).then(() => told.add(id));
            }
            await Promise.all(['dispatch', 'notify'].map(functions.fire));
          }
        };
        const result = operate('selftest', '--cluster', 'hub').finally(() => (running = false));
        const [{ code, json }] = await Promise.all([result, surroundings()]);
        return [code, ...json.checks.filter(({ state }) => state !== 'passed')];
      }
      // What a killed worker left long ago is the sweep's to clear.
      await createTrial(wheel.deps, { id: 'f'.repeat(16), until: 0, mirror: true });
      await functions.fire('sweep');
      await functions.drain();
      expect(await loadTrials(wheel.deps)).toEqual([]);
      const cloudWatch = new CloudWatchClient(wheel.aws);
      for (const alarm of stack.all('AWS::CloudWatch::Alarm')) await publishAlarm(cloudWatch, alarm);
      await publishMetrics(cloudWatch, functions.logs());

      expect(await selftest()).toEqual([
        1,
        {
          link: 'subscriber',
          state: 'failed',
          detail: expect.stringContaining(`aws sns subscribe --topic-arn ${topicArn}`),
        },
      ]);
      await new SQSClient(wheel.aws).send(new CreateQueueCommand({ QueueName: `${wheel.name}-pager` }));
      const Endpoint = `arn:aws:sqs:${REGION}:${ACCOUNT}:${wheel.name}-pager`;
      await new SNSClient(wheel.aws).send(new SubscribeCommand({ TopicArn: topicArn, Protocol: 'sqs', Endpoint }));
      expect(await selftest()).toEqual([0]);
      expect(await wheel.deps.secrets.list({ prefix: `${wheel.name}/selftest/` })).toEqual([]);
    },
    SLOW,
  );

  test('let go of a message group long before its timeout when a message fails', async () => {
    const [sqs, { QueueUrl }] = [new SQSClient(wheel.aws), functions];
    const receive = async () => (await sqs.send(new ReceiveMessageCommand({ QueueUrl }))).Messages?.[0] ?? false;
    await functions.drain();
    await sqs.send(
      new SendMessageCommand({ QueueUrl, MessageBody: '{}', MessageGroupId: 'hub', MessageDeduplicationId: 'bad' }),
    );
    const { MessageId: messageId, Body: body, ReceiptHandle: receiptHandle } = await receive();
    const { batchItemFailures } = await functions.invoke('reconcile', {
      Records: [{ messageId, body, receiptHandle }],
    });
    expect([batchItemFailures.length, stack.at('Wheel/Queue').VisibilityTimeout]).toEqual([1, 210]);
    const again = await eventually(receive, { timeout: 100_000, interval: 1000 });
    expect(again.MessageId).toBe(messageId);
    await sqs.send(new DeleteMessageCommand({ QueueUrl, ReceiptHandle: again.ReceiptHandle }));
  });

  test(
    'change a mirror, remove it with the sweep, and bring it back',
    async () => {
      const mirror = { name: config.credentials.shared.mirror.name };
      const head = () => wheel.deps.secrets.describe(`${outside}hub/shared`);
      await deploy({ shared: { ...config.credentials.shared, mirror: { ...mirror, kmsKeyId: 'alias/other' } } });
      expect(await head()).toMatchObject({ kmsKeyId: 'alias/other' });
      await createJoinToken(wheel.context, { ttl: 1000 });
      await deploy({ shared: undefined });
      await eventually(async () => {
        await functions.fire('sweep');
        await functions.work();
        expect((await head()).deleted).toBe(true);
      });
      await deploy({});
      await eventually(async () => {
        await functions.work();
        expect((await slotOf('shared', 'hub')).state).toBe('ready');
      });
      expect((await functions.cloudFormation('Delete')).Status).toBe('SUCCESS');
    },
    SLOW,
  );

  const accessesBy = async (name: string) => (await functions.calls(name)).flatMap(accessesOf);
  const policyOf = (name: string) => ({
    Statement: stack.statementsOf(name === 'operator' ? 'Operator' : `Wheel/${name}/Role`),
  });

  test('make no call that their roles do not allow, nor does the operator', async () => {
    for (const name of [...stack.functions, 'operator']) {
      const accesses = await accessesBy(name);
      expect([name, accesses.length > 0, await deniedAmong(policyOf(name), accesses)]).toEqual([name, true, []]);
    }
  });

  test("could not make reconcile's calls to Secrets Manager under the webhook's role", async () => {
    const calls = (await accessesBy('reconcile')).filter(({ action }) => action === 'secretsmanager:CreateSecret');
    expect(await deniedAmong(policyOf('webhook'), calls.slice(0, 1))).toHaveLength(1);
  });

  test('use every right that they have, but for those explained', async () => {
    const unused = [];
    for (const name of stack.functions) {
      const used = (await accessesBy(name)).flatMap(({ action, context }) => [
        action,
        `${action} ${context?.['dynamodb:LeadingKeys']}`,
      ]);
      for (const right of rightsIn(stack.statementsOf(`Wheel/${name}/Role`))) {
        const explained = EXPLAINED.some(([who, what]) => who.test(name) && what.test(right));
        if (!explained && !used.includes(right)) unused.push(`${name} ${right}`);
      }
    }
    expect(unused).toEqual([]);
  });

  test('emit every metric that an alarm or the dashboard names', () => {
    const records = functions
      .logs()
      .split('\n')
      .filter((line) => line.startsWith('{"_aws"'))
      .map((line) => JSON.parse(line));
    const emitted = records.flatMap((record) =>
      record._aws.CloudWatchMetrics.flatMap(({ Namespace, Dimensions, Metrics }) =>
        Metrics.flatMap(({ Name }) =>
          Dimensions.map((keys) => [Namespace, Name, ...keys.flatMap((key) => [key, record[key]])].join(' ')),
        ),
      ),
    );
    const alarmed = stack
      .all('AWS::CloudWatch::Alarm')
      .flatMap((alarm) => alarm.Metrics?.flatMap(({ MetricStat }) => MetricStat?.Metric ?? []) ?? alarm)
      .map(({ Namespace, MetricName, Dimensions }) => [
        Namespace,
        MetricName,
        ...Dimensions.flatMap(({ Name, Value }) => [Name, Value]),
      ]);
    const drawn = JSON.parse(stack.at('Wheel/Dashboard').DashboardBody)
      .widgets.flatMap(({ properties }) => properties.metrics ?? [])
      .map((metric) => metric.filter((part) => typeof part === 'string'));
    const named = new Set([...alarmed, ...drawn].map((parts) => parts.join(' ')));
    // SQS reports that one itself.
    expect([...named].filter((metric) => !emitted.includes(metric))).toEqual([
      expect.stringMatching(/^AWS\/SQS ApproximateNumberOfMessagesVisible QueueName WheelDeadLetters/),
    ]);
    expect(new Set(emitted).size).toBe(named.size - 1);
    expect(records.some(({ FailingClusters }) => FailingClusters === 1)).toBe(true);
  });

  test('log no secret value', async () => {
    const values = [
      hookKey,
      chat.path,
      wheel.clusters.hub.login.token,
      wheel.clusters.edge.login.token,
      (await wheel.mirror('ci')).token,
    ];
    expect(functions.logs()).toContain('rotated');
    expect(values.filter((value) => functions.logs().includes(value))).toEqual([]);
  });
});
