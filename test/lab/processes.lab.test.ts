import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { installTools, NotInstallable } from '../../lab/servers/install.ts';
import { startCluster, startEtcd } from '../../lab/servers/kubernetes.ts';
import { freePort, outputOf, scratchFolder, startServer } from '../../lab/servers/process.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { Unreachable } from '../../shared/model/errors.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { describeLab, eventually, lab } from '../support/lab.ts';

let scratch;
beforeEach(() => void (scratch = scratchFolder()));
afterEach(() => scratch.remove());

function listens(port) {
  const socket = connect(Number(port), '127.0.0.1');
  return once(socket, 'connect')
    .then(
      () => true,
      () => false,
    )
    .finally(() => socket.destroy());
}

describe('a server', () => {
  test('that fails to start is reported with its log', async () => {
    const options = { folder: scratch.path, ready: async () => false };
    await expect(startServer('/bin/sh', ['-c', 'echo no such flag; exit 1'], options)).rejects.toThrow(/no such flag/);
  });

  test('ends, and its folder goes, even when its owner is killed outright', async () => {
    const port = await freePort();
    const script = `
      import { scratchFolder, startServer } from './lab/servers/process.ts';
      const folder = scratchFolder().path;
      await startServer(process.execPath, ['-e', 'net.createServer().listen(${port}, "127.0.0.1")'], { folder });
      console.log(folder);`;
    const owner = spawn(process.execPath, ['--import', 'tsx', '--input-type=module', '-e', script]);
    const folder = String(await once(owner.stdout, 'data')).trim();
    await eventually(async () => existsSync(folder) && (await listens(port)));
    owner.kill('SIGKILL');
    await eventually(async () => expect([await listens(port), existsSync(folder)]).toEqual([false, false]));
  });
});

describe('installing, with a stand-in for micromamba', () => {
  const { env } = process;
  const tools = { name: 'tools', packages: ['tool=1'] };
  const install = () => installTools(tools, () => undefined);
  const standIn = (script) => writeFileSync(join(scratch.path, 'micromamba'), `#!/bin/sh\n${script}`, { mode: 0o700 });
  const cached = () => readdirSync(join(scratch.path, 'tokenwheel'));
  beforeEach(() => void (process.env = { ...env, PATH: scratch.path, XDG_CACHE_HOME: scratch.path }));
  afterEach(() => void (process.env = env));

  test('twice at once leaves one copy, from conda-forge alone, which later runs use', async () => {
    standIn('/bin/mkdir -p "$5/bin" && echo "$@" > "$5/bin/asked"');
    const [first, second] = await Promise.all([install(), install()]);
    standIn('exit 1');
    expect([second, await install()]).toEqual([first, first]);
    expect(readFileSync(join(first, 'asked'), 'utf8')).toContain('--override-channels --channel conda-forge tool=1');
    expect(cached()).toHaveLength(2);
  });

  test('without success leaves nothing, and says why', async () => {
    standIn('/bin/mkdir -p "$5/bin"; echo nothing provides tool >&2; exit 1');
    const error = await install().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(NotInstallable);
    expect([error.message, cached()]).toEqual([expect.stringContaining('nothing provides tool'), []]);
  });
});

describeLab('a lab of its own', () => {
  test('has API servers that freeze, stop, and restart with their data', async () => {
    const ground = { bin: lab().bin, folder: scratch.path };
    const etcd = await startEtcd(ground);
    const cluster = await startCluster(ground, etcd.url, 'solo');
    const { server, caCert, token } = cluster.access;
    const identity = async (patience = 60_000) => {
      const kube = await dial({ endpoint: { server, caCert }, token }, AbortSignal.timeout(patience));
      return (await kube.get(NAMESPACE, { name: 'kube-system' })).metadata.uid;
    };
    try {
      const before = await identity();
      cluster.freeze();
      await expect(identity(1000)).rejects.toThrow(Unreachable);
      cluster.thaw();
      expect(await identity()).toBe(before);
      await cluster.stop();
      await expect(identity()).rejects.toThrow(/refused/);
      await cluster.restart();
      expect(await identity()).toBe(before);
    } finally {
      await cluster.stop();
      await etcd.stop();
    }
  }, 300_000);

  test('from `npm run lab` serves the command line and kubectl, and Ctrl-C leaves nothing', async () => {
    const stateFile = join(scratch.path, 'lab.json');
    const npm = spawn('npm', ['run', '--silent', 'lab', '--', '--state', stateFile], { detached: true });
    let printed = '';
    npm.stdout.on('data', (chunk) => (printed += chunk));
    let state;
    try {
      await eventually(() => printed.includes('export PATH'), { timeout: 240_000 });
      state = JSON.parse(readFileSync(stateFile, 'utf8'));
      const script = `${printed}
        tokenwheel clusters add edge --kubeconfig "$LAB/edge/kubeconfig" --as-is && tokenwheel run &&
        kubectl --context capped --cache-dir "$LAB/cache" get namespace default -o name`;
      expect(await outputOf('/bin/sh', ['-c', script])).toMatch(/1 of 1 cluster[^]*namespace\/default/);
    } finally {
      // A terminal signals the whole group.
      process.kill(-npm.pid, 'SIGINT');
    }
    const ports = [state.aws, ...Object.values(state.clusters).map(({ server }) => server)].map(
      (url) => new URL(url).port,
    );
    await eventually(async () => {
      expect(await Promise.all(ports.map(listens))).toEqual([false, false, false, false]);
      expect([state.folder, stateFile].filter(existsSync)).toEqual([]);
    });
  }, 300_000);
});
