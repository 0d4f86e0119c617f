import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { RemovalPolicy, Validations } from 'aws-cdk-lib';
import { SecurityGroup, Vpc } from 'aws-cdk-lib/aws-ec2';
import { ManagedPolicy } from 'aws-cdk-lib/aws-iam';
import { Key } from 'aws-cdk-lib/aws-kms';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { AwsSolutionsChecks } from 'cdk-nag';
import { secretArn } from '../../lab/stack/accesses.ts';
import { permits } from '../../lab/stack/iam.ts';
import { those } from '../support/iam.ts';
import { installTools } from '../../lab/servers/install.ts';
import { runProgram } from '../../lab/servers/process.ts';
import { describeLab } from '../support/lab.ts';
import { roleIn, scratch, synth, type Synthesized } from './support/synth.ts';
import { labelUpdated, matches } from '../../lab/stack/events.ts';

const KEY = 'arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-34cd-56ef-1234567890ab';
const TABLE = 'arn:aws:dynamodb:us-east-1:123456789012:table/tokenwheel';
const FOREIGN = 'arn:aws:secretsmanager:eu-west-1:444455556666:secret:platform/far-x1Y2z3';
const token = { clusters: '*', serviceAccountToken: { namespace: 'ci', name: 'ci' } };
const config = {
  version: 1,
  settings: { join: true },
  clusters: {
    hub: { kubeconfigSecret: 'platform/hub' },
    far: { kubeconfigSecret: FOREIGN },
    eks: { eks: { name: 'prod', region: 'eu-west-1', roleArn: 'arn:aws:iam::111122223333:role/reach' } },
  },
  credentials: {
    deployer: token,
    'deployer-2': token,
    renamed: {
      ...token,
      mirror: { name: 'ci/{{cluster}}', kmsKeyId: 'alias/ci', replicas: [{ region: 'us-west-2', kmsKeyId: 'west' }] },
    },
  },
  webhooks: { ci: { secret: 'platform/hook' } },
  notify: [{ secret: 'platform/chat' }],
};
const secretPrefixes = ['platform/', 'ci/'];

function file(name: string, text: string): string {
  writeFileSync(join(scratch.path, name), text);
  return join(scratch.path, name);
}

const everyProp = (stack) => {
  const vpc = Vpc.fromVpcAttributes(stack, 'Vpc', {
    vpcId: 'vpc-0123abcd',
    availabilityZones: ['us-east-1a'],
    privateSubnetIds: ['subnet-0123abcd'],
    privateSubnetRouteTableIds: ['rtb-0123abcd'],
  });
  return {
    config,
    secretPrefixes,
    vpc,
    securityGroups: [SecurityGroup.fromSecurityGroupId(stack, 'Group', 'sg-0123abcd')],
    kmsKey: Key.fromKeyArn(stack, 'Key', KEY),
    concurrency: 5,
    alarmTopic: Topic.fromTopicArn(stack, 'Topic', 'arn:aws:sns:us-east-1:123456789012:alarms'),
    removalPolicy: RemovalPolicy.DESTROY,
    permissionsBoundary: ManagedPolicy.fromManagedPolicyName(stack, 'Boundary', 'boundary'),
    extraCaFile: file('ca.pem', `a private note\n${rootCertificates[0]}\n`),
  };
};

let plain: Synthesized;
let full: Synthesized;
beforeAll(() => {
  plain = synth({}, { stack: { env: {} } });
  full = synth(everyProp, {
    then(wheel, stack) {
      wheel.grantRead(roleIn(stack, 'Reader'), 'deployer');
      wheel.grantRead(roleIn(stack, 'HubReader'), 'deployer', 'hub');
      wheel.grantRead(roleIn(stack, 'RenamedReader'), 'renamed');
    },
  });
});

describe('the template', () => {
  test('has one arm64 function for each bundle, each with its own role and log group', () => {
    expect(full.functions.sort()).toEqual(readdirSync('dist/functions').sort());
    const functions = full.all('AWS::Lambda::Function');
    for (const { Architectures, Runtime } of functions)
      expect([Architectures, Runtime]).toEqual([['arm64'], 'nodejs24.x']);
    expect(new Set(functions.map(({ Role }) => Role)).size).toBe(full.functions.length);
    expect(new Set(functions.map(({ LoggingConfig }) => LoggingConfig.LogGroup)).size).toBe(full.functions.length);
    expect(new Set(full.all('AWS::Logs::LogGroup').map((group) => group.RetentionInDays))).toEqual(new Set([90]));
  });

  test('runs the schedules, and feeds reconcile from a FIFO queue with dead letters', () => {
    expect(plain.at('Wheel/dispatch/Schedule').ScheduleExpression).toBe('rate(1 minute)');
    expect(plain.at('Wheel/sweep/Schedule').ScheduleExpression).toBe('rate(1 hour)');
    const queue = plain.at('Wheel/Queue');
    expect(queue).toMatchObject({
      FifoQueue: true,
      QueueName: 'tokenwheel.fifo',
      RedrivePolicy: { maxReceiveCount: 5 },
    });
    const { Timeout, RecursiveLoop } = plain.at('Wheel/reconcile/Function');
    expect(queue.VisibilityTimeout).toBeGreaterThan(Timeout);
    expect(RecursiveLoop).toBe('Allow');
    expect(full.all('AWS::Lambda::EventSourceMapping')).toMatchObject([
      { BatchSize: 1, FunctionResponseTypes: ['ReportBatchItemFailures'], ScalingConfig: { MaximumConcurrency: 5 } },
    ]);
  });

  test('has a function for notices only if the configuration has a hook', () => {
    expect([plain.functions.includes('notify'), full.at('Wheel/notify/Schedule').ScheduleExpression]).toEqual([
      false,
      'rate(1 minute)',
    ]);
  });

  const eventsOf = (name: string) => {
    const call = (eventName, requestParameters) => ({
      source: 'aws.secretsmanager',
      'detail-type': 'AWS API Call via CloudTrail',
      detail: { eventName, requestParameters },
    });
    return [
      labelUpdated(name),
      call('CreateSecret', { name }),
      call('PutSecretValue', { secretId: name }),
      call('TagResource', { secretId: secretArn(name) }),
    ];
  };
  const routed = (stack: Synthesized, name: string) =>
    eventsOf(name).filter((event) =>
      stack.all('AWS::Events::Rule').some(({ EventPattern }) => matches(EventPattern, event)),
    ).length;

  test("invokes changed for the secrets that it reads, and neither for a stranger's nor for its own mirrors", () => {
    const names = ['tokenwheel/clusters/edge', 'tokenwheel/selftest/1', 'platform/hub'];
    expect(names.map((name) => routed(full, name))).toEqual([4, 4, 4]);
    const others = ['payments/database', 'tokenwheel/credentials/deployer/edge', 'tokenwheel-two/clusters/edge'];
    expect(others.map((name) => routed(full, name))).toEqual([0, 0, 0]);
  });

  test('keeps each event pattern within its size however many prefixes there are, and misses no source', () => {
    const prefixes = Array.from({ length: 30 }, (_, index) => `team-${index}/`);
    const credentials = { own: { secretsManager: { name: secretArn('tokenwheel/source') } } };
    for (const given of [prefixes.slice(0, 1), prefixes]) {
      const stack = synth({ secretPrefixes: given, config: { version: 1, credentials } });
      for (const { EventPattern } of stack.all('AWS::Events::Rule'))
        expect(JSON.stringify(EventPattern).length).toBeLessThan(2048);
      expect(['tokenwheel/source', `${given.at(-1)}a`, 'payments/a'].map((name) => routed(stack, name))).toEqual([
        4, 4, 0,
      ]);
    }
  });

  test('keeps the table unless told otherwise, and owns no secret', () => {
    expect(plain.at('Wheel/Table').PointInTimeRecoverySpecification).toEqual({ PointInTimeRecoveryEnabled: true });
    expect(plain.resources[plain.idOf('Wheel/Table')].DeletionPolicy).toBe('RetainExceptOnCreate');
    expect(full.resources[full.idOf('Wheel/Table')].DeletionPolicy).toBe('Delete');
    expect(full.all('AWS::SecretsManager::Secret')).toEqual([]);
  });

  test('opens the join route only if the configuration does, behind throttling and access logs', () => {
    const routes = (stack: Synthesized) => stack.all('AWS::ApiGatewayV2::Route').map(({ RouteKey }) => RouteKey);
    expect(routes(plain)).toEqual(['POST /v1/hooks/{name}']);
    expect(routes(full)).toEqual(['POST /v1/hooks/{name}', 'POST /v1/join']);
    expect(plain.all('AWS::ApiGatewayV2::Stage')).toMatchObject([
      {
        DefaultRouteSettings: { ThrottlingRateLimit: 10 },
        AccessLogSettings: { Format: expect.stringContaining('sourceIp') },
      },
    ]);
  });

  test('gives the VPC and the extra authorities to just the functions that reach clusters or a chat', () => {
    const having = (key: string) => full.functions.filter((name) => full.at(`Wheel/${name}/Function`)[key]).sort();
    expect(having('VpcConfig')).toEqual(['join', 'notify', 'reconcile']);
    expect(having('Layers')).toEqual(['join', 'notify', 'reconcile']);
    const { NODE_EXTRA_CA_CERTS } = full.at('Wheel/reconcile/Function').Environment.Variables;
    const layer = full.asset(full.at('Wheel/ExtraCa').Content.S3Key);
    const uploaded = readFileSync(NODE_EXTRA_CA_CERTS.replace('/opt', layer), 'utf8');
    expect(uploaded.replace(/\s/g, '')).toBe(rootCertificates[0].replace(/\s/g, ''));
  });

  test('puts the boundary on every role, the key on all that is stored, and the topic on every alarm', () => {
    const roles = Object.entries(full.resources).filter(
      ([id, { Type }]) => Type === 'AWS::IAM::Role' && id.startsWith('Wheel'),
    );
    expect(roles.filter(([, { Properties }]) => !Properties.PermissionsBoundary)).toEqual([]);
    expect(roles).toHaveLength(full.functions.length + 3);
    expect(full.at('Wheel/Table').SSESpecification.KMSMasterKeyId).toBe(KEY);
    expect(full.all('AWS::SQS::Queue').map(({ KmsMasterKeyId }) => KmsMasterKeyId)).toEqual([KEY, KEY]);
    expect(full.at('Wheel/Configuration').MirrorKey).toBe(KEY);
    for (const alarm of full.all('AWS::CloudWatch::Alarm'))
      expect(alarm.AlarmActions).toEqual([expect.stringMatching(/:alarms$/)]);
  });

  test('has a runbook entry for each alarm, and its description names it', () => {
    const entries = [...readFileSync('docs/runbook.md', 'utf8').matchAll(/^### (\w+)$/gm)].map(([, name]) => name);
    const named = full.all('AWS::CloudWatch::Alarm').map((alarm) => /See "(\w+)"/.exec(alarm.AlarmDescription)[1]);
    expect(named.sort()).toEqual(entries.sort());
  });

  test('is the same size for 500 clusters and credentials as for one', () => {
    const sizeOf = (count: number) => {
      const many = (make: (index: number) => object) =>
        Object.fromEntries(Array.from({ length: count }, (_, index) => [`n${index}`, make(index)]));
      const clusters = many((index) =>
        index % 2
          ? { eks: { name: `e${index}`, region: 'eu-west-1', roleArn: `arn:aws:iam::${1e11 + index}:role/reach` } }
          : { kubeconfigSecret: `platform/${index}` },
      );
      const credentials = many((index) => ({ ...token, clusters: ['n0'], mirror: { name: `ci/${index}` } }));
      const fleet = { version: 1, clusters: { ...clusters, eks: config.clusters.eks }, credentials };
      return readFileSync(synth({ config: fleet, secretPrefixes }).file).length;
    };
    expect(sizeOf(500)).toBe(sizeOf(1));
  });

  test("satisfies cdk-nag's AWS Solutions pack, which does object to a careless role", () => {
    const findings = (props, careless = false) => {
      let found;
      synth(props, {
        then(wheel, stack, app) {
          if (careless) wheel.grantOperate(roleIn(stack, 'Careless'));
          const pack = new AwsSolutionsChecks(app);
          const validate = (context) => {
            found = pack
              .validate(context)
              .violations.map(
                ({ ruleName, violatingResources }) =>
                  `${ruleName} ${violatingResources.map((each) => each.constructPath)}`,
              );
            return { success: true, violations: [] };
          };
          Validations.of(app).addPlugins({ name: 'recorder', validate });
        },
      });
      return found;
    };
    expect(findings(everyProp)).toEqual([]);
    const careless = findings({}, true);
    expect(careless.length).toBeGreaterThan(0);
    expect(careless.filter((finding) => !finding.includes('Careless'))).toEqual([]);
  });
});

describeLab('cfn-lint', () => {
  test('finds no error', async () => {
    const bin = await installTools({ name: 'linters', packages: ['cfn-lint=1.47.1'] });
    // The package's own launcher is broken.
    const args = ['-c', 'from cfnlint.runner import main; main()', '--format', 'json', '--', plain.file, full.file];
    const { stdout } = await runProgram(join(bin, 'python'), args);
    const errors = JSON.parse(stdout).filter(({ Level }) => Level === 'Error');
    expect(errors.map(({ Rule, Message, Location }) => `${Rule.Id} ${Location.Path}: ${Message}`)).toEqual([]);
  }, 600_000);
});

describe('who may read what', () => {
  const allows = (Statement, access) => permits({ Statement }, access);
  const reads = (role: string, id: string, context = {}) =>
    allows(full.statementsOf(role), { action: 'secretsmanager:GetSecretValue', resource: secretArn(id), context });
  const decrypts = (role: string, resource: string, id: string, more = {}) => {
    const via = { 'kms:ViaService': 'secretsmanager.us-east-1.amazonaws.com' };
    const context = { ...via, 'kms:EncryptionContext:SecretARN': secretArn(id), ...more };
    return allows(full.statementsOf(role), { action: 'kms:Decrypt', resource, context });
  };
  const VALUES = [
    'tokenwheel/clusters/edge',
    'tokenwheel/credentials/deployer/hub',
    'tokenwheel/inbox/edge',
    'platform/hub',
    'ci/hub',
    FOREIGN,
  ];

  test('reconcile alone reads kubeconfigs and mirrors, and nothing outside the prefixes', async () => {
    const readers = (id: string) => those(full.functions.sort(), (name) => reads(`Wheel/${name}/Role`, id));
    for (const id of VALUES) expect([id, await readers(id)]).toEqual([id, ['reconcile']]);
    expect(await readers('platform/hook')).toEqual(['reconcile', 'webhook']);
    expect(await readers('platform/chat')).toEqual(['notify', 'reconcile']);
    expect(await readers('platform/hook-two')).toEqual(['reconcile']);
    for (const id of ['payments/database', 'tokenwheel-two/clusters/edge']) expect(await readers(id)).toEqual([]);
    expect(await decrypts('Wheel/reconcile/Role', KEY, 'payments/database')).toBe(false);
  });

  test('what faces the internet cannot change the configuration, the records or the join tokens', async () => {
    const writers = (partition: string) =>
      those(
        ['join', 'notify', 'webhook'],
        async (name) =>
          (
            await those(['dynamodb:PutItem', 'dynamodb:DeleteItem'], (action) =>
              allows(full.statementsOf(`Wheel/${name}/Role`), {
                action,
                resource: TABLE,
                context: { 'dynamodb:LeadingKeys': partition },
              }),
            )
          ).length > 0,
      );
    for (const partition of ['documents', 'chunks', 'state', 'receipts', 'history', 'joinTokens'])
      expect([partition, await writers(partition)]).toEqual([partition, []]);
    expect([await writers('requests'), await writers('offers')]).toEqual([['webhook'], ['join']]);
  });

  test("a function's code cannot use the rights that Lambda needs for the VPC", async () => {
    const access = { action: 'ec2:CreateNetworkInterface', resource: '*' };
    const statements = full.statementsOf('Wheel/join/Role');
    expect(await allows(statements, access)).toBe(true);
    expect(await allows(statements, { ...access, context: { 'lambda:SourceFunctionArn': 'arn' } })).toBe(false);
  });

  test("grantRead covers one credential's mirrors and their key", async () => {
    const others = ['tokenwheel/credentials/deployer/hub-2', 'tokenwheel/credentials/deployer-2/hub'];
    const readable = (role: string) => those([...VALUES, ...others], (id) => reads(role, id));
    expect(await readable('Reader')).toEqual(['tokenwheel/credentials/deployer/hub', others[0]]);
    expect(await readable('HubReader')).toEqual(['tokenwheel/credentials/deployer/hub']);
    expect(await those(VALUES, (id) => decrypts('Reader', KEY, id))).toEqual(['tokenwheel/credentials/deployer/hub']);
    expect(await decrypts('Reader', `${KEY}-2`, 'tokenwheel/credentials/deployer/hub')).toBe(false);
  });

  test('grantRead follows a renamed mirror, its alias and its replica, and no neighbour of a like name', async () => {
    const marked = (credential: string) => ({ 'secretsmanager:ResourceTag/tokenwheel.dev/credential': credential });
    const replica = secretArn('ci/hub', 'us-west-2');
    expect(await those(['ci/hub', replica], (id) => reads('RenamedReader', id, marked('renamed')))).toHaveLength(2);
    expect([
      await reads('RenamedReader', 'ci/hub'),
      await reads('RenamedReader', 'ci/hub', marked('deployer')),
    ]).toEqual([false, false]);
    expect(await decrypts('RenamedReader', KEY, 'ci/hub', { 'kms:ResourceAliases': 'alias/ci' })).toBe(true);
    expect(await decrypts('RenamedReader', KEY, 'ci/hub')).toBe(false);
    expect(await decrypts('RenamedReader', 'arn:aws:kms:us-west-2:123456789012:key/west', replica)).toBe(true);
  });
});

test('roleName names the role that reaches clusters, and each stack has a vended log of its own', () => {
  const stack = synth({ roleName: 'tokenwheel-prod' });
  expect(stack.all('AWS::IAM::Role').flatMap(({ RoleName }) => RoleName ?? [])).toEqual(['tokenwheel-prod']);
  expect(stack.at('Wheel/reconcile/Role').RoleName).toBe('tokenwheel-prod');
  const { LogGroupName } = stack.resources[stack.idOf('Wheel/ApiLogs')].Properties;
  expect(JSON.stringify(LogGroupName)).toMatch(/"\/aws\/vendedlogs\/tokenwheel\/api-".*AWS::StackId/);
});

describe('bad input fails at synth', () => {
  test('a configuration, with its line and its fix', () => {
    const configFile = file('typo.yaml', 'version: 1\nsettings:\n  resync: 10\n  maxRemoval: 3\n');
    expect(() => synth({ configFile })).toThrow(
      /typo.yaml:3: .*Write 10s.*\n.*typo.yaml:4: .*Did you mean "maxRemovals"/,
    );
  });

  test('each secret outside the prefixes', () => {
    const lines = [
      'version: 1',
      'clusters: {hub: {kubeconfigSecret: platform/hub}}',
      'webhooks: {ci: {secret: hooks/ci}}',
      'credentials:',
      '  a: {secretsManager: {name: shared/a}}',
      '  b: {secretsManager: {name: tokenwheel/b}, mirror: {name: "{{labels.team}}/b"}}',
    ];
    expect(() => synth({ configFile: file('outside.yaml', lines.join('\n')) })).toThrow(
      /:2: .*Add "platform\/" to .*secretPrefixes.*\n.*:3: .*"hooks\/".*\n.*:5: .*"shared\/".*\n.*:6: credentials.b.mirror.name/,
    );
  });

  const keyed = (secret: string) => ({ secretPrefixes, config: { ...config, webhooks: { ci: { secret } } } });
  test.each([
    [{ name: 'a b' }, /name: "a b" is not a deployment name/],
    [{ roleName: 'ops/wheel' }, /roleName: "ops\/wheel" is not a role's name/],
    [{ concurrency: 1 }, /from 2 to 1000/],
    [{ configFile: 'missing.yaml' }, /configFile: missing.yaml cannot be read/],
    [{ configFile: 'tokenwheel.yaml', config }, /both given/],
    [{ secretPrefixes: ['ci/*'] }, /"ci\/\*" is not the start/],
    [{ secretPrefixes: [''] }, /"" is not the start/],
    [{ extraCaFile: 'package.json' }, /holds no readable certificate/],
    [{ vpcSubnets: {} }, /Give vpc too/],
    [keyed('platform/hub'), /the webhook function must not read/],
    [keyed('ci/hub'), /which is also the key of the webhook ci/],
    [keyed('tokenwheel/credentials/deployer/edge'), /the webhook function must not read/],
    [
      (stack) => ({ config: { version: 1, clusters: { a: { kubeconfigSecret: stack.stackId } } } }),
      /holds a CDK token/,
    ],
  ])('props %#', (props, message) => {
    expect(() => synth(props)).toThrow(message);
  });

  test('a grant for an unknown credential', () => {
    const then = (wheel) => wheel.grantRead(wheel.role, 'viewr');
    expect(() => synth({}, { then })).toThrow('there is no credential "viewr". Did you mean "viewer"?');
  });
});
