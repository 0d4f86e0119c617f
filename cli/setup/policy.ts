import { Option, type Command } from 'commander';
import { secretsRead } from '../../shared/config/secrets-read.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import { type Policies, policy, type Purpose, servePolicy } from '../../shared/features/policy/policy.ts';
import type { Pipelines } from '../../shared/features/policy/trust.ts';
import { InputError } from '../../shared/model/errors.ts';
import { readConfig } from '../input/options.ts';
import { action, examples } from '../invocation.ts';

type Options = Omit<Purpose, 'credential'> & Pipelines & { config?: string; serve?: boolean };

/** Given a file it reads no table, which may be made along with the role. */
async function forServe(context: CommandContext, document: unknown): Promise<Policies> {
  const { deps } = context;
  const config = document === undefined ? (await loadInventory(deps)).config : deps.compile(document);
  return servePolicy(
    context,
    config,
    secretsRead(config, deps.kinds).map(({ id }) => id),
  );
}

export function define(command: Command): void {
  command
    .argument('[credential]')
    .option('--cluster <name>', "only this cluster's value (default: every cluster's, now or later)")
    .option('--github <repo[:env]>', 'also trust this environment or refs/... of OWNER/REPO (default: the branch main)')
    .option('--gitlab <project[:ref]>', 'also trust this branch or refs/... of GROUP/PROJECT or an id (default: main)')
    .option('--plan', 'instead of a credential: the rights that `plan --remote` needs')
    .addOption(
      new Option('--serve', 'instead: the rights that `serve` needs').conflicts([
        'cluster',
        'github',
        'gitlab',
        'plan',
      ]),
    )
    .option('--config <file>', 'use this file instead of the current configuration')
    .addHelpText(
      'after',
      examples(
        'tokenwheel policy deployer --cluster prod --github acme/web:production',
        'tokenwheel policy deployer --gitlab acme/web:main',
        'tokenwheel policy --plan --github acme/platform:plan',
        'tokenwheel policy --serve --config tokenwheel.yaml',
      ),
    )
    .action(
      action(async (invocation, credential: string | undefined, { config, serve, ...options }: Options) => {
        if (serve && credential !== undefined) throw new InputError('--serve is for every credential. Name none.');
        const document = config === undefined ? undefined : (await readConfig(invocation, config)).document;
        const context = await invocation.open({ eager: false });
        const { notes, ...policies } = await (serve
          ? forServe(context, document)
          : policy(context, { credential, document, ...options }));
        for (const note of notes) invocation.progress.say(note);
        return { json: policies, text: [JSON.stringify(policies, undefined, 2)] };
      }),
    );
}
