import { setTimeout as sleep } from 'node:timers/promises';
import { BUILT_CLI } from '../../lab/servers/build.ts';
import { openDeployment } from '../../lab/servers/deployment.ts';
import { eventually } from '../../lab/servers/eventually.ts';
import { freePort, startServer } from '../../lab/servers/process.ts';
import { loadSchedule, markDue } from '../../shared/core/store/schedule.ts';
import { NAMESPACE, SECRET } from '../../shared/model/kube.ts';
import { secondsTaken, type Bench } from './bench.ts';

const bench: Bench = async ({ lab }) => {
  const wheel = await openDeployment(await lab());
  const { deps, namespace } = wheel;
  const { hub } = wheel.clusters;
  const door = await hub.proxy();
  await wheel.register('hub', door);
  await wheel.configure({
    credentials: { ci: { clusters: ['hub'], serviceAccountToken: { namespace, name: 'ci', create: true } } },
    secrets: { ci: { from: 'ci', namespaces: [`${namespace}-*`], metadata: { name: 'ci' } } },
  });
  await wheel.run();
  const serve = async () => {
    const port = await freePort();
    return startServer(process.execPath, [BUILT_CLI, 'serve', '--port', String(port)], {
      folder: wheel.folder,
      env: wheel.env,
      ready: async () => (await fetch(`http://127.0.0.1:${port}/healthz`)).ok,
    });
  };
  const expecting = async (code: number, args: string[]) => {
    const outcome = await wheel.cli(args);
    if (outcome.code !== code) throw new Error(`${args.join(' ')} exited with ${outcome.code}: ${outcome.stderr}`);
  };

  let server = await serve();
  const arrival = await secondsTaken(async () => {
    const { metadata } = await hub.kube.create(NAMESPACE, { metadata: { name: `${namespace}-new` } });
    while (!(await hub.kube.get(SECRET, { namespace: metadata.name, name: 'ci' }))) await sleep(200);
  });

  await door.set('silent');
  await markDue(deps, ['hub']);
  await eventually(async () => ((await loadSchedule(deps, 'hub'))?.lease?.aliveUntil ?? 0) > Date.now());
  await server.stop('SIGKILL');
  await door.set('open');
  const { token } = await wheel.mirror('ci', 'hub');
  const thief = async () => {
    while (await wheel.accepts(token, hub)) await sleep(200);
  };
  const emergency = await secondsTaken(() => Promise.all([thief(), expecting(0, ['rotate', '--all', '--revoke-now'])]));

  server = await serve();
  await door.set('silent');
  const checking = expecting(1, ['check', '--remote']);
  await eventually(async () => (await deps.table.query('jobs#check')).some(({ body }) => body.includes('"running"')));
  await server.stop('SIGKILL');
  const silence = await secondsTaken(() => checking);
  await wheel.close();
  return {
    method:
      'With `serve` and the default settings. The namespace is made just after a check. The worker gets SIGKILL while it waits for its cluster, and the token is in use until it is refused.',
    figures: [
      { label: "a new namespace's Secret", value: arrival, unit: 's', target: { atMost: 75 } },
      { label: '`check --remote` says that its worker has died', value: silence, unit: 's', target: { atMost: 30 } },
      {
        label: "an emergency, after its cluster's worker has died",
        value: emergency,
        unit: 's',
        target: { atMost: 25 },
      },
    ],
  };
};
export default bench;
