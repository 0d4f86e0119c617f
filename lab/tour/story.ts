import { failuresIn, planLines } from '../../cli/output/plan.ts';
import { rightsLines } from '../../cli/output/rights.ts';
import { paint, table } from '../../cli/output/style.ts';
import { slotTable, summaryOf } from '../../cli/output/tables.ts';
import { loadConfig } from '../../shared/config/load.ts';
import { apply } from '../../shared/features/apply/apply.ts';
import { run } from '../../shared/features/apply/run.ts';
import { addCluster } from '../../shared/features/clusters/add.ts';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import { getValue } from '../../shared/features/credentials/get.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { fieldIn } from '../../shared/features/credentials/read-mirror.ts';
import { history } from '../../shared/features/history/history.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import { plan } from '../../shared/features/plan/plan.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { MINUTE, SECOND } from '../../shared/model/duration.ts';
import { isRefused } from '../../shared/model/errors.ts';
import type { Status } from '../../shared/model/status.ts';
import { userOf, type Stage } from './stage.ts';

const FLEET = [
  ['hub', 'ops'],
  ['edge', 'prod'],
  ['capped', 'prod'],
] as const;

const LASTING = `version: 1
settings: { rights: minimal, settle: 1s, minInterval: 2s, removeAfter: 1s } # hurried, for the tour
credentials:
  deployer:
    clusters: env=prod
    serviceAccountToken:
      namespace: default
      name: deployer
      create: true
      bindings: [{ clusterRole: edit, namespaces: [default] }]
    ttl: 24h
    overlap: 5s
`;
const RETIRED = `  reporter:
    clusters: [hub]
    serviceAccountToken: { namespace: default, name: reporter, create: true }
`;

interface Tour extends Stage {
  context: CommandContext;
}

function say(text: string): void {
  console.log(`${text}\n`);
}

function show(command: string, output: readonly string[] = []): void {
  say([paint('green', `$ ${command}`), ...output].map((line) => `    ${line}`.trimEnd()).join('\n'));
}

function documentOf({ deps }: Tour, text: string): unknown {
  return loadConfig(Buffer.from(text), 'tokenwheel.yaml', deps.kinds).document;
}

function healthy(status: Status): Status {
  if (needsAttention(status)) throw new Error(summaryOf(status).join('\n'));
  return status;
}

async function kubeconfigOf({ deps }: Tour, credential: string, cluster: string): Promise<string> {
  return String(fieldIn(await getValue(deps, { credential, cluster }), 'kubeconfig'));
}

/** Waits for the 401, and gives the seconds that it took. */
async function awaitRejection(tour: Tour, kubeconfig: string): Promise<number> {
  const { clock } = tour.deps;
  const start = clock.now();
  while (clock.now() - start < MINUTE) {
    try {
      await userOf(tour, kubeconfig);
    } catch (error) {
      if (!isRefused(error, 401)) throw error;
      return Math.round((clock.now() - start) / SECOND);
    }
    await clock.sleep(SECOND / 2);
  }
  throw new Error('a revoked token still works after a minute');
}

async function declare(tour: Tour): Promise<void> {
  say('One declaration covers every cluster that its selector picks, now and later.');
  show('cat tokenwheel.yaml', `${LASTING}${RETIRED}`.trimEnd().split('\n'));
  await apply(tour.context, documentOf(tour, LASTING + RETIRED));
  show('tokenwheel apply tokenwheel.yaml');
}

async function registerClusters({ context, login }: Tour): Promise<void> {
  say(
    'Your kubeconfig is used once, to give tokenwheel an account that can do just that. No agent runs in the cluster.',
  );
  for (const [name, env] of FLEET) {
    const { rights } = await addCluster(context, name, login(name), { env });
    const command = `tokenwheel clusters add ${name} --kubeconfig ${name}.yaml --label env=${env}`;
    show(command, name === 'edge' ? rightsLines(rights) : []);
  }
}

async function mint(tour: Tour): Promise<void> {
  const planned = await plan(tour.deps);
  if (failuresIn(planned).length > 0) throw new Error(planLines(planned).join('\n'));
  show('tokenwheel plan', planLines(planned));
  say('Each token is tried against its cluster before it is mirrored into Secrets Manager.');
  const { slots } = healthy(await run(tour.context));
  show('tokenwheel run && tokenwheel status', slotTable(slots));
  say('"capped" granted one hour of the 24 asked for. Renewal follows what was granted.');
}

async function useKubeconfig(tour: Tour): Promise<void> {
  const kubeconfig = await kubeconfigOf(tour, 'deployer', 'edge');
  show('tokenwheel get deployer --cluster edge --field kubeconfig > deployer.yaml');
  say(`The cluster knows it as ${await userOf(tour, kubeconfig)}.`);
  if (!tour.kubectl) return;
  for (const args of ['auth can-i create deployments', 'auth can-i list secrets -n kube-system'])
    show(`kubectl --kubeconfig deployer.yaml ${args}`, [await tour.kubectl(kubeconfig, args.split(' '))]);
}

async function catchTypo(tour: Tour): Promise<void> {
  say('Kubernetes accepts a binding to a role that does not exist. `plan` tries a change against the clusters first.');
  const mistyped = (LASTING + RETIRED).replace('clusterRole: edit', 'clusterRole: edti');
  show("sed 's/clusterRole: edit/clusterRole: edti/' tokenwheel.yaml > typo.yaml");
  const planned = await plan(tour.deps, documentOf(tour, mistyped));
  const caught = failuresIn(planned).filter(({ reason }) =>
    reason.includes('"edti" does not exist. Did you mean "edit"?'),
  );
  if (caught.map(({ cluster }) => cluster).join() !== 'capped,edge')
    throw new Error(['plan did not catch the typo in both clusters:', ...planLines(planned)].join('\n'));
  show('tokenwheel plan typo.yaml', planLines(planned));
  say('It exits with 1, so a pipeline stops here. The file is never applied.');
}

async function rotateAndRevoke(tour: Tour): Promise<void> {
  const old = await kubeconfigOf(tour, 'deployer', 'edge');
  const { slots } = await rotate(tour.context, { credential: 'deployer', cluster: 'edge' });
  show('tokenwheel rotate deployer --cluster edge', slotTable(slots));
  const current = await kubeconfigOf(tour, 'deployer', 'edge');
  await Promise.all([userOf(tour, old), userOf(tour, current)]);
  say('During the overlap both tokens work. The pass that follows it revokes the old one.');
  show('tokenwheel run', summaryOf(healthy(await run(tour.context))));
  say('An API server remembers a token for up to 10 s, so we keep asking.');
  const seconds = await awaitRejection(tour, old);
  await userOf(tour, current);
  say(`After ${seconds} s the old token gets 401 Unauthorized, and the new one works.`);
}

async function retire(tour: Tour): Promise<void> {
  say('We take "reporter" out of the file. Only the sweep removes things, and only after removeAfter.');
  await apply(tour.context, documentOf(tour, LASTING));
  const { slots } = healthy(await run(tour.context));
  show('tokenwheel apply tokenwheel.yaml && tokenwheel run && tokenwheel status', slotTable(slots));
  await tour.deps.clock.sleep(2 * SECOND);
  const { removed, status } = await sweep(tour.context);
  const lines = removed.map(({ kind, name, cluster }) => `Removed the ${kind} ${name} in ${cluster}.`);
  show('tokenwheel sweep', [...lines, ...summaryOf(healthy(status))]);
}

async function lookBack({ deps }: Tour): Promise<void> {
  show(
    'tokenwheel history --credential deployer --cluster edge',
    table(await history(deps, { credential: 'deployer', cluster: 'edge' }), {
      ACTION: ({ action }) => action,
      GENERATION: ({ generation }) => generation,
      REASON: ({ reason }) => reason,
    }),
  );
}

const CHAPTERS = {
  'Declare credentials': declare,
  'Register three clusters': registerClusters,
  'Plan, and mint': mint,
  'Use a mirrored kubeconfig': useKubeconfig,
  'Make a typo, and see plan catch it': catchTypo,
  'Rotate, and see the old token die': rotateAndRevoke,
  Sweep: retire,
  'Look back': lookBack,
};

/** Tells the tour, and throws where something does not go as it says. */
export async function tell(stage: Stage): Promise<void> {
  const tour = { ...stage, context: { deps: stage.deps, actor: 'tour' } };
  say(`${stage.description}\nEach step calls the code behind the command that it shows.`);
  for (const [index, [title, chapter]] of Object.entries(CHAPTERS).entries()) {
    say(paint('bold', `${index + 1}. ${title}`));
    await chapter(tour);
  }
  say(
    stage.kubectl
      ? 'That is the tour. `npm run lab` leaves such a fleet running for you; docs/ has the rest.'
      : stage.description,
  );
}
