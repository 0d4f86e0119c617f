import { Option, type Command } from 'commander';
import { authenticationConfiguration, identityJob } from '../../shared/features/check/trust.ts';
import { perform } from '../../shared/features/remote/jobs.ts';
import { readConfig } from '../input/options.ts';
import { action, examples, withRemote } from '../invocation.ts';
import { manifestText } from '../output/manifest.ts';

const OIDC_FLAGS =
  'An API server does not start with both --authentication-config and --oidc-* flags. Move any such flags into this file first, as another entry under `jwt`.';

export function define(command: Command): void {
  withRemote(command)
    .argument('<cluster>')
    .option('--config <file>', 'use this file instead of the current configuration')
    .addOption(
      new Option('--api-version <version>', 'v1beta1 for Kubernetes 1.30 to 1.33')
        .choices(['v1', 'v1beta1'])
        .default('v1'),
    )
    .addHelpText('after', examples('tokenwheel trust onprem --config tokenwheel.yaml > authentication.yaml'))
    .action(
      action(async (invocation, cluster: string, { config, apiVersion }: { config?: string; apiVersion: string }) => {
        const document = config === undefined ? undefined : (await readConfig(invocation, config)).document;
        const identity = await perform(await invocation.open(), identityJob, { cluster, document });
        const configuration = authenticationConfiguration(identity, apiVersion);
        invocation.progress.say(OIDC_FLAGS);
        return { json: configuration, text: [manifestText(configuration)] };
      }),
    );
}
