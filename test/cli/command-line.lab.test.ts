import { beforeAll, expect, test } from '@jest/globals';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { BUILT_CLI } from '../../lab/servers/build.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';

describeLab('the command line', () => {
  let wheel;
  beforeAll(async () => {
    wheel = await deployment({ register: ['edge'] });
    const serviceAccountToken = { namespace: wheel.namespace, name: 'ci', create: true };
    await wheel.configure({ credentials: { deployer: { clusters: '*', serviceAccountToken } } });
  });

  test.each([
    ['clusters lsit', 2, 'list'],
    ['pause deploier', 2, 'deployer'],
    ['get deployer --cluster egde', 2, 'edge'],
    ['clusters remove egde', 2, 'edge'],
    ['rbac egde', 0, 'edge'],
    ['history --credential deploier', 0, 'deployer'],
    ['history --cluster egde', 0, 'edge'],
  ])('"%s" exits %i, and suggests %s', async (words, code, meant) => {
    const stderr = expect.stringMatching(`Did you mean "?${meant}`);
    expect(await wheel.cli(words.split(' '))).toMatchObject({ code, stderr });
  });

  test('--verbose shows each call on stderr, and no value', async () => {
    const { code, stderr, json } = await wheel.cli(['run', '--verbose', '--json']);
    expect({ code, json }).toMatchObject({ code: 0, json: { slots: [{ state: 'ready' }] } });
    const { server, login } = wheel.clusters.edge;
    const calls = stderr.split('\n').filter((line) => /^[A-Z]+ http/.test(line));
    expect(calls.filter((line) => !/^[A-Z]+ [^\s?]+( \w+)? \d{3} \d+ms$/.test(line))).toEqual([]);
    expect(stderr).toContain(`POST ${server}/api/v1/namespaces/${wheel.namespace}/serviceaccounts/ci/token 201`);
    expect(stderr).toMatch(/ CreateSecret 200 /);
    for (const secret of [login.token, (await wheel.mirror('deployer', 'edge')).token, 'Signature='])
      expect(stderr).not.toContain(secret);
  });

  test('a bug in the built command prints its stack, with positions in the source', async () => {
    const sabotage = wheel.file(
      'sabotage.cjs',
      'JSON.stringify = ((real) => (...all) => all[0]?.slots ? null.x : real(...all))(JSON.stringify);',
    );
    const { code, stderr } = await wheel.cli(['status', '--json'], { env: { NODE_OPTIONS: `--require ${sabotage}` } });
    expect(code).toBe(1);
    expect(stderr).toMatch(/reading 'x'[^]* at .*\(cli\/invocation\.ts:\d+:\d+\)[^]*a bug in tokenwheel/);
  });

  test('check takes every name that it can print', async () => {
    expect((await wheel.cli(['check', '--cluster', '@aws'])).code).toBe(0);
  });

  test.each([
    ['another word', 'yes\r', 1, 'Nothing was changed.', 1],
    ['Ctrl-C', '\x03', 1, 'Nothing was changed.', 1],
    ['Ctrl-D', '\x04', 1, 'Nothing was changed.', 1],
    ['the name', 'edge\r', 0, 'edge is removed.', 0],
  ])('clusters remove asks a terminal, which answers %s', async (_title, keys, code, ending, clustersLeft) => {
    const inTerminal = 'import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))';
    const words = [process.execPath, BUILT_CLI, 'clusters', 'remove', 'edge'];
    const terminal = spawn(join(lab().bin, 'python'), ['-c', inTerminal, ...words], { env: wheel.env });
    let screen = '';
    terminal.stdout.on('data', (chunk) => (screen += chunk));
    await eventually(async () => expect(screen).toMatch(/registration[^]*Type "edge" to go ahead/));
    terminal.stdin.write(keys);
    expect(await once(terminal, 'close')).toEqual([code, null]);
    // On a line of its own, and not behind the question.
    expect(screen.trimEnd().split('\n').at(-1)).toMatch(new RegExp(`^(?!.*Type).*${ending}$`));
    expect((await loadStatus(wheel.deps)).clusters).toHaveLength(clustersLeft);
  });
});
