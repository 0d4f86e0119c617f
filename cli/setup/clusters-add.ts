import type { Command } from 'commander';
import { addCluster, addClusterAsIs, type AddOptions } from '../../shared/features/clusters/add.ts';
import type { Added, Move } from '../../shared/features/clusters/register.ts';
import { timestamp } from '../../shared/model/duration.ts';
import { InputError, printable } from '../../shared/model/errors.ts';
import { selectContext } from '../../shared/model/formats/kubeconfig.ts';
import { identifierOf } from '../input/identifier.ts';
import { adminLogin, readKubeconfigs, storableLogin } from '../input/local-kubeconfig.ts';
import { collect, parseLabels } from '../input/options.ts';
import { confirmByTyping, isTerminal } from '../input/terminal.ts';
import { action, examples, type Invocation, type Result, withRemote } from '../invocation.ts';
import { rightsLines } from '../output/rights.ts';
import { addAll, type AddFlags } from './clusters-add-all.ts';

/** In a pipe there is nobody to ask, so only a context that was named counts as meant. */
async function mayMove(name: string, { from, to }: Move, { context, kubeconfig }: AddFlags): Promise<boolean> {
  if (!isTerminal() && context === undefined && kubeconfig === undefined)
    throw new InputError(
      `${name} leads to ${from}, and your current context to another cluster, at ${to}. Say which you mean with --context. Nothing was changed.`,
    );
  const question = [
    `${name} leads to ${from}. This kubeconfig leads to another cluster, at ${to}.`,
    'If you go ahead, the first is cleaned up like a cluster that has left: its tokens are revoked and its Secrets deleted.',
  ];
  return !isTerminal() || confirmByTyping(question.map(printable), name);
}

function tell({ progress }: Invocation, name: string, { former, warnings }: Added): void {
  for (const warning of warnings) progress.warn(warning);
  if (!former) return;
  const undo = `If that was the wrong context, add ${name} again with the right one before the sweep cleans it up.`;
  progress.warn(
    `${name} led to another cluster before, at ${former.server}. \`tokenwheel status\` lists its tokens as owed until they are revoked. ${undo}`,
  );
}

async function addOne(invocation: Invocation, name: string, flags: AddFlags): Promise<Result> {
  const { open, progress } = invocation;
  const labels = parseLabels(flags.label);
  const chosen = selectContext(await readKubeconfigs(flags.kubeconfig), flags.context);
  const login = flags.asIs ? storableLogin(chosen) : await adminLogin(chosen);
  const used = {
    context: chosen.name,
    server: flags.server ?? login.endpoint.server,
    user: undefined as string | undefined,
  };
  const options: AddOptions = {
    server: flags.server,
    confirm: (move) => mayMove(name, move, flags),
    onIdentity: (user) => (used.user = user),
  };
  const source = (): string =>
    printable(
      `Context ${used.context}, at ${login.endpoint.server}${used.user === undefined ? '' : `, as ${used.user}`}.`,
    );
  if (flags.asIs) {
    const added = await addClusterAsIs(await open(), name, login, labels, options);
    if (added.warning) progress.warn(added.warning);
    tell(invocation, name, added);
    const json = { name, labels: added.cluster.labels, ...used, former: added.former };
    return { json, text: [source(), `${name} is registered.`] };
  }
  const context = await open();
  const identifier = identifierOf(invocation, context);
  const { expiresAt, rights, ...added } = await addCluster(context, name, login, labels, { ...options, identifier });
  tell(invocation, name, added);
  const accessExpiresAt = expiresAt === undefined ? undefined : timestamp(expiresAt);
  const done =
    added.cluster.origin === 'configured'
      ? `${name} is configured, and tokenwheel logs in by IAM, so nothing was stored.`
      : `${name} is registered, with access of tokenwheel's own that renews itself.`;
  return {
    json: { name, labels: added.cluster.labels, ...used, accessExpiresAt, former: added.former, rights },
    text: [source(), done, ...rightsLines(rights)],
  };
}

function add(invocation: Invocation, name: string | undefined, flags: AddFlags): Promise<Result> {
  if (!flags.allContexts && name !== undefined) return addOne(invocation, name, flags);
  if (!flags.allContexts) throw new InputError('the cluster needs a name. Give one, or add --all-contexts.');
  if (name !== undefined || flags.server !== undefined)
    throw new InputError('--all-contexts takes each name and server from its context. Leave them out.');
  return addAll(invocation, flags);
}

export function defineAdd(command: Command): void {
  withRemote(command.command('add'), 'for a keyless cluster: let in the functions, and not your own AWS identity')
    .description("register a cluster, or repair tokenwheel's access to it and set its rights anew")
    .argument('[name]')
    .option(
      '--kubeconfig <file>',
      'an admin kubeconfig, used once; - for standard input (default: KUBECONFIG, or ~/.kube/config)',
    )
    .option('--context <name>', 'default: its current context; with --all-contexts, a pattern such as "prod-*"')
    .option('--all-contexts', 'one cluster for each context, named after it')
    .option('--server <url>', "where the functions reach it (default: the context's server)")
    .option('--label <key=value>', 'a label; may be repeated', collect)
    .option('--as-is', "store the kubeconfig's own identity, and set nothing up")
    .addHelpText(
      'after',
      examples(
        'tokenwheel clusters add prod --context prod-admin --label env=prod',
        'tokenwheel clusters add --all-contexts --context "*prod*" --label env=prod',
        'tokenwheel clusters add lab --kubeconfig lab.yaml --as-is',
      ),
    )
    .action(action(add));
}
