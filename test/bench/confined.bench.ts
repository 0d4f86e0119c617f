import { addCluster } from '../../shared/features/clusters/add.ts';
import { NAMESPACE } from '../../shared/model/kube.ts';
import { inMemory } from '../support/memory.ts';
import type { Bench } from './bench.ts';

const VERBS = ['get', 'list', 'create', 'apply', 'patch', 'delete', 'ask'];
const NAMESPACES = Array.from({ length: 20 }, (_, index) => `web-${index}`);
const many = (count: number, make: (index: number) => object) =>
  Object.fromEntries(Array.from({ length: count }, (_, index) => [`web-${index}`, make(index)]));
const token = (index: number) => ({
  clusters: '*',
  serviceAccountToken: { namespace: NAMESPACES[index % 5], name: `ci-${index}`, create: true },
});
const data = { key: 'value' };
const fanOut = { clusters: '*', namespaces: ['web-*'], metadata: { name: 'pull' }, data };
const teams = { web: { clusters: '*', namespaces: ['web-*'] } };

const SHAPES = {
  '50 tokens, each with a Secret': {
    credentials: many(50, token),
    secrets: many(50, (index) => ({
      from: `web-${index}`,
      metadata: { namespace: NAMESPACES[index % 5], name: `ci-${index}` },
    })),
  },
  'a fan-out': { secrets: { pull: fanOut } },
  '50 Secrets alone': {
    secrets: many(50, (index) => ({
      clusters: '*',
      metadata: { namespace: NAMESPACES[index % 5], name: `s-${index}` },
      data,
    })),
  },
  "a team's fan-out": { teams, secrets: { 'web-pull': fanOut } },
};

async function idleCalls(config: object, rights: string): Promise<number> {
  const { deps, context, run, after } = await inMemory({ ...config, settings: { rights } }, { names: [] });
  const twin = Object.assign(deps.addCluster('hub'), { enforcesRights: true });
  for (const name of NAMESPACES) twin.objects.create(NAMESPACE, { metadata: { name } });
  await addCluster(context, 'hub', { endpoint: { server: twin.server }, token: twin.adminToken }, {});
  await run();
  await after('10m', { resync: true });
  let calls = 0;
  const open = twin.kube.bind(twin);
  twin.kube = (...login) => {
    const kube = open(...login);
    return { ...kube, ...Object.fromEntries(VERBS.map((verb) => [verb, (...args) => (calls++, kube[verb](...args))])) };
  };
  const { clusters, slots, deliveries } = await after('1m', { resync: true });
  if (clusters[0]?.rights !== rights || [...slots, ...deliveries].some(({ state }) => state !== 'ready'))
    throw new Error(`not all is ready under ${rights} rights`);
  return calls;
}

const bench: Bench = async () => {
  const figures = [];
  for (const [label, config] of Object.entries(SHAPES)) {
    const [full, minimal] = [await idleCalls(config, 'full'), await idleCalls(config, 'minimal')];
    figures.push({ label, value: minimal / full, unit: `times (${minimal} against ${full})`, target: { atMost: 1.5 } });
  }
  return {
    method: `Calls to one in-memory cluster, with ${NAMESPACES.length} namespaces, of a resync with nothing due: under minimal rights, beside full ones. Calls to AWS are not counted.`,
    figures,
  };
};
export default bench;
