import type { Command } from 'commander';
import { accessJob } from '../../shared/features/access/access.ts';
import { firstFew, type Access, type Reader } from '../../shared/features/access/result.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { groupBy } from '../../shared/lib/group.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { type AdminFlags, openAsAdministrator, withAdministrators } from '../input/administrators.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { paragraphs, table } from '../output/style.ts';

/** A fleet's clusters mostly have the same bindings, so those share a row. */
function rowsOf(readers: readonly Reader[]): string[] {
  const rows = groupBy(readers, ({ kind, subject, can, verbs, through }) =>
    JSON.stringify([kind, subject, can, verbs, through]),
  );
  return table([...rows.values()], {
    SUBJECT: ([{ subject }]) => subject,
    KIND: ([{ kind }]) => kind,
    CAN: ([{ via, can, verbs }]) => (via === 'iam' ? can : `${can} (${verbs.join(', ')})`),
    WHERE: (row) =>
      firstFew(
        row.map(({ via, cluster = '', on }) => (via === 'iam' ? on : `${cluster}: ${on}`)),
        '; ',
      ),
    THROUGH: ([{ through }]) => through,
  });
}

function summaryOf({ credential, readers, complete }: Access): string {
  const subjects = new Set(readers.map(({ kind, subject }) => `${kind} ${subject}`)).size;
  const found = `Found ${count(subjects, 'subject')} that can read or mint ${credential}.`;
  return complete ? found : `${found} The list is incomplete: see the first of what is not seen.`;
}

export function define(command: Command): void {
  withAdministrators(withRemote(command))
    .argument('<credential>', "the credential's name")
    .option('--cluster <name>', "only this cluster's value, wherever it is delivered")
    .addHelpText('after', examples('tokenwheel access deployer --cluster prod', 'tokenwheel access deployer --json'))
    .action(
      action(async (invocation, credential: string, { cluster, ...flags }: AdminFlags & { cluster?: string }) => {
        const result = await perform(await openAsAdministrator(invocation, flags), accessJob, { credential, cluster });
        const notSeen = ['Not seen:', ...result.notSeen.map((line) => `- ${printable(line)}`)];
        return {
          json: result,
          text: paragraphs(rowsOf(result.readers), notSeen, [summaryOf(result)]),
          failing: !result.complete,
        };
      }),
    );
}
