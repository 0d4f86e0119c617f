import type { Command } from 'commander';
import { policy, type Purpose } from '../../shared/features/policy/policy.ts';
import type { Pipelines } from '../../shared/features/policy/trust.ts';
import { readConfig } from '../input/options.ts';
import { action, examples } from '../invocation.ts';

type Options = Omit<Purpose, 'credential'> & Pipelines & { config?: string };

export function define(command: Command): void {
  command
    .argument('[credential]')
    .option('--cluster <name>', "only this cluster's value (default: every cluster's, now or later)")
    .option('--github <repo[:env]>', 'also trust this environment or refs/... of OWNER/REPO (default: the branch main)')
    .option('--gitlab <project[:ref]>', 'also trust this branch or refs/... of GROUP/PROJECT or an id (default: main)')
    .option('--plan', 'instead of a credential: the rights that `plan --remote` needs')
    .option('--config <file>', 'use this file instead of the current configuration')
    .addHelpText(
      'after',
      examples(
        'tokenwheel policy deployer --cluster prod --github acme/web:production',
        'tokenwheel policy deployer --gitlab acme/web:main',
        'tokenwheel policy --plan --github acme/platform:plan',
      ),
    )
    .action(
      action(async (invocation, credential: string | undefined, { config, ...options }: Options) => {
        const document = config === undefined ? undefined : (await readConfig(invocation, config)).document;
        const { notes, ...policies } = await policy(await invocation.open(), { credential, document, ...options });
        for (const note of notes) invocation.progress.say(note);
        return { json: policies, text: [JSON.stringify(policies, undefined, 2)] };
      }),
    );
}
