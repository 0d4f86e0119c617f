import type { Command } from 'commander';
import { namingCluster } from '../../shared/core/status/advice.ts';
import { check, checkJob, type CheckResult } from '../../shared/features/check/check.ts';
import { witnessIn } from '../../shared/features/check/trust.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { count } from '../../shared/lib/text.ts';
import { InputError } from '../../shared/model/errors.ts';
import { selectContext } from '../../shared/model/formats/kubeconfig.ts';
import { AWS_CLUSTER } from '../../shared/model/names.ts';
import { adminLogin, readKubeconfigs } from '../input/local-kubeconfig.ts';
import { action, examples, withRemote, type Invocation, type Result } from '../invocation.ts';
import { problemLines } from '../output/problems.ts';
import { paragraphs, table } from '../output/style.ts';
import { NO_CLUSTERS } from '../output/tables.ts';

function checkResult(result: CheckResult): Result {
  const { clusters } = result;
  const overview = table(clusters, {
    CLUSTER: ({ name }) => name,
    STATE: ({ state }) => state,
    RIGHTS: ({ rights }) => rights?.toString(),
    SERVER: ({ server }) => server,
    USER: ({ user }) => user,
  });
  const problems = problemLines(
    clusters.flatMap(({ name, problems: some }) =>
      some.map((problem) => ({ cluster: name, ...problem, reason: namingCluster(problem.reason, name) })),
    ),
  );
  const real = clusters.filter(({ name }) => name !== AWS_CLUSTER);
  const ready = real.filter(({ state }) => state === 'ready').length;
  const tally = real.length > 0 ? [`Ready: ${ready} of ${count(real.length, 'cluster')}.`] : [];
  return {
    json: result,
    text: paragraphs(overview, problems, clusters.length > 0 ? tally : [NO_CLUSTERS]),
    failing: clusters.some(({ state }) => state === 'failing'),
  };
}

interface Options {
  cluster?: string;
  kubeconfig?: string;
  context?: string;
}

async function run({ open, globals }: Invocation, { cluster, kubeconfig, context }: Options): Promise<Result> {
  if (kubeconfig === undefined && context === undefined)
    return checkResult(await perform(await open(), checkJob, { cluster }));
  if (cluster === undefined || globals.remote)
    throw new InputError(
      'a kubeconfig is for one cluster, and stays on this machine. Add --cluster, and leave out --remote.',
    );
  const admin = await adminLogin(selectContext(await readKubeconfigs(kubeconfig), context));
  const { deps } = await open();
  return checkResult(await check(deps, { cluster }, await witnessIn(deps, cluster, admin)));
}

export function define(command: Command): void {
  withRemote(command)
    .option('--cluster <name>', 'only this cluster')
    .option('--kubeconfig <file>', 'with --cluster: an admin kubeconfig, to ask why a keyless login is rejected')
    .option('--context <name>', 'default: its current context')
    .addHelpText('after', examples('tokenwheel check', 'tokenwheel check --remote    # from where the functions run'))
    .action(action(run));
}
