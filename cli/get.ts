import type { Command } from 'commander';
import { fieldIn, getValue } from '../shared/commands/get.ts';
import { action, examples } from './invocation.ts';

export function define(command: Command): void {
  command
    .argument('<credential>')
    .option('--cluster <name>', 'the cluster, if it has slots in several')
    .option('--field <key>', 'just this field, exactly as it is')
    .addHelpText('after', examples('tokenwheel get deployer --cluster prod --field kubeconfig > deployer.kubeconfig'))
    .action(
      action(async ({ open }, credential: string, { cluster, field }: { cluster?: string; field?: string }) => {
        const value = await getValue((await open()).world, { credential, cluster });
        if (field === undefined) return { json: value.stored, text: [JSON.stringify(value.stored, undefined, 2)] };
        const one = fieldIn(value, field);
        if (typeof one !== 'string')
          return { json: { [`${field}:base64`]: Buffer.from(one).toString('base64') }, text: one };
        return { json: { [field]: one }, text: process.stdout.isTTY ? [one] : Buffer.from(one) };
      }),
    );
}
