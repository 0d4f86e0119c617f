import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { getValue } from '../../../shared/features/credentials/get.ts';
import { membersOf } from '../../../shared/integrations/secrets-manager/json-members.ts';
import { secretsManagerSource } from '../../../shared/integrations/secrets-manager/source.ts';
import { digest } from '../../../shared/lib/hash.ts';
import { CURRENT_STAGE } from '../../../shared/model/aws/secrets.ts';
import { SECRET, secretFields } from '../../../shared/model/kube.ts';
import { kinds } from '../../../shared/wire/kinds.ts';
import { BRISK, deliveryIn, resync, secretsIn } from '../../support/deliveries.ts';
import { inMemory } from '../../support/memory.ts';

test('each member keeps its name, and all but strings keep their text', () => {
  const space = fc.constantFrom('', ' ', '\r\n\t');
  const name = fc.oneof(fc.constantFrom('__proto__', '', '1', '":,{}\\'), fc.string({ unit: 'binary' }));
  const written = fc.oneof(
    fc.constantFrom(
      '1.10',
      '1e3',
      '-0',
      '1e999',
      '123456789012345678901234567890',
      '{"2":1.0, "1":[ ], "1":"\\u007d"}',
    ),
    fc.jsonValue().map((value) => JSON.stringify(value, undefined, 1)),
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(name, written)), space, (members, gap) => {
      const listed = members.map(([key, text]) => [gap, JSON.stringify(key), ':', text, ''].join(gap));
      const expected = members.map(([key, text]) => [key, text.startsWith('"') ? JSON.parse(text) : text]);
      expect(new Map(Object.entries(membersOf(`${gap}{${listed.join()}${gap}}${gap}`)))).toEqual(new Map(expected));
    }),
    { seed: 1, numRuns: 200 },
  );
  expect(['[{"a":1}]', '"{}"', '{"a":1', '{"a":1} x'].map(membersOf)).toEqual(Array(4).fill(undefined));
});

test('a mirror that was filled from parsed JSON is corrected, and one that was right is left alone', async () => {
  let parsing = true;
  const read = async (site, slot) => {
    if (!parsing) return secretsManagerSource.read(site, slot);
    const { arn, versionId, bytes } = await site.secrets.read(slot.spec.name);
    const { version } = JSON.parse(Buffer.from(bytes).toString());
    return { fields: { version: String(version) }, revision: digest([arn, versionId]) };
  };
  const sources = kinds.sources.map((source) => (source === secretsManagerSource ? { ...source, read } : source));
  const credentials = { wrong: { secretsManager: { name: 'wrong' } }, right: { secretsManager: { name: 'right' } } };
  const fleet = await inMemory({ settings: BRISK, credentials }, { kinds: { ...kinds, sources } });
  for (const [name, version] of Object.entries({ wrong: '1.10', right: '1.2' })) {
    const text = `{"version": ${version}}`;
    await fleet.deps.secrets.create({ name, text, versionId: '0'.repeat(32), stage: CURRENT_STAGE, tags: {} });
  }
  await fleet.run();
  const right = await fleet.mirror('right', '@aws');
  expect((await fleet.mirror('wrong', '@aws')).version).toBe('1.1');
  parsing = false;
  await fleet.after('1h');
  expect((await fleet.mirror('wrong', '@aws')).version).toBe('1.10');
  expect(await fleet.mirror('right', '@aws')).toEqual(right);
});

async function reading(data) {
  const fleet = await inMemory({});
  const secrets = secretsIn(fleet.clusters.a.kube(fleet.clusters.a.adminToken), 'default');
  await secrets.create('origin', data);
  const declare = async (mirror, app = {}) => {
    const origin = { clusters: '*', kubernetesSecret: { namespace: 'default', name: 'origin' }, mirror };
    await fleet.configure({
      credentials: { origin },
      secrets: { app: { from: 'origin', metadata: { name: 'app' }, ...app } },
    });
    return resync(fleet.deps, 'a');
  };
  return { ...fleet, secrets, declare };
}

const BYTES = Buffer.from([0xff, 0, 0xfe]);

test('the advice for a mirror.field of bytes can be followed', async () => {
  const small = await reading({ store: BYTES });
  expect((await small.declare({ field: 'store' })).slots[0].reason).toMatch(/holds bytes.* Remove mirror.field/);
  await small.declare({});
  expect((await small.secrets.get('app')).fields).toEqual({ store: BYTES });

  const large = await reading({ store: BYTES, bulk: 'x'.repeat(70_000) });
  expect((await large.declare({ field: 'store' })).slots[0].reason).toMatch(/as base64 text .* binaryData/);
  await large.secrets.edit('origin', { store: BYTES.toString('base64') });
  await large.declare({ field: 'store' }, { binaryData: { store: '{{fields.store}}' } });
  expect((await large.secrets.get('app')).fields).toEqual({ store: BYTES });
});

test('only fields that would work are offered for mirror.field', async () => {
  const fleet = await reading({ store: BYTES, blank: '', password: 'one' });
  expect((await fleet.declare({ field: 'constructor' })).slots[0].reason).toMatch(/Name one of: password\.$/);
  expect((await fleet.declare({ field: 'blank' })).slots[0].reason).toContain('it is empty');
});

test.each(['generation', 'expiresAt'])("a mirror.field named %s is not taken for the mirror's own", async (field) => {
  const fleet = await reading({ [field]: '2001-01-01' });
  const { generation } = deliveryIn(await fleet.declare({ field }), 'app');
  const { stored, fields } = await getValue(fleet.deps, { credential: 'origin' });
  expect([stored, fields]).toEqual([{ [`${field}:text`]: '2001-01-01', generation }, { [field]: '2001-01-01' }]);
});

test('`whole` keeps a JSON secret byte for byte, and setting it changes the mirror and the Secret', async () => {
  const text = '{ "a": 1.10,\r\n\t"generation": "é" }\n';
  const configOf = (whole) => ({
    credentials: { app: { secretsManager: { name: 'web/config', whole } } },
    secrets: { app: { from: 'app', clusters: '*', metadata: { namespace: 'default', name: 'app' } } },
  });
  const fleet = await inMemory(configOf(undefined));
  await fleet.deps.secrets.create({ name: 'web/config', text, versionId: '0'.repeat(32), tags: {} });
  const delivered = () => secretFields(fleet.clusters.a.objects.get(SECRET, { namespace: 'default', name: 'app' }));
  await fleet.run();
  expect(delivered()).toEqual({ a: '1.10', generation: 'é' });
  await fleet.configure(configOf(true));
  await fleet.run();
  expect(delivered()).toEqual({ value: text });
  expect(await fleet.mirror('app', '@aws')).toEqual({ value: text, generation: expect.any(String) });
});
