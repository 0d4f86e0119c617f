import { expect, test } from '@jest/globals';
import { Key } from 'aws-cdk-lib/aws-kms';
import { permits } from '../../lab/stack/iam.ts';
import { policy } from '../../shared/features/policy/policy.ts';
import { deployer, inMemory } from '../support/memory.ts';
import { secretArn } from '../../lab/stack/accesses.ts';
import { synth } from './support/synth.ts';

const KEY = 'arn:aws:kms:us-east-1:123456789012:key/12345678-1234-1234-1234-123456789012';

/** CDK writes a list of one as its member, and may sort. */
function normal(statements) {
  const list = (value) => value && [value].flat().sort();
  return statements.map((each) => ({ ...each, Action: list(each.Action), Resource: list(each.Resource) }));
}

test('pipelineRole has the two policies that `policy` prints', async () => {
  const roles = {
    Deploy: { credential: 'deployer', cluster: 'a', github: 'acme/web:production', gitlab: 'acme/web:refs/tags/v*' },
    Plan: { plan: true, github: 'acme/platform:plan' },
  };
  const template = synth(
    (stack) => ({
      config: { version: 1, credentials: { deployer: deployer() } },
      kmsKey: Key.fromKeyArn(stack, 'Key', KEY),
    }),
    {
      then(wheel) {
        for (const [id, props] of Object.entries(roles)) wheel.pipelineRole(id, props);
        expect(() => wheel.pipelineRole('Nobody', { credential: 'deployer' })).toThrow('Give github or gitlab');
      },
    },
  );
  // A deploy fills the stack's key into the configuration, which is where the command finds it.
  const { context } = await inMemory({ credentials: { deployer: deployer({ mirror: { kmsKeyId: KEY } }) } });
  for (const [id, props] of Object.entries(roles)) {
    const { permissionsPolicy, trustPolicy } = await policy(context, props);
    expect(normal(template.statementsOf(`Wheel/${id}`))).toEqual(normal(permissionsPolicy.Statement));
    expect(template.at(`Wheel/${id}`).AssumeRolePolicyDocument).toEqual(trustPolicy);
  }
  const granted = { Version: '2012-10-17', Statement: template.statementsOf('Wheel/Deploy') };
  const reads = (name) => permits(granted, { action: 'secretsmanager:GetSecretValue', resource: secretArn(name) });
  expect([await reads('tokenwheel/credentials/deployer/a'), await reads('tokenwheel/clusters/a')]).toEqual([
    true,
    false,
  ]);
});
