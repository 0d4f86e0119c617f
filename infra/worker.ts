import { dirname } from 'node:path';
import { Duration, type RemovalPolicy } from 'aws-cdk-lib';
import { SecurityGroup } from 'aws-cdk-lib/aws-ec2';
import { Effect, PolicyStatement, Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import * as lambda from 'aws-cdk-lib/aws-lambda';
import { LogGroup, type RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Construct } from 'constructs';
import { acknowledge } from './acknowledge.ts';
import { assetFile, bundleOf } from './assets.ts';
import type { TokenwheelProps } from './props.ts';

const EXTRA_CA = 'extra-ca.pem';
const NETWORK_ACTIONS = [
  'ec2:AssignPrivateIpAddresses',
  'ec2:CreateNetworkInterface',
  'ec2:DeleteNetworkInterface',
  'ec2:DescribeNetworkInterfaces',
  'ec2:DescribeSubnets',
  'ec2:UnassignPrivateIpAddresses',
];

/** What a function needs to reach clusters. */
export type Reach = Pick<lambda.FunctionProps, 'vpc' | 'vpcSubnets' | 'securityGroups' | 'layers' | 'environment'>;

export function addReach(scope: Construct, props: TokenwheelProps, extraCa: string | undefined): Reach {
  const { vpc, vpcSubnets, securityGroups } = props;
  const network = vpc && {
    vpc,
    vpcSubnets,
    securityGroups: securityGroups?.length
      ? [...securityGroups]
      : [
          new SecurityGroup(scope, 'SecurityGroup', {
            vpc,
            description: 'The tokenwheel functions that reach clusters',
          }),
        ],
  };
  if (extraCa === undefined) return { ...network };
  // A layer, since a function's whole environment has room for about two certificates.
  const code = lambda.Code.fromAsset(dirname(assetFile(scope, EXTRA_CA, extraCa)));
  const layers = [new lambda.LayerVersion(scope, 'ExtraCa', { code })];
  return { ...network, layers, environment: { NODE_EXTRA_CA_CERTS: `/opt/${EXTRA_CA}` } };
}

export interface LogSettings {
  retention: RetentionDays;
  removalPolicy: RemovalPolicy;
}

export interface WorkerProps extends Pick<lambda.FunctionProps, 'timeout' | 'recursiveLoop'> {
  description: string;
  environment: Record<string, string>;
  logs: LogSettings;
  permissions: PolicyStatement[];
  reach?: Reach;
  roleName?: string | undefined;
}

/** One function, with a role and a log group of its own. Its id is its file's name in `functions/`. */
export class Worker extends Construct {
  readonly role: Role;
  readonly logGroup: LogGroup;
  readonly function: lambda.Function;

  constructor(
    scope: Construct,
    id: string,
    { logs, permissions, reach, environment, roleName, ...settings }: WorkerProps,
  ) {
    super(scope, id);
    this.logGroup = new LogGroup(this, 'Logs', logs);
    this.role = new Role(this, 'Role', { roleName, assumedBy: new ServicePrincipal('lambda.amazonaws.com') });
    this.logGroup.grantWrite(this.role);
    for (const statement of permissions) this.role.addToPolicy(statement);
    if (reach?.vpc) this.allowNetworkInterfaces();
    this.function = new lambda.Function(this, 'Function', {
      runtime: lambda.Runtime.NODEJS_24_X,
      architecture: lambda.Architecture.ARM_64,
      code: lambda.Code.fromAsset(bundleOf(id)),
      handler: 'index.handler',
      memorySize: 512,
      timeout: Duration.minutes(1),
      role: this.role,
      logGroup: this.logGroup,
      ...settings,
      ...reach,
      // Lambda logs a dependency's deprecation warning as an error.
      environment: { ...environment, ...reach?.environment, NODE_OPTIONS: '--no-deprecation' },
    });
    acknowledge(this.function, 'L1', 'The runtime is pinned, and moves with a release of tokenwheel, not of the CDK.');
  }

  /** Lambda attaches the function to the VPC with this role. The function's own code is denied the same calls. */
  private allowNetworkInterfaces(): void {
    const calls = { actions: NETWORK_ACTIONS, resources: ['*'] };
    const fromCode = { Null: { 'lambda:SourceFunctionArn': 'false' } };
    this.role.addToPolicy(new PolicyStatement(calls));
    this.role.addToPolicy(new PolicyStatement({ ...calls, effect: Effect.DENY, conditions: fromCode }));
    acknowledge(this.role, 'IAM5[Resource::*]', "Lambda's network interfaces have no ARN before it makes them.");
  }
}
