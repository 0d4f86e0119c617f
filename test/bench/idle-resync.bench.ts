import type { LabCluster } from '../../lab/servers/deployment.ts';
import { CLUSTER_NAMES } from '../../lab/servers/lab.ts';
import type { Bench } from './bench.ts';
import { declare, withDeployment } from './minting.ts';

const COUNTER = /^apiserver_request_total\{(.*)\} (\S+)$/gm;
const OUR_RESOURCES = /resource="(secrets|serviceaccounts|rolebindings|clusterrolebindings)"/;

/** By the API servers' own counters. */
async function requestsSoFar(clusters: LabCluster[]): Promise<{ reads: number; writes: number }> {
  const pages = await Promise.all(clusters.map((cluster) => cluster.kubectl(['get', '--raw', '/metrics'])));
  const counters = [...pages.join('\n').matchAll(COUNTER)].filter(([, labels]) => OUR_RESOURCES.test(labels));
  const total = (verbs: RegExp) =>
    counters.filter(([, labels]) => verbs.test(labels)).reduce((sum, [, , count]) => sum + Number(count), 0);
  return { reads: total(/verb="(GET|LIST)"/), writes: total(/verb="(POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)"/) };
}

const bench: Bench = async ({ quick, lab }) =>
  withDeployment(await lab(), CLUSTER_NAMES, async (wheel) => {
    const clusters = Object.values(wheel.clusters);
    const each = quick ? 5 : 200;
    const slots = each * clusters.length;
    await declare(wheel, each);
    const ready = (await wheel.run()).slots.filter(({ state }) => state === 'ready').length;
    if (ready !== slots) throw new Error(`only ${ready} of ${slots} slots are ready`);

    const [earlier, before] = await Promise.all([wheel.awsCalls(), requestsSoFar(clusters)]);
    const { code, stderr } = await wheel.cli(['run', '--resync']);
    if (code !== 0) throw new Error(stderr);
    const [calls, after] = await Promise.all([wheel.awsCalls(), requestsSoFar(clusters)]);
    const to = (service: string) => calls.slice(earlier.length).filter((call) => call.service === service);
    const writes = to('secretsmanager').filter(({ action }) => !/^(Get|List|Describe|BatchGet)/.test(action));
    return {
      method: `One \`run --resync\` over ${clusters.length} clusters of ${each} slots with nothing due. AWS calls are counted in front of moto; requests for Secrets, accounts and bindings by the API servers' own metrics. The allowance is 2 calls a cluster and 0.02 a slot.`,
      figures: [
        {
          label: 'Secrets Manager',
          value: to('secretsmanager').length,
          unit: 'calls',
          target: { atMost: 2 * clusters.length + slots / 50 },
        },
        { label: 'Secrets Manager', value: writes.length, unit: 'writes', target: { atMost: 0 } },
        { label: 'clusters', value: after.reads - before.reads, unit: 'reads' },
        { label: 'clusters', value: after.writes - before.writes, unit: 'writes', target: { atMost: 0 } },
        { label: 'DynamoDB', value: to('dynamodb').length, unit: 'calls' },
      ],
    };
  });
export default bench;
