import type { Command } from 'commander';
import { createTable } from '../../shared/adapters/aws/create-table.ts';
import { action, examples } from '../invocation.ts';

export function define(command: Command): void {
  command.addHelpText('after', examples('tokenwheel init --name staging')).action(
    action(async ({ open }) => {
      const { name, region } = (await open({ eager: false })).deps.deployment;
      const created = await createTable(name);
      return {
        json: { name, region, created },
        text: [`The table ${name} ${created ? 'was created' : 'is there already'} in ${region}.`],
      };
    }),
  );
}
