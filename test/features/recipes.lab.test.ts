import {
  PutSecretValueCommand,
  SecretsManagerClient,
  UpdateSecretVersionStageCommand,
} from '@aws-sdk/client-secrets-manager';
import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';

const [DATABASE, STAGED] = [...readFileSync('docs/recipes.md', 'utf8').matchAll(/```yaml\n([^]*?)```/g)].map(
  ([, text]) => text,
);

describeLab('the recipes, as the manual has them', () => {
  test('a rotated password is delivered when its rotation finishes, with one restart', async () => {
    const wheel = await deployment();
    const {
      namespace,
      clusters: { hub },
    } = wheel;
    const [SecretId, first, next] = [`${wheel.name}-db`, randomUUID(), randomUUID()];
    const login = (username: string) => JSON.stringify({ username, password: `${username}-password`, port: 5432 });
    await wheel.deps.secrets.create({ name: SecretId, text: login('orders'), versionId: first, tags: {} });
    await hub.kubectl(['create', 'deployment', 'orders', '-n', namespace, '--image=orders', '--replicas=0']);
    await wheel.register('hub', hub, { env: 'prod' });
    await wheel.configure(
      parse(DATABASE.replace('platform/orders-db', SecretId).replace('namespace: orders', `namespace: ${namespace}`)),
    );
    async function afterResync() {
      await wheel.run({ resync: true });
      const { data } = await hub.kube.get(SECRET, { namespace, name: 'database' });
      const generation = await hub.kubectl([
        'get',
        'deployment/orders',
        '-n',
        namespace,
        '-o',
        'jsonpath={.metadata.generation}',
      ]);
      return [atob(data.username), atob(data.password), Number(generation)];
    }
    const before = await afterResync();
    expect(before.slice(0, 2)).toEqual(['orders', 'orders-password']);

    // The two writes of a rotation function: `createSecret`, and `finishSecret`.
    const aws = new SecretsManagerClient(wheel.aws);
    await aws.send(
      new PutSecretValueCommand({
        SecretId,
        ClientRequestToken: next,
        SecretString: login('clone'),
        VersionStages: ['AWSPENDING'],
      }),
    );
    expect(await afterResync()).toEqual(before);
    await aws.send(
      new UpdateSecretVersionStageCommand({
        SecretId,
        VersionStage: 'AWSCURRENT',
        MoveToVersionId: next,
        RemoveFromVersionId: first,
      }),
    );
    const after = ['clone', 'clone-password', before[2] + 1];
    await eventually(async () => expect(await afterResync()).toEqual(after));
    expect(await afterResync()).toEqual(after);
  });

  test('a change reaches staging and then production, and each mirror holds a working token all along', async () => {
    const wheel = await deployment();
    const { namespace, clusters } = wheel;
    await wheel.register('staging', clusters.edge, { env: 'staging' });
    await wheel.register('prod', clusters.hub, { env: 'prod' });
    const split = parse(STAGED.replaceAll('builds', namespace).replace('tokenwheel/', `${wheel.name}/`)).credentials;
    const { mirror: _mirror, ...next } = split['deployer-next'];
    const mirrorOf = (cluster: string) => `${wheel.name}/credentials/deployer/${cluster}`;
    const valueOf = async (cluster: string) => (await wheel.cli(['get', '--mirror', mirrorOf(cluster)])).json;
    const roles = ({ kubectl }) =>
      kubectl(['get', 'rolebindings', '-n', namespace, '-o', 'jsonpath={.items[*].roleRef.name}']);
    async function reach(credentials, expected) {
      await wheel.configure({ settings: { removeAfter: '1s' }, credentials });
      const broken = [];
      await eventually(
        async () => {
          await wheel.run();
          await sweep(wheel.context, {});
          for (const cluster of ['staging', 'prod'])
            if (!(await wheel.accepts((await valueOf(cluster)).kubeconfig))) broken.push(cluster);
          const { slots } = await wheel.run();
          expect([await roles(clusters.edge), await roles(clusters.hub), ...slots.map(({ state }) => state)]).toEqual([
            ...expected,
            'ready',
            'ready',
          ]);
        },
        { interval: 1000 },
      );
      expect(broken).toEqual([]);
    }
    await reach({ deployer: { ...split.deployer, clusters: '*' } }, ['edit', 'edit']);
    const [{ generation }, { arn }] = [await valueOf('prod'), await wheel.deps.secrets.describe(mirrorOf('staging'))];
    const { stdout } = await wheel.cli([
      'plan',
      wheel.file('split.json', JSON.stringify({ version: 1, credentials: split })),
    ]);
    expect(stdout).toContain('it passes to deployer-next');
    await reach(split, ['view', 'edit']);
    expect((await valueOf('prod')).generation).toBe(generation);
    await reach({ deployer: { ...next, clusters: '*' } }, ['view', 'view']);
    expect(await wheel.deps.secrets.describe(mirrorOf('staging'))).toMatchObject({ arn, deleted: false });
  });
});
