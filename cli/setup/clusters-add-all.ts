import { addClusters, type Addition } from '../../shared/features/clusters/add-many.ts';
import { clusterNamesOf } from '../../shared/features/clusters/context-names.ts';
import { matchesGlob } from '../../shared/lib/glob.ts';
import { groupBy } from '../../shared/lib/group.ts';
import { count } from '../../shared/lib/text.ts';
import type { Login } from '../../shared/model/cluster.ts';
import { InputError, suggest } from '../../shared/model/errors.ts';
import { contextNames, selectContext, type Kubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { firstCallAlone } from '../input/exec-plugin.ts';
import { identifierOf } from '../input/identifier.ts';
import { adminLogin, readKubeconfigs, storableLogin } from '../input/local-kubeconfig.ts';
import { parseLabels } from '../input/options.ts';
import { confirmByTyping, isTerminal } from '../input/terminal.ts';
import type { Invocation, Result } from '../invocation.ts';
import { rightsLines } from '../output/rights.ts';
import { paragraphs, table } from '../output/style.ts';

export interface AddFlags {
  kubeconfig?: string;
  context?: string;
  allContexts?: boolean;
  server?: string;
  label?: string[];
  asIs?: boolean;
}

interface Entry {
  context: string;
  /** Undefined if it has none of its own. */
  name: string | undefined;
  server: string | undefined;
}

function serverIn(configs: readonly Kubeconfig[], context: string): string | undefined {
  try {
    return selectContext(configs, context).cluster.server;
  } catch {
    // It is reported in its turn.
    return undefined;
  }
}

/** Names are settled over the whole file, so that a pattern does not change them. */
function entriesIn(configs: readonly Kubeconfig[], pattern: string): Entry[] {
  const contexts = contextNames(configs);
  const entries = [...clusterNamesOf(contexts)]
    .filter(([context, name = context]) => [context, name].some((text) => matchesGlob(pattern, text)))
    .map(([context, name]) => ({ context, name, server: serverIn(configs, context) }));
  if (entries.length > 0) return entries;
  throw new InputError(`no context matches "${pattern}". ${suggest('', contexts)}`);
}

async function confirm(entries: readonly Entry[]): Promise<void> {
  const list = table(entries, {
    NAME: ({ name }) => name,
    CONTEXT: ({ context }) => context,
    SERVER: ({ server }) => server,
  });
  if (isTerminal() && !(await confirmByTyping(list, 'yes'))) throw new InputError('no cluster was added.');
}

/** Clusters that have had the same done to their rights share a paragraph. */
function rightsParagraphs(additions: readonly Addition[]): string[][] {
  const alike = groupBy(additions, ({ rights }) => rightsLines(rights).join('\n'));
  return [...alike].map(([text, some]) =>
    text ? [`${some.map(({ name }) => name).join(', ')}:`, ...text.split('\n')] : [],
  );
}

export async function addAll(invocation: Invocation, flags: AddFlags): Promise<Result> {
  const { open, progress } = invocation;
  const labels = parseLabels(flags.label);
  const configs = await readKubeconfigs(flags.kubeconfig);
  const entries = entriesIn(configs, flags.context ?? '*');
  const deployment = await open();
  await confirm(entries);
  const runPlugin = firstCallAlone();
  const candidates = entries.map(({ context, name }) => ({
    name: name ?? 'unnamed',
    async login(): Promise<Login> {
      if (name === undefined)
        throw new InputError(`the context "${context}" gives no name of its own. Add it alone, with --context.`);
      const chosen = selectContext(configs, context);
      return flags.asIs ? storableLogin(chosen) : adminLogin(chosen, runPlugin);
    },
  }));
  let done = 0;
  const onEach = ({ name, outcome }: Addition): void =>
    progress.say(`[${++done}/${entries.length}] ${name}: ${outcome}`);
  const additions = await addClusters(deployment, candidates, {
    labels,
    asIs: flags.asIs,
    identifier: identifierOf(invocation, deployment),
    onEach,
  });

  const clusters = additions.map((addition, index) => ({ ...entries[index], ...addition }));
  for (const { name, warnings } of clusters) for (const warning of warnings) progress.warn(`${name}: ${warning}`);
  const failed = clusters.filter(({ outcome }) => outcome === 'failed').length;
  const rows = table(clusters, {
    NAME: ({ name }) => name,
    RESULT: ({ outcome }) => outcome,
    RIGHTS: ({ rights }) => rights?.mode,
    CONTEXT: ({ context }) => context,
    SERVER: ({ server }) => server,
    REASON: ({ reason }) => reason,
  });
  const again = failed > 0 ? ' Fix the rest, and run this again.' : '';
  const summary = `Registered: ${clusters.length - failed} of ${count(clusters.length, 'cluster')}.${again}`;
  return { json: { clusters }, text: paragraphs(rows, ...rightsParagraphs(additions), [summary]), failing: failed > 0 };
}
