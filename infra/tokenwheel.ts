import { Annotations, CustomResource, Duration, RemovalPolicy, Stack } from 'aws-cdk-lib';
import type { Alarm } from 'aws-cdk-lib/aws-cloudwatch';
import { Connections } from 'aws-cdk-lib/aws-ec2';
import { PermissionsBoundary, type IGrantable, type IRole, type PolicyStatement } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import { RecursiveLoop } from 'aws-cdk-lib/aws-lambda';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { Construct } from 'constructs';
import { FORMAT } from '../shared/core/store/rows.ts';
import { acknowledge } from './acknowledge.ts';
import { addAlarms } from './alarms.ts';
import { assetFile } from './assets.ts';
import { addDashboard } from './dashboard.ts';
import { readingStatements } from './grant-read.ts';
import { statusStatements } from './grant-status.ts';
import { addHttpApi, type Route } from './http-api.ts';
import { Permissions } from './permissions.ts';
import { addPipelineRole, type PipelineRoleProps } from './pipeline-role.ts';
import type { TokenwheelProps } from './props.ts';
import { readProps, type Blueprint } from './read-props.ts';
import * as roles from './roles.ts';
import { addStorage, PASS_TIMEOUT } from './storage.ts';
import { feedFromQueue, runEvery, wakeOnSecretChanges } from './triggers.ts';
import { watchedPrefixes } from './watched-secrets.ts';
import { addReach, Worker, type WorkerProps } from './worker.ts';

/** The HTTP API gives up after 30 s. */
const HTTP_TIMEOUT = Duration.seconds(29);

function grant(grantee: IGrantable, statements: readonly PolicyStatement[]): void {
  for (const statement of statements) {
    if (grantee.grantPrincipal.addToPrincipalPolicy(statement).statementAdded) continue;
    throw new Error("this grantee has no policy to add to. Give a role, user or group, or use the mirror's `readers`.");
  }
}

/** A whole deployment: the table, the queue, the functions, their schedules and routes, and the alarms. */
export class Tokenwheel extends Construct {
  /** The role that reaches clusters and keeps the mirrors. */
  readonly role: IRole;
  /** The HTTP API's base address, which `tokenwheel join` takes. */
  readonly apiUrl: string;
  /** `<apiUrl>/v1/hooks`. Add `/NAME` for a hook. */
  readonly webhookUrl: string;
  /** For letting the functions through a cluster's security group. Empty without a VPC. */
  readonly connections: Connections;
  readonly alarms: readonly Alarm[];
  private readonly blueprint: Blueprint;
  private readonly may: Permissions;
  private readonly key: IKey | undefined;
  private readonly alarmTopicArn: string | undefined;

  constructor(scope: Construct, id: string, props: TokenwheelProps = {}) {
    super(scope, id);
    const blueprint = (this.blueprint = readProps(props));
    const { name } = blueprint;
    const { removalPolicy = RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE, logRetention = RetentionDays.THREE_MONTHS } =
      props;
    for (const warning of blueprint.warnings) Annotations.of(this).addWarningV2('tokenwheel:configuration', warning);
    if (props.permissionsBoundary) PermissionsBoundary.of(this).apply(props.permissionsBoundary);
    this.key = props.kmsKey;
    this.alarmTopicArn = props.alarmTopic?.topicArn;

    const storage = addStorage(this, name, this.key, removalPolicy);
    const may = (this.may = new Permissions(this, storage, this.key));
    const logs = { retention: logRetention, removalPolicy };
    const reach = addReach(this, props, blueprint.extraCa);
    const environment = {
      TOKENWHEEL_NAME: name,
      TOKENWHEEL_ACCOUNT: Stack.of(this).account,
      TOKENWHEEL_QUEUE_URL: storage.queue.queueUrl,
    };
    const worker = (file: string, settings: Omit<WorkerProps, 'environment' | 'logs'>): Worker =>
      new Worker(this, file, { environment, logs, ...settings });

    const dispatch = worker('dispatch', {
      description: 'Sends each cluster that is due to the queue',
      permissions: roles.dispatchStatements(may),
    });
    runEvery(dispatch, Duration.minutes(1));

    const sweep = worker('sweep', {
      description: 'Decides what may be removed, and has every cluster try its values',
      permissions: roles.sweepStatements(may),
      timeout: Duration.minutes(5),
    });
    runEvery(sweep, Duration.hours(1));

    const reconcile = worker('reconcile', {
      description: 'Mints, verifies, mirrors, delivers and revokes, one cluster at a time',
      permissions: roles.reconcileStatements(may, blueprint),
      timeout: PASS_TIMEOUT,
      // A pass wakes the next through the queue, and Lambda would cut that chain at 16.
      recursiveLoop: RecursiveLoop.ALLOW,
      roleName: props.roleName,
      reach,
    });
    feedFromQueue(reconcile, storage.queue, blueprint.concurrency);
    acknowledge(
      reconcile.role,
      'IAM5',
      'Secrets are made at run time under fixed prefixes; ListSecrets and ListClusters take no resource; keys are limited to those secrets by condition; EKS clusters and accounts come and go with the fleet.',
    );

    const changed = worker('changed', {
      description: 'Wakes the clusters that a changed secret concerns',
      permissions: roles.changedStatements(may),
    });
    wakeOnSecretChanges(changed, watchedPrefixes(blueprint));

    const webhook = worker('webhook', {
      description: 'Checks signed requests and records them',
      permissions: roles.webhookStatements(may, blueprint),
      timeout: HTTP_TIMEOUT,
    });
    acknowledge(webhook.role, 'IAM5', "KMS keys are limited to the hooks' own secrets by condition.");
    const routes: Route[] = [{ path: '/v1/hooks/{name}', worker: webhook, guard: 'The function checks a signature.' }];
    if (blueprint.config.settings.join) {
      const join = worker('join', {
        description: 'Lets a cluster with a join token offer itself',
        permissions: roles.joinStatements(may, blueprint),
        timeout: HTTP_TIMEOUT,
        reach,
      });
      acknowledge(join.role, 'IAM5', 'Offers are made at run time, under one prefix. No value can be read.');
      routes.push({ path: '/v1/join', worker: join, guard: 'The function checks a join token.' });
    }

    if (blueprint.config.notify.length > 0) {
      const notify = worker('notify', {
        description: 'Posts what has begun to fail, and what has recovered',
        permissions: roles.notifyStatements(may, blueprint),
        timeout: Duration.minutes(2),
        reach,
      });
      runEvery(notify, Duration.minutes(1));
      acknowledge(notify.role, 'IAM5', "KMS keys are limited to the webhooks' own secrets by condition.");
    }

    const asset = new Asset(this, 'ConfigurationFile', {
      path: assetFile(this, 'configuration.json', JSON.stringify(blueprint.document)),
    });
    const configure = worker('configure', {
      description: "Makes the stack's configuration the one in force",
      permissions: roles.configureStatements(may, asset.bucket.bucketArn),
      timeout: Duration.minutes(4),
    });
    acknowledge(
      configure.role,
      'IAM5',
      "A rollback reads an earlier deploy's configuration from the asset bucket. Metrics and the account's quota have no ARN.",
    );
    const configuration = new CustomResource(this, 'Configuration', {
      resourceType: 'Custom::TokenwheelConfiguration',
      serviceToken: configure.function.functionArn,
      serviceTimeout: Duration.minutes(5),
      // The name is here so that a new table gets the configuration too.
      properties: {
        Name: name,
        Bucket: asset.s3BucketName,
        Key: asset.s3ObjectKey,
        MirrorKey: this.key?.keyArn,
        Concurrency: blueprint.concurrency,
      },
    });
    // A configuration comes into force only after the code and the rights that it needs.
    configuration.node.addDependency(
      dispatch,
      sweep,
      reconcile,
      changed,
      ...routes.map((route) => route.worker.function),
    );

    this.role = reconcile.role;
    this.connections = new Connections({ securityGroups: reach.securityGroups });
    this.apiUrl = addHttpApi(this, name, logs, routes).apiEndpoint;
    this.webhookUrl = `${this.apiUrl}/v1/hooks`;
    reconcile.function.addEnvironment('TOKENWHEEL_API_URL', this.apiUrl);
    this.alarms = addAlarms(this, blueprint, storage.deadLetters, props.alarmTopic);
    // To some, no data is an emergency. The first deploy gives them some before it goes on.
    for (const alarm of this.alarms) alarm.node.addDependency(configuration);
    addDashboard(this, name, reconcile.logGroup);
    // Last of all, so that a deploy that fails rolls back to functions that can read the table.
    const rest = [...this.node.children];
    new CustomResource(this, 'Format', {
      resourceType: 'Custom::TokenwheelFormat',
      serviceToken: configure.function.functionArn,
      serviceTimeout: Duration.minutes(5),
      properties: { Name: name, Format: FORMAT },
    }).node.addDependency(...rest);
  }

  /** Lets someone in this account read one credential's mirrors, in every cluster or in one, and nothing else. */
  grantRead(grantee: IGrantable, credential: string, cluster?: string): void {
    grant(grantee, readingStatements(this.may, this.blueprint, this.key, { credential, cluster }));
  }

  /** A role that a GitHub or GitLab job assumes by OIDC, with the two policies that `tokenwheel policy` prints. */
  pipelineRole(id: string, props: PipelineRoleProps): IRole {
    return addPipelineRole(this, id, props, readingStatements(this.may, this.blueprint, this.key, props));
  }

  /** Lets someone run `exporter`, `status` and `report`, which only read the table. It holds no secret value. */
  grantReadStatus(grantee: IGrantable): void {
    grant(grantee, statusStatements(this.may));
  }

  /** Lets someone use the whole command line, and so read every value and every cluster's kubeconfig. */
  grantOperate(grantee: IGrantable): void {
    grant(grantee, roles.operatorStatements(this.may, this.blueprint, this.alarmTopicArn));
  }
}
