import { identityJob } from '../../shared/features/check/trust.ts';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import type { Identifier } from '../../shared/features/rights/subject.ts';
import type { Invocation } from '../invocation.ts';

/** With `--remote`, a keyless cluster is to let in the functions, and not whoever asks. */
export function identifierOf({ globals }: Invocation, context: CommandContext, document?: unknown): Identifier {
  return {
    identify: (cluster) => perform(context, identityJob, { cluster, document }),
    remote: globals.remote === true,
  };
}
