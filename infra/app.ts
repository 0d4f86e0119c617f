import { App, CfnOutput, Stack, Validations } from 'aws-cdk-lib';
import { ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { AwsSolutionsChecks } from 'cdk-nag';
import * as z from 'zod';
import { InputError } from '../shared/model/errors.ts';
import { Tokenwheel } from './index.ts';

// What `cdk deploy` runs in this repository. Settings come from the context: cdk.json, or `-c name=staging`.

const app = new App();
const name = z.string().default('tokenwheel').parse(app.node.tryGetContext('name'));
const secretPrefixes = z
  .union([z.array(z.string()), z.string().transform((list) => list.split(','))])
  .optional()
  .parse(app.node.tryGetContext('secretPrefixes'));

const roleName = z.string().optional().parse(app.node.tryGetContext('roleName'));
// Text that is no number is the construct's to refuse, with the range that it takes.
const concurrency = z.unknown().transform(Number).optional().parse(app.node.tryGetContext('concurrency'));

if (app.node.tryGetContext('nag')) Validations.of(app).addPlugins(new AwsSolutionsChecks(app));

const stack = new Stack(app, name.replaceAll('_', '-'), { description: 'Keeps Kubernetes credentials fresh' });
const alarmTopic = new Topic(stack, 'AlarmTopic', { enforceSSL: true });
const conditions = { StringEquals: { 'aws:SourceAccount': stack.account } };
alarmTopic.grantPublish(new ServicePrincipal('cloudwatch.amazonaws.com', { conditions }));

try {
  const wheel = new Tokenwheel(stack, 'Wheel', {
    name,
    configFile: 'tokenwheel.yaml',
    secretPrefixes,
    concurrency,
    roleName,
    alarmTopic,
  });
  new CfnOutput(stack, 'AlarmTopicArn', { value: alarmTopic.topicArn, description: 'Subscribe to this' });
  new CfnOutput(stack, 'ApiUrl', { value: wheel.apiUrl, description: 'The base of /v1/hooks/NAME and /v1/join' });
  new CfnOutput(stack, 'RoleArn', { value: wheel.role.roleArn, description: 'The role that reaches clusters' });
} catch (error) {
  if (!(error instanceof InputError)) throw error;
  console.error(error.message);
  process.exit(2);
}
