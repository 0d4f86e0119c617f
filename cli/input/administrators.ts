// `--kubeconfig` for the commands that look further than a confined login may.
import type { Command } from 'commander';
import type { CommandContext } from '../../shared/features/commands/context.ts';
import type { Login } from '../../shared/model/cluster.ts';
import { InputError, unlessInvalid } from '../../shared/model/errors.ts';
import { contextNames, selectContext } from '../../shared/model/formats/kubeconfig.ts';
import type { Invocation } from '../invocation.ts';
import { firstCallAlone } from './exec-plugin.ts';
import { adminLogin, readKubeconfigs } from './local-kubeconfig.ts';

export interface AdminFlags {
  kubeconfig?: string | undefined;
  context?: string | undefined;
}

export function withAdministrators(command: Command): Command {
  return command
    .option('--kubeconfig <file>', "an admin kubeconfig, for what tokenwheel's own login may not see")
    .option('--context <name>', 'default: for each cluster, the context with its server, or else the current one');
}

/** Opens the deployment with those logins at hand. A context's plugin runs only when its cluster is visited. */
export async function openAsAdministrator(
  { open, globals }: Invocation,
  { kubeconfig, context }: AdminFlags,
): Promise<CommandContext> {
  if (kubeconfig === undefined && context === undefined) return open();
  if (globals.remote) throw new InputError('a kubeconfig stays on this machine. Leave out --remote.');
  const configs = await readKubeconfigs(kubeconfig);
  const chosen = context === undefined ? unlessInvalid(() => selectContext(configs)) : selectContext(configs, context);
  const others =
    context === undefined ? contextNames(configs).map((name) => unlessInvalid(() => selectContext(configs, name))) : [];
  const [runPlugin, logins] = [firstCallAlone(), new Map<string, Promise<Login>>()];
  const administrators = async (server: string): Promise<Login[]> => {
    const found = [chosen, ...others].find((each) => each?.cluster.server === server) ?? chosen;
    if (!found) return [];
    const login = logins.get(found.name) ?? adminLogin(found, runPlugin);
    logins.set(found.name, login);
    return [await login];
  };
  const opened = await open();
  return { ...opened, deps: { ...opened.deps, administrators } };
}
