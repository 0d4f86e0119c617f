import type { RemovalPolicy } from 'aws-cdk-lib';
import type { ISecurityGroup, IVpc, SubnetSelection } from 'aws-cdk-lib/aws-ec2';
import type { IManagedPolicy } from 'aws-cdk-lib/aws-iam';
import type { IKey } from 'aws-cdk-lib/aws-kms';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { Configuration } from './configuration.ts';

export interface TokenwheelProps {
  /**
   * The path of a YAML or JSON configuration. Its `include` and its teams' `files` are relative to it.
   * @default 'tokenwheel.yaml', unless `config` is given
   */
  readonly configFile?: string | undefined;
  /**
   * The configuration itself, in plain values: no CDK tokens. Files that it names are relative to the working directory.
   * @default read from `configFile`
   */
  readonly config?: Configuration | undefined;
  /**
   * The deployment's name: that of its table, and its prefix in Secrets Manager.
   * @default 'tokenwheel'
   */
  readonly name?: string | undefined;
  /**
   * How the names start of other secrets that tokenwheel may read and write, such as `platform/`.
   * A configuration that names a secret outside them fails at synth.
   * @default only `<name>/`
   */
  readonly secretPrefixes?: readonly string[] | undefined;
  /**
   * The name of the role that reaches clusters, so that its ARN outlasts `cdk destroy`. Changing it replaces the role.
   * @default CloudFormation chooses one
   */
  readonly roleName?: string | undefined;
  /**
   * The network of the functions that reach clusters. It needs a way to AWS's APIs: NAT, or endpoints.
   * @default none: clusters are reached over the internet
   */
  readonly vpc?: IVpc | undefined;
  /**
   * Where in `vpc`.
   * @default its private subnets
   */
  readonly vpcSubnets?: SubnetSelection | undefined;
  /**
   * Their security groups in `vpc`.
   * @default a new one, which lets everything out and nothing in
   */
  readonly securityGroups?: readonly ISecurityGroup[] | undefined;
  /**
   * Encrypts the table, the queues, and the mirror of each credential that names no key of its own.
   * @default keys that AWS manages
   */
  readonly kmsKey?: IKey | undefined;
  /**
   * How many clusters are served at once, from 2 to 1000. A first deploy fails if the account's Lambda quota is lower.
   * @default 100
   */
  readonly concurrency?: number | undefined;
  /**
   * Told when an alarm goes off, and when it clears.
   * @default none: the alarms only change state
   */
  readonly alarmTopic?: ITopic | undefined;
  /**
   * What becomes of the table and the logs when the stack goes. Mirrors and tokens always stay.
   * @default RemovalPolicy.RETAIN_ON_UPDATE_OR_DELETE
   */
  readonly removalPolicy?: RemovalPolicy | undefined;
  /**
   * How long logs are kept.
   * @default RetentionDays.THREE_MONTHS
   */
  readonly logRetention?: RetentionDays | undefined;
  /**
   * The permissions boundary of every role.
   * @default none
   */
  readonly permissionsBoundary?: IManagedPolicy | undefined;
  /**
   * The path of a PEM file of authorities to trust beside the public ones, wherever no kubeconfig names its own.
   * @default none
   */
  readonly extraCaFile?: string | undefined;
}
