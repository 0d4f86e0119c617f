import { expect, test } from '@jest/globals';
import { errorOf } from '../../shared/adapters/kube/errors.ts';
import { loadConfig } from '../../shared/config/load.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { deployment, describeLab } from '../support/lab.ts';
import { secretManifest, secretTexts } from '../support/objects.ts';

test.each([
  ['credentials: {__proto__: {secretsManager: {name: a}}}', 'not a valid name'],
  ['secrets: {__proto__: {clusters: "*", metadata: {name: a}}}', 'not a valid name'],
  ['clusters: {__proto__: {secret: a}}', 'not a valid name'],
  ['teams: {__proto__: {clusters: "*", namespaces: [a]}}', 'not a valid name'],
  ['webhooks: {__proto__: {secret: a}}', 'not a valid name'],
  ['clusters: {a: {secret: a, labels: {__proto__: a}}}', 'not a label key'],
  ['settings: {mayBeOffline: {matchLabels: {a: b, __proto__: a}}}', 'not a label key'],
  ['settings: {labels: {__proto__: a}}', "not a Kubernetes label's key"],
  ['secrets: {a: {clusters: "*", metadata: {name: a, labels: {__proto__: a}}}}', 'not a label key'],
  ['secrets: {a: {clusters: "*", metadata: {name: a, literalAnnotations: {__proto__: a}}}}', 'not a label key'],
  ['secrets: {a: {clusters: "*", metadata: {name: a}, data: {__proto__: "{{nothing}}"}}}', 'not a variable'],
  ['secrets: {a: {clusters: "*", metadata: {name: a}, __proto__: {import: true}}}', 'Unknown key'],
])('%s is refused, and not dropped', (text, cause) => {
  expect(() => loadConfig(Buffer.from(`version: 1\n${text}`), 'f', kinds)).toThrow(new RegExp(`__proto__: .*${cause}`));
});

test('a refusal that quotes the value of such a key does not pass it on', () => {
  const value = 'correct-horse-battery';
  const sent = { token: undefined, body: { data: { ['__proto__']: btoa(value) } } };
  const json = { kind: 'Status', code: 403, message: `denied: ${value}` };
  const { message } = errorOf({ title: 'POST /secrets', sent, status: 403, ok: false, json, bytes: 0, marks: 0 });
  expect([message.includes('denied'), message.includes(value)]).toEqual([true, false]);
});

describeLab('a key named __proto__', () => {
  test('goes from YAML to the Secret and to the tags of a mirror, is changed there, and is taken away', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace, deps } = wheel;
    const { kube } = wheel.clusters.hub;
    await kube.create(SECRET, secretManifest(namespace, 'origin', { a: 'b' }));
    const deliver = async (key, text, revision) => {
      const entry = (name, rest) =>
        `  ${name}: {from: origin, metadata: {namespace: ${namespace}, name: ${name}}, ${rest}}`;
      const lines = [
        'version: 1',
        'credentials:',
        `  origin: {clusters: '*', kubernetesSecret: {namespace: ${namespace}, name: origin}, mirror: {tags: {${key}: '${text}'}}}`,
        'secrets:',
        entry('plain', `data: {${key}: ${text}}`),
        entry('binary', `binaryData: {${key}: ${btoa(text)}}`),
        entry('once', `dataWo: {${key}: ${text}}, dataWoRevision: ${revision}`),
      ];
      expect(await wheel.cli(['apply', wheel.file('main.yaml', lines.join('\n'))])).toMatchObject({ code: 0 });
      await wheel.run();
      for (const name of ['plain', 'binary', 'once'])
        expect([name, Object.entries(await secretTexts(kube, namespace, name))]).toEqual([name, [[key, text]]]);
      const { tags } = await deps.secrets.describe(`${wheel.name}/credentials/origin/hub`);
      expect(Object.entries(tags)).toContainEqual([key, text]);
      expect((await plan(deps)).steps).toEqual([]);
    };
    await deliver('__proto__', 'first', 1);
    await deliver('__proto__', '1.30', 2);
    await deliver('constructor', 'last', 3);
  });
});
