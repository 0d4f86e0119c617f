import { expect, test } from '@jest/globals';
import { SECRET } from '../../../shared/model/kube.ts';
import { deployment, describeLab } from '../../support/lab.ts';
import { byName, secretManifest, secretTexts } from '../../support/objects.ts';

const SMALL_HEAP = { env: { NODE_OPTIONS: '--max-old-space-size=256' } };
const keys = (count, text) => Object.fromEntries(Array.from({ length: count }, (_, index) => [`k${index}`, text]));

describeLab('what a template may become', () => {
  test("a team's file that repeats a field 2,000 times is refused in 60 keys, and in 10 fails only that entry, with 256 MB of heap", async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    const aliases = (length) => Array.from({ length }, (_, index) => `k${index}: *text`).join(', ');
    const write = (keys) =>
      wheel.file(
        'web.yaml',
        `credentials:
  web-ci: {clusters: '*', serviceAccountToken: {namespace: ${namespace}, name: ci, create: true}}
secrets:
  web-good: {from: web-ci, metadata: {namespace: ${namespace}, name: good}}
  web-huge:
    from: web-ci
    metadata: {namespace: ${namespace}, name: huge}
    data: {first: &text '${'{{fields.kubeconfig}}'.repeat(2000)}', ${aliases(keys - 1)}}`,
      );
    const teams = { web: { files: ['web.yaml'], clusters: '*', namespaces: [namespace] } };
    const main = wheel.file('main.yaml', JSON.stringify({ version: 1, teams }));
    write(60);
    expect(await wheel.cli(['apply', main], SMALL_HEAP)).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/512 KiB/),
    });
    write(10);
    expect(await wheel.cli(['apply', main], SMALL_HEAP)).toMatchObject({ code: 0 });
    const tooLarge = expect.stringMatching(/data\.first.* over 1 MiB/);

    await wheel.cli(['run'], SMALL_HEAP);
    expect(byName((await wheel.cli(['status', '--json'])).json.deliveries)).toMatchObject({
      'web-good': { state: 'ready' },
      'web-huge': { state: 'failing', reason: tooLarge },
    });
    expect((await wheel.cli(['plan', main, '--json'], SMALL_HEAP)).json.steps).toMatchObject([
      { delivery: 'web-huge', reason: tooLarge },
    ]);
  });

  test('data and annotations may be as large as the API server allows, and no other template is long', async () => {
    const wheel = await deployment();
    const { namespace } = wheel;
    const { hub } = wheel.clusters;
    await wheel.register('hub', hub, { long: 'x'.repeat(50) });
    const field = 'é'.repeat(2 ** 13);
    await hub.kube.create(SECRET, secretManifest(namespace, 'origin', { field, bytes: Buffer.alloc(2 ** 14, 0xff) }));
    const long = (times) => '{{labels.long}}'.repeat(times);
    const entries = {
      full: { data: keys(64, '{{fields.field}}') },
      'full-binary': { binaryData: { a: btoa('x'.repeat(2 ** 20)) } },
      annotated: { metadata: { annotations: keys(5, long(1000)) } },
      over: { data: { ...keys(64, '{{fields.field}}'), last: 'x' } },
      'over-in-bytes': { data: keys(65, '{{fields.bytes}}') },
      'over-together': { data: keys(64, '{{fields.field}}'), binaryDataWo: { a: 'AA==' }, binaryDataWoRevision: 1 },
      annotations: { metadata: { annotations: keys(6, long(1000)) } },
      restart: { restart: [`deployment/${long(100)}`] },
      name: { metadata: { name: long(100) } },
    };
    const secrets = Object.entries(entries).map(([name, { metadata, ...rest }]) => [
      name,
      { from: 'origin', metadata: { namespace, name, ...metadata }, ...rest },
    ]);
    await wheel.configure({
      credentials: { origin: { clusters: '*', kubernetesSecret: { namespace, name: 'origin' } } },
      secrets: Object.fromEntries(secrets),
    });
    const failing = (pattern) => ({ state: 'failing', reason: expect.stringMatching(pattern) });
    expect(byName((await wheel.run()).deliveries)).toMatchObject({
      full: { state: 'ready' },
      'full-binary': { state: 'ready' },
      annotated: { state: 'ready' },
      over: failing(/data\.last.* over 1 MiB/),
      'over-in-bytes': failing(/data\.k64.* over 1 MiB/),
      'over-together': failing(/over 1 MiB/),
      annotations: failing(/annotations\.k5.* over 256 KiB/),
      restart: failing(/over 4 KiB/),
      name: failing(/over 4 KiB/),
    });
    expect((await secretTexts(hub.kube, namespace, 'full')).k63).toBe(field);
  });
});
