import type { Command } from 'commander';
import type { Answer, Trace, Traced } from '../../shared/features/leaks/trace-result.ts';
import { checkedId, trace, traceJob } from '../../shared/features/leaks/trace.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { InputError, printable } from '../../shared/model/errors.ts';
import { ACCESS_CREDENTIAL } from '../../shared/model/names.ts';
import { readSecretInput } from '../input/secret-input.ts';
import { action, examples, withRemote, type Result } from '../invocation.ts';
import { paragraphs, table, when } from '../output/style.ts';

function verdictOf({ accepted, revoked, irrevocable, reason = '' }: Traced): string {
  if (revoked) return `revoked: ${reason}`;
  if (accepted === null) return `not known: ${reason}`;
  if (!accepted) return `refused: ${reason}`;
  if (revoked === false) return `STILL ACCEPTED: ${reason}`;
  return irrevocable ? 'still accepted, and it cannot be revoked' : 'still accepted';
}

function tracedText(traced: Traced): string[] {
  const facts = {
    credential: traced.credential === ACCESS_CREDENTIAL ? "tokenwheel's own access" : traced.credential,
    cluster: traced.cluster,
    generation: `${traced.generation} (${traced.current && !traced.replacedBy ? 'current' : 'not current'})`,
    'replaced by': traced.replacedBy,
    jti: traced.jti,
    expires: when(traced.expiresAt),
    mirror: traced.mirror,
    state: verdictOf(traced),
  };
  return paragraphs(
    Object.entries(facts).flatMap(([name, fact]) => (fact ? printable(`${`${name}:`.padEnd(13)}${fact}`) : [])),
    table(traced.deliveries, {
      'DELIVERED TO': ({ name }) => name,
      CLUSTER: ({ cluster }) => cluster,
      OBJECT: ({ id }) => id,
      'STILL HOLDS IT': ({ holds }) => (holds ? 'yes' : 'no'),
    }),
  );
}

function answerText(answer: Answer): string[] {
  if (answer.found) return tracedText(answer);
  const unsearched = table(answer.unsearched, {
    'NOT SEARCHED': ({ cluster }) => cluster,
    REASON: ({ reason }) => reason,
  });
  return paragraphs([printable(`Unknown: ${answer.reason}`)], unsearched);
}

function traceResult(result: Trace): Result {
  const answers = result.all ?? [result];
  return {
    json: result,
    text: paragraphs(result.all ? [`It holds ${answers.length} values.`] : [], ...answers.map(answerText)),
    failing: answers.some((answer) => !answer.found || answer.accepted === null || answer.revoked === false),
  };
}

export function define(command: Command): void {
  withRemote(command)
    .option('--id <jti>', 'instead of a value on standard input: its jti from an audit log, or its generation')
    .option('--revoke', 'replace it if it is current, revoke it, and wait until it is refused')
    .option('--reason <text>', 'why, for the history')
    // Commander would quote a stray argument in its error, and that may be the value.
    .allowExcessArguments()
    .addHelpText(
      'after',
      examples(
        'tokenwheel trace --revoke < leaked.kubeconfig',
        'tokenwheel trace --id 7ee52be0-9045-4653-aa5e-0da57b8dccdc',
      ),
    )
    .action(
      action(async ({ open, globals }, { id, revoke, reason }: { id?: string; revoke?: boolean; reason?: string }) => {
        if (command.args.length > 0)
          throw new InputError('trace takes no argument, which other processes could see. Pipe the value in.');
        if (id !== undefined) {
          const args = { id: checkedId(id), revoke, reason };
          return traceResult(await perform(await open(), traceJob, args));
        }
        if (globals.remote) throw new InputError('a value is never sent to the functions. With --remote, give --id.');
        const value = await readSecretInput('the value');
        return traceResult(await trace(await open(), { value, revoke, reason }));
      }),
    );
}
