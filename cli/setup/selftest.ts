import type { Command } from 'commander';
import type { SelftestResult } from '../../shared/features/selftest/selftest.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { action, examples, type Invocation, type Result } from '../invocation.ts';
import { paint, paragraphs, table } from '../output/style.ts';

function linesOf({ checks }: SelftestResult): string[] {
  const inState = (state: string): SelftestResult['checks'] => checks.filter((check) => check.state === state);
  const [passed, failed, skipped] = [inState('passed'), inState('failed'), inState('skipped')];
  const overview = table(checks, {
    LINK: ({ link }) => link,
    RESULT: ({ state }) => state,
    SEEN: ({ state, detail }) => (state === 'failed' ? 'see below' : detail),
  });
  const faults = failed.map(({ link, detail }) => `${paint('red', `${link}:`)} ${printable(detail)}`);
  const tally = `${count(passed.length, 'link')} proved${skipped.length > 0 ? `, ${skipped.length} skipped` : ''}.`;
  const verdict = failed.length > 0 ? `Failed: ${failed.map(({ link }) => link).join(', ')}.` : 'Passed.';
  return paragraphs(overview, faults, [`${verdict} ${tally}`]);
}

async function run({ open, progress }: Invocation, options: { cluster?: string; namespace?: string }): Promise<Result> {
  const [context, { selftest }, { findQueue }] = await Promise.all([
    open(),
    import('../../shared/features/selftest/selftest.ts'),
    import('../../shared/adapters/aws/queue.ts'),
  ]);
  const { name, account, region } = context.deps.deployment;
  const queue = await findQueue(name);
  progress.say(
    queue
      ? `Testing the stack of ${name} in ${account}, ${region}. It waits for the one-minute schedule and for metrics, so it can take a few minutes.`
      : `${name} has no stack in ${account}, ${region}, so this tests \`tokenwheel serve\`.`,
  );
  const result = await selftest(
    { ...context, deps: { ...context.deps, queue } },
    {
      ...options,
      monitoring: async () => (await import('../../shared/adapters/aws/monitoring.ts')).cloudWatch(name),
      onCheck: ({ link, state }) => void (state !== 'skipped' && progress.say(`${link}: ${state}`)),
    },
  );
  return { json: result, text: linesOf(result), failing: result.state === 'failed' };
}

export function define(command: Command): void {
  command
    .option('--cluster <name>', 'where to mint a throwaway token; default: the first that is not failing')
    .option('--namespace <name>', "where in it; default: tokenwheel's own, or `default` if it has none there")
    .addHelpText('after', examples('tokenwheel selftest', 'tokenwheel selftest --cluster prod-eu'))
    .action(action(run));
}
