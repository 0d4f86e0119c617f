import { beforeAll, describe, expect, test } from '@jest/globals';
import { permits, trusts } from '../../lab/stack/iam.ts';
import { those } from '../support/iam.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { policy } from '../../shared/features/policy/policy.ts';
import { deployer, inMemory } from '../support/memory.ts';

const GITHUB = 'token.actions.githubusercontent.com';
const keyIn = (region, id) => `arn:aws:kms:${region}:123456789012:key/${id}`;
const arnOf = (name, region = 'us-east-1') => `arn:aws:secretsmanager:${region}:123456789012:secret:${name}-aB3dE6`;

let fleet;
beforeAll(async () => {
  const mirror = {
    name: 'ci/{{cluster}}',
    kmsKeyId: 'alias/ci',
    replicas: [{ region: 'us-west-2', kmsKeyId: 'west' }],
  };
  const credentials = {
    deployer: deployer(),
    'deployer-2': deployer(),
    renamed: deployer({ mirror }),
    beside: deployer({ mirror: { name: 'ci/beside/{{cluster}}' } }),
    shared: { secretsManager: { name: 'ci/source' } },
  };
  // The second name is the first and what could be an ARN's six random characters.
  fleet = await inMemory({ credentials }, { names: ['prod', 'prod-canary'] });
  await fleet.deps.secrets.create({ name: 'ci/source', text: 'value', versionId: 'v'.repeat(32), tags: {} });
  await fleet.run();
});

const printed = async (asked) => JSON.parse(JSON.stringify(await policy(fleet.context, asked)));

describe('the permissions policy, by an evaluator that is not ours', () => {
  /** Of all the secrets that the deployment has made or uses, with the tags that it gave them. */
  async function reachable(asked, action = 'secretsmanager:GetSecretValue') {
    const { permissionsPolicy } = await printed(asked);
    const secrets = await fleet.deps.secrets.list({});
    expect(secrets).toHaveLength(12);
    const allowed = await those(secrets, ({ name, tags }) => {
      const context = Object.entries(tags).map(([key, value]) => [`secretsmanager:ResourceTag/${key}`, value]);
      return permits(permissionsPolicy, { action, resource: arnOf(name), context: Object.fromEntries(context) });
    });
    return allowed.map(({ name }) => name.replace('tokenwheel/credentials/', '')).sort();
  }

  test.each([
    [{ credential: 'deployer' }, ['deployer/prod', 'deployer/prod-canary']],
    [{ credential: 'deployer', cluster: 'prod' }, ['deployer/prod']],
    [{ credential: 'renamed' }, ['ci/prod', 'ci/prod-canary']],
    [{ credential: 'renamed', cluster: 'prod' }, ['ci/prod']],
    [{ credential: 'shared' }, ['shared/@aws']],
    [{ plan: true }, []],
  ])('%j reads just %j', async (asked, mirrors) => {
    expect(await reachable(asked)).toEqual(mirrors);
  });

  test.each(['PutSecretValue', 'DeleteSecret', 'TagResource', 'PutResourcePolicy'])('allows no %s', async (action) => {
    expect(await reachable({ credential: 'renamed' }, `secretsmanager:${action}`)).toEqual([]);
  });

  test('reaches no region but those of the mirror and its replicas', async () => {
    const { permissionsPolicy } = await printed({ credential: 'renamed' });
    const context = { 'secretsmanager:ResourceTag/tokenwheel.dev/credential': 'renamed' };
    const reads = (region) =>
      permits(permissionsPolicy, { action: 'secretsmanager:GetSecretValue', resource: arnOf('ci/a', region), context });
    expect(await those(['us-east-1', 'us-west-2', 'eu-west-1'], reads)).toEqual(['us-east-1', 'us-west-2']);
  });

  test("decrypts with the mirror's key, for that mirror, through Secrets Manager alone", async () => {
    const { permissionsPolicy } = await printed({ credential: 'renamed', cluster: 'prod' });
    const usual = {
      'kms:ViaService': 'secretsmanager.us-east-1.amazonaws.com',
      'kms:EncryptionContext:SecretARN': arnOf('ci/prod'),
      'kms:ResourceAliases': ['alias/ci'],
    };
    const decrypts = (context, resource = keyIn('us-east-1', 'east')) =>
      permits(permissionsPolicy, { action: 'kms:Decrypt', resource, context: { ...usual, ...context } });
    const replica = { 'kms:EncryptionContext:SecretARN': arnOf('ci/prod', 'us-west-2') };
    expect([await decrypts({}), await decrypts(replica, keyIn('us-west-2', 'west'))]).toEqual([true, true]);
    expect([
      await decrypts({ 'kms:ResourceAliases': ['alias/other'] }),
      await decrypts({ 'kms:EncryptionContext:SecretARN': arnOf('ci/prod-canary') }),
      await decrypts({ 'kms:ViaService': 's3.us-east-1.amazonaws.com' }),
      await decrypts(replica, keyIn('us-west-2', 'other')),
    ]).toEqual([false, false, false, false]);
  });

  test('for plan, writes no row but those of its own jobs', async () => {
    const { permissionsPolicy } = await printed({ plan: true });
    const resource = 'arn:aws:dynamodb:us-east-1:123456789012:table/tokenwheel';
    const writes = (partition) =>
      permits(permissionsPolicy, {
        action: 'dynamodb:PutItem',
        resource,
        context: { 'dynamodb:LeadingKeys': [partition] },
      });
    const partitions = ['documents', 'chunks', 'requests', 'state', 'history', 'jobs#trace', 'jobs#plan'];
    expect(await those(partitions, writes)).toEqual(['jobs#plan']);
  });
});

describe('the trust policy, by the same evaluator', () => {
  const SUBJECTS = [
    ...['ref:refs/heads/main', 'ref:refs/heads/main-2', 'ref:refs/tags/v1', 'ref:refs/heads/v1', 'pull_request'],
    ...['environment:production', 'environment:staging', 'environment:eu%3Aprod'],
  ]
    .flatMap((scope) => ['acme/web', 'acme/web-2', 'acme@1/web@2'].map((repo) => `repo:${repo}:${scope}`))
    .map((sub) => ({ issuer: GITHUB, sub }))
    .concat(
      ['gitlab.com', 'git.example.com'].flatMap((issuer) =>
        ['acme/web', 'acme/web/fork'].flatMap((project) =>
          ['branch:ref:main', 'tag:ref:main', 'branch:ref:next'].map((ref) => ({
            issuer,
            sub: `project_path:${project}:ref_type:${ref}`,
          })),
        ),
      ),
      ['1234', '12345'].map((id) => ({ issuer: 'gitlab.com', sub: `project_id:${id}:ref_type:branch:ref:main` })),
    );

  test.each([
    [{ github: 'acme/web' }, `${GITHUB} repo:acme/web:ref:refs/heads/main`],
    [{ github: 'acme/web:production' }, `${GITHUB} repo:acme/web:environment:production`],
    [{ github: 'acme/web:eu:prod' }, `${GITHUB} repo:acme/web:environment:eu%3Aprod`],
    [{ github: 'acme@1/web@2:refs/tags/v*' }, `${GITHUB} repo:acme@1/web@2:ref:refs/tags/v1`],
    [{ gitlab: 'acme/web' }, 'gitlab.com project_path:acme/web:ref_type:branch:ref:main'],
    [{ gitlab: '1234:main' }, 'gitlab.com project_id:1234:ref_type:branch:ref:main'],
    [{ gitlab: 'acme/web:refs/tags/*' }, 'gitlab.com project_path:acme/web:ref_type:tag:ref:main'],
    [
      { gitlab: 'https://git.example.com/acme/web:next' },
      'git.example.com project_path:acme/web:ref_type:branch:ref:next',
    ],
  ])('%j lets in just %s', async (pipeline, expected) => {
    const { trustPolicy } = await printed({ credential: 'deployer', ...pipeline });
    const allowed = await those(SUBJECTS, (token) => trusts(trustPolicy, token));
    expect(allowed.map(({ issuer, sub }) => `${issuer} ${sub}`)).toEqual([expected]);
    expect(await trusts(trustPolicy, { ...allowed[0], aud: 'https://vault.example.com' })).toBe(false);
  });
});

test('a configuration that is not applied yet can be given, and the partition is the caller’s', async () => {
  const { document } = checkConfig({ version: 1, credentials: { next: deployer() } }, 'test', fleet.deps.kinds);
  const context = { ...fleet.context, actor: 'arn:aws-cn:iam::123456789012:user/admin' };
  expect(await policy(context, { credential: 'next', cluster: 'prod', document })).toMatchObject({
    permissionsPolicy: {
      Statement: [
        {
          Resource: ['arn:aws-cn:secretsmanager:us-east-1:123456789012:secret:tokenwheel/credentials/next/prod-??????'],
        },
      ],
    },
    trustPolicy: undefined,
  });
});

test.each([
  [{ credential: 'deploier' }, 'Did you mean "deployer"?'],
  [{ credential: 'deployer', cluster: 'prd' }, 'has no slot in prd. Did you mean "prod"?'],
  [{ credential: 'deployer', cluster: '*' }, 'not a valid name'],
  [{ credential: 'shared', cluster: 'prod' }, 'Leave out --cluster'],
  [{}, 'Name a credential'],
  [{ credential: 'deployer', plan: true }, 'plan alone'],
  [{ plan: true, github: 'acme/*' }, 'not a GitHub repository'],
  [{ plan: true, github: '' }, 'not a GitHub repository'],
  [{ plan: true, github: 'https://github.com/acme/web' }, 'not a GitHub repository'],
  [{ plan: true, github: 'acme@1/web' }, 'not a GitHub repository'],
  [{ plan: true, github: 'acme/web:*' }, 'not an environment'],
  [{ plan: true, github: 'acme/web:' }, 'not an environment'],
  [{ plan: true, github: 'acme/web:environment:prod' }, 'Write just its name'],
  [{ plan: true, github: 'acme/web:pull_request' }, 'runs whatever its author wrote'],
  [{ plan: true, github: 'acme/web:refs/pull/*' }, 'not a branch or a tag'],
  [{ credential: 'brand-new' }, 'For one that is not applied yet, add --config FILE.'],
  [{ plan: true, gitlab: 'acme/*:main' }, 'not a GitLab project'],
  [{ plan: true, gitlab: 'acme/web:${aws:userid}' }, 'not a branch or a tag'],
])('%j is refused: %s', async (asked, message) => {
  await expect(policy(fleet.context, asked)).rejects.toMatchObject({
    name: 'InputError',
    message: expect.stringContaining(message),
  });
});
