import { DescribeContinuousBackupsCommand, DynamoDBClient } from '@aws-sdk/client-dynamodb';
import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { cpSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { awsCalls } from '../../lab/servers/aws.ts';
import { freePort, outputOf, startServer } from '../../lab/servers/process.ts';
import { accessesOf, secretArn } from '../../lab/stack/accesses.ts';
import { deniedAmong, permits } from '../../lab/stack/iam.ts';
import { TABLE_FILE, tableFile } from '../../scripts/reference/table.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

const MANIFESTS = readFileSync('examples/serve/serve.yaml', 'utf8');

test("the Terraform module's table is the present one", () => {
  expect(readFileSync(TABLE_FILE, 'utf8')).toBe(tableFile());
});

describeLab('without CDK', () => {
  test("serve, as the image and the manifests start it, works within the printed policy on init's table", async () => {
    const wheel = await deployment({ table: false });
    const { name, namespace, folder } = wheel;
    const config = {
      version: 1,
      settings: { settle: '1s', minInterval: '2s' },
      clusters: { hub: { kubeconfigSecret: `${name}-hub` } },
      credentials: {
        ci: {
          clusters: '*',
          serviceAccountToken: { namespace, name: 'ci', create: true },
          mirror: { name: `${name}-ci/{{cluster}}` },
        },
      },
    };
    const file = wheel.file('tokenwheel.yaml', JSON.stringify(config));
    const { permissionsPolicy } = (await wheel.cli(['policy', '--serve', '--config', file])).json;
    for (const args of [['init'], ['init'], ['apply', file]]) expect((await wheel.cli(args)).code).toBe(0);
    const backups = await new DynamoDBClient(wheel.aws).send(new DescribeContinuousBackupsCommand({ TableName: name }));
    expect(backups.ContinuousBackupsDescription.PointInTimeRecoveryDescription.PointInTimeRecoveryStatus).toBe(
      'ENABLED',
    );
    await wheel.deps.secrets.create({
      name: `${name}-hub`,
      text: wheel.clusters.hub.kubeconfig,
      versionId: randomUUID(),
      tags: {},
    });

    const image = readFileSync('examples/serve/Containerfile', 'utf8');
    for (const [, from, to] of image.matchAll(/^COPY --from=build \/source\/(\S+) (\S+)$/gm))
      cpSync(from, join(folder, 'app', to), { recursive: true });
    const [, program] = JSON.parse(/^ENTRYPOINT (.*)$/m.exec(image)[1]);
    const [{ args, livenessProbe }] = parseAllDocuments(MANIFESTS)[2].toJS().spec.template.spec.containers;
    const [port, key] = [String(await freePort()), `${wheel.aws.credentials.accessKeyId}SERVE`];
    const onLoopback = args.map((arg) => ({ '0.0.0.0': '127.0.0.1', 8080: port })[arg] ?? arg);
    const server = await startServer(process.execPath, [join(folder, 'app', program), ...onLoopback], {
      folder,
      env: { ...wheel.env, AWS_ACCESS_KEY_ID: key },
      ready: async () => (await fetch(`http://127.0.0.1:${port}${livenessProbe.httpGet.path}`)).ok,
    });
    try {
      await eventually(() => wheel.mirror('ci'));
      expect((await wheel.cli(['rotate', 'ci', '--remote'])).code).toBe(0);
      expect(await wheel.accepts((await wheel.mirror('ci')).kubeconfig)).toBe(true);
    } finally {
      await server.stop();
    }
    expect(await deniedAmong(permissionsPolicy, (await awsCalls(lab().aws, key)).flatMap(accessesOf))).toEqual([]);
    const may = (action: string, id: string) =>
      permits(permissionsPolicy, { action: `secretsmanager:${action}`, resource: secretArn(id) });
    expect([
      await may('GetSecretValue', `${name}-hub`),
      await may('PutSecretValue', `${name}-hub`),
      await may('GetSecretValue', 'payments/db'),
    ]).toEqual([true, false, false]);
  });

  test('an API server takes the manifests, and makes their pods under the restricted standard', async () => {
    const {
      namespace,
      clusters: { hub },
    } = await deployment({ table: false });
    await hub.kubectl(
      ['apply', '--validate=strict', '-f', '-'],
      MANIFESTS.replaceAll('tokenwheel-serve', `${namespace}-serve`),
    );
    await eventually(async () =>
      expect(
        (await hub.kubectl(['get', 'pods', '-n', `${namespace}-serve`, '-o', 'name'])).trim().split('\n'),
      ).toHaveLength(2),
    );
  });

  test("plan goes by what a capped cluster grants, and the manual's kubectl revokes a token with no AWS", async () => {
    const wheel = await deployment({ register: ['capped'] });
    const { capped } = wheel.clusters;
    const ci = { clusters: '*', serviceAccountToken: { namespace: wheel.namespace, name: 'ci', create: true } };
    await wheel.configure({ credentials: { ci } });
    const { outageMargin } = await wheel.run();
    const longer = JSON.stringify({ version: 1, credentials: { ci: { ...ci, ttl: '7d', renewAt: '24h' } } });
    const planned = (await wheel.cli(['plan', wheel.file('longer.json', longer), '--json'])).json.outageMargin;
    for (const { seconds } of [outageMargin, planned]) expect([seconds > 1200, seconds < 1400]).toEqual([true, true]);

    const [, list, remove] = /```sh\n([^]*?)\n(kubectl delete.*)/.exec(readFileSync('docs/outages.md', 'utf8'));
    const env = { PATH: lab().bin, KUBECONFIG: capped.kubeconfigFile, HOME: wheel.folder };
    const sh = (line: string) => outputOf('/bin/sh', ['-c', line], { env });
    const [, anchor] = new RegExp(`^${wheel.namespace} +(\\S+) +ci$`, 'm').exec(await sh(list));
    const { kubeconfig } = await wheel.mirror('ci');
    await sh(remove.replace('NAMESPACE NAME', `${wheel.namespace} ${anchor}`));
    await eventually(async () => !(await wheel.accepts(kubeconfig)), { interval: 1000 });
    await eventually(
      async () => (await wheel.run({ resync: true }), wheel.accepts((await wheel.mirror('ci')).kubeconfig)),
    );
  });
});
