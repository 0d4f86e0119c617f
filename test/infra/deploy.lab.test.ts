import { ListQueuesCommand, SQSClient } from '@aws-sdk/client-sqs';
import { expect, test } from '@jest/globals';
import { DefaultStackSynthesizer } from 'aws-cdk-lib';
import { ACCOUNT, REGION } from '../../lab/servers/aws.ts';
import { deployment, describeLab } from '../support/lab.ts';
import { cdk } from './support/cdk.ts';
import { synth } from './support/synth.ts';

describeLab('the CDK against moto', () => {
  test('bootstraps, deploys a table that works, and destroys the stack with no harm to a token', async () => {
    const wheel = await deployment({ table: false });
    const qualifier = wheel.name.slice(-10);
    const synthesizer = new DefaultStackSynthesizer({ qualifier, generateBootstrapVersionRule: false });
    const { outdir } = synth(
      { name: wheel.name },
      {
        stack: { stackName: wheel.name, synthesizer },
        then({ node }) {
          // moto runs no Lambda, so it would wait for the custom resources for ever. The alarms wait for that too.
          for (const id of ['Configuration', 'Alarms', 'Format']) node.tryRemoveChild(id);
          // It makes no HTTP API, and so has no address to give.
          node.findChild('reconcile').function.addEnvironment('TOKENWHEEL_API_URL', 'none');
        },
      },
    );
    const s3 = wheel.aws.endpoint.replace('127.0.0.1', 'localhost');
    const settings = { cwd: wheel.folder, env: { ...wheel.env, AWS_ENDPOINT_URL_S3_FOR_CLOUDFORMATION: s3 } };
    const succeeds = async (...args: string[]) => {
      const { code, stderr } = await cdk([...args, '--app', outdir], settings);
      expect({ code, stderr: code === 0 ? '' : stderr }).toEqual({ code: 0, stderr: '' });
    };
    const queues = async () =>
      (await new SQSClient(wheel.aws).send(new ListQueuesCommand({ QueueNamePrefix: wheel.name }))).QueueUrls ?? [];
    const toolkit = ['--toolkit-stack-name', `toolkit-${qualifier}`];

    await succeeds('bootstrap', `aws://${ACCOUNT}/${REGION}`, '--qualifier', qualifier, ...toolkit);
    await succeeds('deploy', '--method', 'direct', '--require-approval', 'never', ...toolkit);
    expect(await queues()).toHaveLength(2);

    await wheel.register('hub', wheel.clusters.hub);
    const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
    await wheel.configure({ credentials: { ci: { clusters: '*', serviceAccountToken } } });
    expect((await wheel.deps.table.due(Date.now())).map(({ key }) => key)).toContain('hub');
    await wheel.run();
    const { kubeconfig, generation } = await wheel.mirror('ci');

    await succeeds('destroy', '--force');
    expect(await queues()).toEqual([]);
    const mirror = await wheel.cli(['get', '--mirror', `${wheel.name}/credentials/ci/hub`]);
    expect(mirror.json.generation).toBe(generation);
    expect(await wheel.accepts(kubeconfig)).toBe(true);
  }, 600_000);
});
