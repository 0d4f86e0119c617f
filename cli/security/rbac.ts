import type { Command } from 'commander';
import { rbac } from '../../shared/features/check/rbac.ts';
import { identityJob } from '../../shared/features/check/trust.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { collect, parseLabels, readConfig } from '../input/options.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { manifestText } from '../output/manifest.ts';

interface Options {
  minimal?: boolean;
  audit?: boolean;
  config?: string;
  label?: string[];
}

export function define(command: Command): void {
  withRemote(command)
    .argument('<cluster>')
    .option('--minimal', 'just the rights that the configuration needs there')
    .option('--audit', 'with --minimal: also what `audit` needs, which is to list every Secret')
    .option('--config <file>', 'use this file instead of the current configuration')
    .option('--label <key=value>', 'a label of a cluster that is still to be added; may be repeated', collect)
    .addHelpText(
      'after',
      examples(
        'tokenwheel rbac prod --minimal | kubectl apply -f -',
        'tokenwheel rbac new --minimal --label env=prod --config tokenwheel.yaml',
      ),
    )
    .action(
      action(async (invocation, cluster: string, { config, label, ...options }: Options) => {
        const document = config === undefined ? undefined : (await readConfig(invocation, config)).document;
        const context = await invocation.open();
        const identify = invocation.globals.remote
          ? () => perform(context, identityJob, { cluster, document })
          : undefined;
        const asked = { cluster, labels: parseLabels(label), document, identify, ...options };
        const { manifests, warning } = await rbac(context.deps, asked);
        if (warning) invocation.progress.warn(warning);
        return { json: { apiVersion: 'v1', kind: 'List', items: manifests }, text: manifests.map(manifestText) };
      }),
    );
}
