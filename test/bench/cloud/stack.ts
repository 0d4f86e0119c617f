import { App, Stack } from 'aws-cdk-lib';
import { Template } from 'aws-cdk-lib/assertions';
import { Tokenwheel } from '../../../infra/index.ts';
import { scratchFolder } from '../../../lab/servers/process.ts';
import { SECOND } from '../../../shared/model/duration.ts';

function readDefaults() {
  const out = scratchFolder();
  const stack = new Stack(new App({ outdir: out.path }), 'Bench');
  new Tokenwheel(stack, 'Wheel', { config: { version: 1 } });
  const template = Template.fromStack(stack);
  out.remove();
  const propertiesOf = (type: string, name: string) =>
    Object.entries(template.findResources(type)).find(([id]) => id.toLowerCase().includes(name))[1].Properties;
  const lambda = (name: string) => propertiesOf('AWS::Lambda::Function', name);
  const feed = propertiesOf('AWS::Lambda::EventSourceMapping', 'reconcile');
  return {
    concurrency: feed.ScalingConfig.MaximumConcurrency,
    batchSize: feed.BatchSize,
    visibility: propertiesOf('AWS::SQS::Queue', 'queue').VisibilityTimeout * SECOND,
    megabytes: lambda('reconcile').MemorySize,
    timeouts: Object.fromEntries(
      ['dispatch', 'reconcile', 'sweep'].map((name) => [name, lambda(name).Timeout * SECOND]),
    ),
  };
}

/** What the construct deploys by default, read from its template. */
export const STACK = readDefaults();
