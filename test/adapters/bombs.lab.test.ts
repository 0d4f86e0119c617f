import { beforeAll, expect, test } from '@jest/globals';
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { Room } from '../../shared/adapters/http/room.ts';
import { countMarks } from '../../shared/lib/json-bulk.ts';
import { Throttled } from '../../shared/model/errors.ts';
import { describeLab, lab } from '../support/lab.ts';

/** What one of the programs in `test/support/` prints, with 256 MB of heap. */
async function endingsOf(program) {
  const { bin, publicCa } = lab();
  const { cert, key } = await issueCertificate(bin, { name: 'bombs', altNames: ['IP:127.0.0.1'] }, publicCa);
  const roots = join(lab().folder, 'bombs.crt');
  writeFileSync(roots, publicCa.cert);
  const env = { ...process.env, KEY_PAIR: JSON.stringify({ cert, key }), NODE_EXTRA_CA_CERTS: roots };
  const args = ['--max-old-space-size=256', '--import', 'tsx', `test/support/${program}.ts`];
  return JSON.parse(execFileSync(process.execPath, args, { env, encoding: 'utf8', timeout: 180_000 }));
}

describeLab('clusters that are each inside their limits, in one process', () => {
  let endings;
  beforeAll(async () => {
    endings = await endingsOf('crowded');
  });

  test('three that do not fit together are all served, in turn', () => {
    expect(endings).toMatchObject({ lists: [3, 3, 3], wideText: [2, 2, 2], objects: [12, 12, 12] });
  });

  test('one that does not fit even alone is told so', () => {
    expect(endings.justInside).toEqual(Array(3).fill(expect.stringMatching(/over the limit of \d+ MiB of memory/)));
  });

  test('a slow one holds up no small cluster, and is made to give way to a large one', () => {
    expect(endings.slowAndLarger).toEqual(['small', expect.stringContaining('gave way'), 'large: 2']);
    expect(endings.slowAndSmaller).toEqual(['small', expect.stringContaining('gave way'), 'large: 3']);
  });
});

describeLab('replies that are too large', () => {
  let endings;
  beforeAll(async () => {
    endings = await endingsOf('bombarded');
  });

  const TOO_RICH = /over the limit of \d+ JSON keys and values/;

  test.each([
    ['a list of 3 MB of {}', 'list3MB', TOO_RICH],
    ['a list of 30 MB of {}', 'list30MB', TOO_RICH],
    ['too many items, before any is looked at', 'tooManyItems', /over the limit of 50000 objects/],
    ['bad items, at the first', 'badItems', /malformed \(0\.metadata: [^;]*$/],
    ["one object's annotations, at the first", 'annotations', /malformed \(0\.metadata\.annotations\.0k: [^;]*$/],
    ["one object's owners, at the first", 'owners', /malformed \(0\.metadata\.ownerReferences\.0\.[^;]*$/],
    ['a bomb in a single object', 'object', TOO_RICH],
    ['a bomb in an error', 'error', TOO_RICH],
    ["a bomb in Garage's reply", 'garage', TOO_RICH],
    ["bad items in Garage's reply, at the first", 'garageItems', /malformed \(0\.name: [^;]*$/],
    ['a bomb in JSON that an object holds as text', 'embedded', /^undefined$/],
    ['a bomb in a kubeconfig', 'kubeconfig', /more than \d+ YAML tokens/],
    ['a page that leads to itself', 'repeatedPage', /does not end/],
    ['empty pages without end', 'endlessPages', /does not end/],
    ['lists that are too large together', 'manyLists', /over the limit of \d+ MiB of memory/],
  ])('refuses %s, with 256 MB of heap', (_name, key, message) => {
    expect(endings[key]).toMatch(message);
  });

  test('ten clusters that send too much at once share one allowance', () => {
    expect(endings.tenAtOnce).toEqual(Array(10).fill(expect.stringMatching(/too many large replies|MiB of memory/)));
  });

  test('still reads 5,000 objects with 4 KB of annotations, 500 Secrets of 60 KB, and 40 of 1 MiB', () => {
    expect(endings).toMatchObject({ annotated: 5000, largeSecrets: 500, largerSecrets: 40 });
  });

  test('marks inside strings do not count, whatever is escaped', () => {
    expect(countMarks(JSON.stringify({ 'a\\': ['{,"[:', '\\"{'] }), Infinity)).toBe(4);
  });

  test('in a full room the largest read gives way, and leaves its space', async () => {
    const room = new Room(100);
    const small = (bytes) => room.gather('small', async (keep) => keep('piece', bytes));
    const large = room.gather('large', async (keep) => {
      keep('piece', 90);
      expect(await small(20)).toEqual(['piece']);
    });
    await expect(large).rejects.toThrow(Throttled);
    expect(await small(100)).toEqual(['piece']);
  });
});
