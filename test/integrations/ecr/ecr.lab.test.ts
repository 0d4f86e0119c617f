import { afterAll, expect, test } from '@jest/globals';
import { startEcr, startRegistry } from '../../../lab/integrations/ecr/stand-in.ts';
import { awsCalls } from '../../../lab/servers/aws.ts';
import { permits } from '../../../lab/stack/iam.ts';
import { send } from '../../../shared/adapters/http/send.ts';
import { sweep } from '../../../shared/features/sweep/sweep.ts';
import { ecrClient } from '../../../shared/integrations/ecr/client.ts';
import { SECRET, secretFields } from '../../../shared/model/kube.ts';
import { confine } from '../../support/confine.ts';
import { deployment, describeLab, lab } from '../../support/lab.ts';
import { isMissing } from '../../support/programs.ts';

const HOST = '111122223333.dkr.ecr.us-west-2.amazonaws.com';
const testWithRegistry = isMissing('docker-registry', 'ECR logins against a real registry') ? test.skip : test;
const running = [];
afterAll(() => Promise.all(running.map((each) => each.stop())));

describeLab('an ECR login from a stand-in, and a real registry', () => {
  testWithRegistry(
    'is published only once the registry takes it, reaches a pull Secret, and is not minted again',
    async () => {
      const wheel = await deployment();
      const { deps, namespace } = wheel;
      const registry = await startRegistry(lab().folder);
      let honoured = false;
      const ecr = await startEcr(lab().aws, async (password) => void (honoured && (await registry.admit(password))));
      running.push(registry, ecr);
      const client = ecrClient({
        deployment: deps.deployment,
        now: Date.now,
        aws: { ...wheel.aws, endpoint: ecr.url },
      });
      deps.services = async () => client;
      // The registry's name leads to ours, and no other leads anywhere.
      deps.http = async (request) => {
        expect(new URL(request.url).origin).toBe(`https://${HOST}`);
        return send({ ...request, url: registry.url + new URL(request.url).pathname });
      };
      await wheel.configure({
        credentials: { ecr: { ecrLogin: { region: 'us-west-2', roleArn: 'arn:aws:iam::111122223333:role/pull' } } },
        secrets: {
          pull: { from: 'ecr', clusters: '*', metadata: { namespace, name: 'pull' }, format: 'dockerConfig' },
        },
      });
      await confine(wheel, 'hub');

      expect((await wheel.run()).slots).toMatchObject([
        { state: 'failing', reason: expect.stringContaining(`not published: the registry ${HOST} rejects it (401)`) },
      ]);
      await expect(wheel.mirror('ecr')).rejects.toThrow();

      honoured = true;
      ecr.logins.length = 0;
      const { slots, deliveries } = await wheel.run({ resync: true });
      expect([...slots, ...deliveries].map(({ state }) => state)).toEqual(['ready', 'ready']);
      const secret = await wheel.clusters.hub.kube.get(SECRET, { namespace, name: 'pull' });
      const { auths } = JSON.parse(secretFields(secret)['.dockerconfigjson']);
      const statusWith = async (auth) =>
        (await fetch(`${registry.url}/v2/_catalog`, { headers: { authorization: `Basic ${auth}` } })).status;
      expect(Object.keys(auths)).toEqual([
        HOST,
        '111122223333.dkr-ecr.us-west-2.on.aws',
        '111122223333.dkr.ecr-fips.us-west-2.amazonaws.com',
        '111122223333.dkr-ecr-fips.us-west-2.on.aws',
      ]);
      for (const { auth } of Object.values(auths)) expect(await statusWith(auth)).toBe(200);
      expect(await statusWith(btoa('AWS:another'))).toBe(401);

      await wheel.run({ resync: true });
      await sweep(wheel.context, {});
      // moto gives a role's session a key that starts with ASIA.
      expect(ecr.logins).toEqual([
        { password: (await wheel.mirror('ecr')).password, accessKeyId: expect.stringMatching(/^ASIA/) },
      ]);
    },
  );
});

describeLab('an ECR login with no role', () => {
  test('has the rights of the role that mints it, which pulls through a cache and pushes nothing', async () => {
    const credentials = { ecr: { ecrLogin: { region: 'us-east-1' } } };
    const wheel = await deployment();
    await wheel.configure({ credentials });
    const { permissionsPolicy } = (await wheel.cli(['policy', '--serve'])).json;
    const may = (action, account = wheel.deps.deployment.account) =>
      permits(permissionsPolicy, { action, resource: `arn:aws:ecr:us-east-1:${account}:repository/docker-hub/nginx` });
    expect([
      await may('ecr:BatchImportUpstreamImage'),
      await may('ecr:BatchGetImage'),
      await may('ecr:PutImage'),
      await may('ecr:BatchImportUpstreamImage', '444455556666'),
    ]).toEqual([true, true, false, false]);
  });

  test('is not asked for by a local run or rotate, and reaches no namespace', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    await wheel.configure({
      credentials: { ecr: { ecrLogin: { region: 'eu-west-1' } } },
      secrets: { pull: { from: 'ecr', clusters: '*', metadata: { namespace, name: 'pull' }, format: 'dockerConfig' } },
    });
    const before = (await awsCalls(wheel.aws.endpoint, wheel.aws.credentials.accessKeyId)).length;
    for (const command of [['run'], ['rotate', 'ecr']]) {
      const { code, stdout, stderr } = await wheel.cli(command);
      expect([code, stdout + stderr]).toEqual([1, expect.stringContaining('Set ecrLogin.roleArn')]);
    }
    const calls = (await awsCalls(wheel.aws.endpoint, wheel.aws.credentials.accessKeyId)).slice(before);
    expect(calls).not.toEqual([]);
    expect(calls.map(({ action }) => action)).not.toContain('GetAuthorizationToken');
    await expect(wheel.mirror('ecr')).rejects.toThrow();
    expect(await wheel.clusters.hub.kube.get(SECRET, { namespace, name: 'pull' })).toBeUndefined();
  });
});
