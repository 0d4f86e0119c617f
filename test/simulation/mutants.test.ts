import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { ALL_SAFEGUARDS } from './mutants/all.ts';
import { MARKED } from './mutants/edit.ts';

test('each safeguard that the product marks has a mutant', () => {
  expect(MARKED).toEqual(new Set(Object.keys(ALL_SAFEGUARDS)));
});

test('without any one safeguard, the simulation sees a promise broken', async () => {
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [
    '--max-semi-space-size=64',
    '--import',
    'tsx',
    'test/simulation/mutants/main.ts',
  ]).catch((failure) => failure);
  expect(stderr).toBe('');
  const verdicts = stdout
    .trim()
    .split('\n')
    .map((line) => line.replace(/: promise .*/, ''));
  expect(verdicts).toEqual(Object.keys(ALL_SAFEGUARDS).map((name) => `caught    ${name}`));
}, 600_000);
