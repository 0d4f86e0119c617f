import { expect, test } from '@jest/globals';
import { randomUUID } from 'node:crypto';
import { MemorySecrets } from '../../../lab/memory/secrets.ts';
import { decodeText } from '../../../shared/lib/text.ts';
import { CURRENT_STAGE, MAX_SECRET_BYTES, STAGED_STAGE } from '../../../shared/model/aws/secrets.ts';
import { Refused } from '../../../shared/model/errors.ts';
import { contract } from '../../support/contract.ts';
import { deployment } from '../../support/lab.ts';

const fresh = (overrides = {}) => ({
  name: `test/${randomUUID()}/x`,
  text: 'first é',
  versionId: randomUUID(),
  tags: {},
  ...overrides,
});
const policyFor = (AWS) =>
  JSON.stringify({
    Version: '2012-10-17',
    Statement: [{ Effect: 'Allow', Principal: { AWS }, Action: 'secretsmanager:GetSecretValue', Resource: '*' }],
  });

const sides = {
  twin: () => ({ secrets: new MemorySecrets() }),
  real: async () => ({ secrets: (await deployment()).deps.secrets }),
};

export const secretsContract = contract('the secret store', sides, (it) => {
  async function created(overrides) {
    const secret = fresh(overrides);
    return { ...secret, arn: await it.secrets.create(secret) };
  }
  async function put(id, text, stage = STAGED_STAGE) {
    const versionId = randomUUID();
    await it.secrets.put(id, { text, versionId, stage });
    return versionId;
  }
  async function textOf(id, versionId) {
    const value = await it.secrets.read(id, versionId);
    return value && decodeText(value.bytes);
  }

  test('finds a secret by name and by ARN', async () => {
    const { name, arn, versionId, tags, kmsKeyId } = await created({
      tags: { 'label:env': 'prod', empty: '' },
      kmsKeyId: 'alias/ci',
    });
    for (const id of [name, arn]) {
      const head = { arn, name, tags, kmsKeyId, currentVersion: versionId, previousVersion: undefined, deleted: false };
      expect(await it.secrets.describe(id)).toMatchObject(head);
      expect(await it.secrets.read(id)).toMatchObject({ arn, versionId });
      expect(await textOf(id)).toBe('first é');
    }
  });

  test('reads nothing from, and writes nothing to, what is missing', async () => {
    const { name } = fresh();
    expect([await it.secrets.describe(name), await it.secrets.read(name)]).toEqual([undefined, undefined]);
    await expect(put(name, 'text')).rejects.toThrow();
    expect(await textOf((await created()).arn, randomUUID())).toBeUndefined();
  });

  test('creates a name once, though the same request may be repeated', async () => {
    const { arn, ...secret } = await created();
    expect(await it.secrets.create(secret)).toBe(arn);
    await expect(it.secrets.create({ ...secret, versionId: randomUUID() })).rejects.toThrow(Refused);
    await expect(it.secrets.create({ ...secret, text: 'other' })).rejects.toThrow();
    expect(await textOf(arn)).toBe(secret.text);
  });

  test('keeps a staged version out of force until it is promoted', async () => {
    const { arn, versionId: first } = await created();
    const second = await put(arn, 'second');
    expect([await textOf(arn), await textOf(arn, second)]).toEqual(['first é', 'second']);
    await it.secrets.promote(arn, second, first);
    expect([await textOf(arn), await textOf(arn, first)]).toEqual(['second', 'first é']);
  });

  test('refuses a promotion from a stale version or to an unknown one, and changes nothing', async () => {
    const { arn, versionId: first } = await created();
    const [loser, winner] = [await put(arn, 'loser'), await put(arn, 'winner')];
    await it.secrets.promote(arn, winner, first);
    await expect(it.secrets.promote(arn, loser, first)).rejects.toThrow();
    await expect(it.secrets.promote(arn, randomUUID(), winner)).rejects.toThrow();
    expect((await it.secrets.describe(arn)).currentVersion).toBe(winner);
  });

  test('names the current version and the one before, and still reads the others', async () => {
    const { arn, versionId: first } = await created();
    const second = await put(arn, 'second');
    expect((await it.secrets.describe(arn)).previousVersion).toBeUndefined();
    await it.secrets.promote(arn, second, first);
    expect((await it.secrets.describe(arn)).previousVersion).toBe(first);
    const third = await put(arn, 'third', CURRENT_STAGE);
    const { currentVersion, previousVersion } = await it.secrets.describe(arn);
    expect([currentVersion, previousVersion]).toEqual([third, second]);
    expect(await textOf(arn, first)).toBe('first é');
  });

  test('never changes a version', async () => {
    const { arn, versionId, text } = await created();
    await put(arn, 'second', CURRENT_STAGE);
    await it.secrets.put(arn, { versionId, text, stage: CURRENT_STAGE });
    await expect(it.secrets.put(arn, { versionId, text: 'other', stage: STAGED_STAGE })).rejects.toThrow();
    expect([await textOf(arn), await textOf(arn, versionId)]).toEqual(['second', text]);
  });

  test('holds 64 KiB', async () => {
    const text = 'é'.repeat(MAX_SECRET_BYTES / 2);
    const { arn } = await created({ text });
    await expect(put(arn, `${text}x`)).rejects.toThrow();
    expect(await textOf(arn)).toBe(text);
  });

  test.each([
    ['an empty value', { text: '' }],
    ['a name with a space', { name: 'two words' }],
    ['a name with a colon', { name: 'a:b' }],
    ['a name over 512 characters', { name: 'x'.repeat(513) }],
    ['a short version id', { versionId: 'x'.repeat(31) }],
    ['a long version id', { versionId: 'x'.repeat(65) }],
    ['a comma in a tag', { tags: { teams: 'a,b' } }],
    ['a reserved tag', { tags: { 'aws:team': 'a' } }],
    ['a long tag key', { tags: { ['k'.repeat(129)]: 'a' } }],
    ['51 tags', { tags: Object.fromEntries(Array.from({ length: 51 }, (_, index) => [`k${index}`, 'v'])) }],
  ])('refuses %s', async (_, fault) => {
    await expect(created(fault)).rejects.toThrow();
  });

  test('adds, replaces and removes tags, and changes the key without a new version', async () => {
    const { arn, versionId } = await created({ tags: { a: '1', b: '1', c: '1' } });
    await it.secrets.tag(arn, { b: '2', d: '2' });
    await it.secrets.untag(arn, ['c', 'absent']);
    await it.secrets.setKmsKey(arn, 'alias/other');
    const { tags, kmsKeyId, currentVersion } = await it.secrets.describe(arn);
    expect([tags, kmsKeyId, currentVersion]).toEqual([{ a: '1', b: '2', d: '2' }, 'alias/other', versionId]);
  });

  test('lists by exact tags, though the service matches prefixes and keys apart from values', async () => {
    const prefix = `${randomUUID()}/`;
    const wanted = await created({ name: `${prefix}a`, tags: { cluster: 'edge' } });
    await created({ name: `${prefix}b`, tags: { cluster: 'edge-2' } });
    await created({ name: `${prefix}c`, tags: { cluster: 'hub', other: 'edge' } });
    await created({ name: `x/${prefix}d`, tags: { cluster: 'edge' } });
    await it.secrets.remove((await created({ name: `${prefix}e`, tags: { cluster: 'edge' } })).arn);
    expect(await it.secrets.list({ prefix, tags: { cluster: 'edge' } })).toMatchObject([
      { arn: wanted.arn, tags: wanted.tags, currentVersion: wanted.versionId },
    ]);
  });

  test('lists on past a page of 100', async () => {
    const prefix = `${randomUUID()}/`;
    for (let index = 0; index < 101; index++) await created({ name: `${prefix}${index}` });
    expect(await it.secrets.list({ prefix })).toHaveLength(101);
  });

  test('keeps the name of a removed secret, which can only be described and restored', async () => {
    const { arn, name, versionId } = await created();
    const staged = await put(arn, 'second');
    await it.secrets.remove(arn);
    expect([(await it.secrets.describe(name)).deleted, await textOf(name)]).toEqual([true, undefined]);
    await expect(created({ name })).rejects.toThrow();
    await expect(put(arn, 'third')).rejects.toThrow();
    await expect(it.secrets.promote(arn, staged, versionId)).rejects.toThrow();
    await expect(it.secrets.tag(arn, { a: 'b' })).rejects.toThrow();
    await it.secrets.restore(arn);
    expect(await textOf(name)).toBe('first é');
  });

  test('destroys a secret for good, however often it is asked to', async () => {
    const { arn, name } = await created();
    await it.secrets.destroy(arn);
    await it.secrets.destroy(name);
    expect(await it.secrets.describe(name)).toBeUndefined();
    await expect(it.secrets.restore(name)).rejects.toThrow();
  });

  test('sets and deletes a policy, and refuses one that is malformed or public', async () => {
    const { arn } = await created();
    const policy = policyFor('arn:aws:iam::444455556666:role/ci');
    expect(await it.secrets.getPolicy(arn)).toBeUndefined();
    await it.secrets.setPolicy(arn, policy);
    for (const bad of ['{', '{"Statement":[]}', policyFor('ci'), policyFor('*'), policy.padEnd(20_481)])
      await expect(it.secrets.setPolicy(arn, bad)).rejects.toThrow();
    expect(JSON.parse(await it.secrets.getPolicy(arn))).toEqual(JSON.parse(policy));
    await it.secrets.setPolicy(arn, undefined);
    expect(await it.secrets.getPolicy(arn)).toBeUndefined();
  });

  test('is not removed while it has replicas', async () => {
    const { arn } = await created();
    const regions = async () => ((await it.secrets.describe(arn)).replicas ?? []).map(({ region }) => region).sort();
    await it.secrets.addReplicas(arn, [{ region: 'us-west-2' }]);
    await it.secrets.addReplicas(arn, [{ region: 'eu-west-1' }]);
    expect(await regions()).toEqual(['eu-west-1', 'us-west-2']);
    await expect(it.secrets.remove(arn)).rejects.toThrow();
    await it.secrets.removeReplicas(arn, ['eu-west-1', 'us-west-2']);
    expect(await regions()).toEqual([]);
    await it.secrets.remove(arn);
  });
});
