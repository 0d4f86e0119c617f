import { randomBytes, randomUUID } from 'node:crypto';
import { Webhook } from 'standardwebhooks';
import { BUILT_CLI } from '../../lab/servers/build.ts';
import { openDeployment } from '../../lab/servers/deployment.ts';
import type { LabState } from '../../lab/servers/lab.ts';
import { freePort, startServer } from '../../lab/servers/process.ts';
import { connect, mirrorReader } from '../../library/index.ts';
import { median, secondsTaken, type Bench } from './bench.ts';
import { startDelay } from './delay.ts';

const ROUND_TRIP = 100;
/** For 20 credentials. */
const TARGETS = {
  'clusters add': 26,
  plan: 17,
  apply: 10,
  'the first run': 46,
  'run --resync': 15,
  rotate: 34,
  check: 10,
  sweep: 20,
  status: 5,
  get: 5,
};

/** The seconds that each step of one deployment's life takes, with every round trip this long. */
async function live(lab: LabState, credentials: number, roundTrip: number): Promise<Map<string, number>> {
  const wheel = await openDeployment(lab);
  const { namespace, name } = wheel;
  let delay = 0;
  const doors = await Promise.all(
    [lab.aws, lab.clusters.hub.server, lab.clusters.edge.server].map((url) => startDelay(url, () => delay)),
  );
  const [endpoint, ...servers] = doors.map(({ url }) => url);
  const [hub, edge] = [wheel.clusters.hub, wheel.clusters.edge].map((cluster, index) =>
    wheel.file(`far-${cluster.name}`, cluster.kubeconfig.replace(cluster.server, servers[index])),
  );
  const names = Array.from({ length: credentials }, (_, index) => `ci-${index}`);
  const each = (entry: (credential: string) => object) => Object.fromEntries(names.map((one) => [one, entry(one)]));
  const bindings = [{ clusterRole: 'view', namespaces: [namespace] }];
  const key = `whsec_${randomBytes(32).toString('base64')}`;
  await wheel.deps.secrets.create({ name: `${name}/hooks/ci`, text: key, versionId: randomUUID(), tags: {} });
  const config = wheel.file(
    'tokenwheel.yaml',
    JSON.stringify({
      version: 1,
      credentials: each((one) => ({
        clusters: ['edge'],
        serviceAccountToken: { namespace, name: one, create: true, bindings },
      })),
      secrets: each((from) => ({ from, clusters: ['hub'], metadata: { namespace, name: from } })),
      webhooks: { ci: { secret: `${name}/hooks/ci`, allow: ['rotate'] } },
    }),
  );
  const env = { AWS_ENDPOINT_URL: endpoint };
  const times = new Map<string, number>();
  const time = async (label: string, work: () => Promise<unknown>) => {
    delay = roundTrip;
    times.set(label, await secondsTaken(work));
    delay = 0;
  };
  const cli = async (args: string[], input?: string) => {
    const { code, stdout, stderr } = await wheel.cli(args, { env, input });
    if (code !== 0) throw new Error(`${args.join(' ')} exited with ${code}: ${stdout.slice(0, 1000)}${stderr}`);
  };
  const command = (label: string, ...args: string[]) =>
    time(label, () => cli(args.length > 0 ? args : label.split(' ')));
  try {
    await cli(['clusters', 'add', 'hub', '--kubeconfig', hub]);
    await command('clusters add', 'clusters', 'add', 'edge', '--kubeconfig', edge);
    await command('plan', 'plan', config);
    await command('apply', 'apply', config);
    await command('the first run', 'run');
    await command('run --resync');
    await command('rotate', 'rotate', 'ci-0');
    for (const label of ['check', 'sweep', 'status', 'run', 'history', 'clusters list', 'audit', 'report'])
      await command(label);
    for (const label of ['get', 'rollback', 'pause', 'resume', 'access', 'policy']) await command(label, label, 'ci-0');
    await command('rbac', 'rbac', 'edge', '--minimal');
    const { token } = await wheel.mirror('ci-1');
    await time('trace', () => cli(['trace'], token));
    await command('clusters label', 'clusters', 'label', 'edge', 'env=prod');
    await command('clusters rotate', 'clusters', 'rotate', 'edge');

    const aws = { ...wheel.aws, endpoint };
    await time("the library's reader", () => mirrorReader({ name, aws, credential: 'ci-1', cluster: 'edge' }).get());
    await time("the library's status", async () => (await connect({ name, aws })).status());
    const port = await freePort();
    const server = await startServer(process.execPath, [BUILT_CLI, 'serve', '--port', String(port)], {
      folder: wheel.folder,
      env: { ...wheel.env, ...env },
      ready: async () => (await fetch(`http://127.0.0.1:${port}/healthz`)).ok,
    });
    await time("a webhook's answer", async () => {
      const [body, now] = [JSON.stringify({ action: 'rotate', credential: 'ci-2' }), new Date()];
      const headers = {
        'webhook-id': 'one',
        'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
        'webhook-signature': new Webhook(key).sign('one', now, body),
      };
      const { status } = await fetch(`http://127.0.0.1:${port}/v1/hooks/ci`, { method: 'POST', headers, body });
      if (status !== 202) throw new Error(`the webhook answered ${status}`);
    });
    await command('rotate --remote', 'rotate', 'ci-3', '--remote');
    await server.stop();
  } finally {
    for (const door of doors) door.close();
  }
  return times;
}

const bench: Bench = async ({ quick, lab }) => {
  const figures = [];
  // So that no first call's start-up counts as time that the delay did not add.
  if (!quick) await live(await lab(), 4, 0);
  for (const credentials of quick ? [2] : [20, 200]) {
    const [near, far] = [[], []];
    for (let round = 0; round < (credentials === 20 ? 3 : 1); round++) {
      near.push(await live(await lab(), credentials, 0));
      far.push(await live(await lab(), credentials, ROUND_TRIP));
    }
    for (const label of far[0].keys()) {
      const seconds = (lives: Map<string, number>[]) => median(lives.map((times) => times.get(label)));
      const atMost = credentials === 20 ? TARGETS[label] : undefined;
      const value = Math.round(((seconds(far) - seconds(near)) * 1000) / ROUND_TRIP);
      figures.push({ label: `${label}, ${credentials}`, value, unit: 'round trips', target: atMost && { atMost } });
    }
  }
  return {
    method: `Two clusters, and so many credentials in one, each with an account and a binding, delivered to the other. The time that ${ROUND_TRIP} ms for each round trip to AWS and to the clusters adds, divided by that: medians of 3 for 20, and one run for 200. The clusters' TLS handshakes count; moto has none, and connecting is free.`,
    figures,
  };
};
export default bench;
