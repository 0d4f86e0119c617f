import type { Command } from 'commander';
import type { LeaveStep } from '../../shared/features/clusters/leave-preview.ts';
import type { Departure, LeaveOptions } from '../../shared/features/clusters/remove.ts';
import { printable } from '../../shared/model/errors.ts';
import { AWS_CLUSTER } from '../../shared/model/names.ts';
import { confirmByTyping, isTerminal } from '../input/terminal.ts';
import type { Result } from '../invocation.ts';
import { paragraphs, table } from '../output/style.ts';

// What `clusters remove` and `uninstall` share.

export interface LeavingFlags {
  confirm?: boolean;
  keep?: boolean;
  abandon?: boolean;
}

export function withLeavingFlags(command: Command): Command {
  return command
    .option('--confirm', 'do it without asking; in a pipe, nothing is done without this')
    .option('--keep', 'leave the secrets in AWS and in clusters, whose tokens then work until they expire')
    .option('--abandon', 'forget a cluster that cannot be cleaned up, and leave what is in it');
}

function stepTable(steps: readonly LeaveStep[]): string[] {
  return table(steps, {
    ACTION: ({ action }) => action,
    WHAT: ({ kind }) => kind,
    CLUSTER: ({ cluster }) => cluster,
    NAME: ({ name }) => name,
    DETAIL: ({ detail }) => detail,
  });
}

/** `word` is what a person types to confirm. */
export function leaveOptions({ confirm, keep, abandon }: LeavingFlags, word: string): LeaveOptions {
  return {
    keep,
    abandon,
    confirm: async (steps) => confirm === true || (isTerminal() && confirmByTyping(stepTable(steps), word)),
  };
}

export function departureResult(departure: Departure, { confirm }: LeavingFlags, done: string): Result {
  const { state, steps, unfinished, leftBehind } = departure;
  const asked = !confirm && isTerminal();
  const endings = {
    unconfirmed: asked ? 'Nothing was changed.' : 'Nothing was changed. Add --confirm to do this.',
    unfinished: unfinished.every(({ cluster }) => cluster === AWS_CLUSTER)
      ? 'Not finished. Run this again once that is over, or add --abandon to stop following those values.'
      : 'Not finished. Run this again when that is mended, or add --abandon if the cluster is gone for good.',
    done,
  };
  return {
    json: departure,
    text: paragraphs(
      asked ? [] : stepTable(steps),
      table(leftBehind, { 'LEFT BEHIND IN': ({ cluster }) => cluster, REASON: ({ reason }) => reason }),
      table(unfinished, { 'STILL LEAVING': ({ cluster }) => cluster, REASON: ({ reason }) => reason }),
      [printable(endings[state])],
    ),
    failing: state !== 'done',
  };
}
