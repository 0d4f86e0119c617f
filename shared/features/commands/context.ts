import type { PassResult } from '../../core/reconcile/close.ts';
import { drain, type DrainOptions } from '../../core/reconcile/drain.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { requestOutcome, submitRequest, type Answer, type RequestSpec, type Ticket } from './request.ts';

/** Who asks, in which deployment, and who then does the work. */
export interface CommandContext {
  deps: EngineDeps;
  /** For history: an AWS identity's ARN. */
  actor: string;
  onPass?: ((result: PassResult, waiting: number) => void) | undefined;
  onStall?: DrainOptions['onStall'];
  /** Waits for other workers to do the passes. Omitted: they are done in this process. */
  awaitPasses?: ((options: DrainOptions) => Promise<void>) | undefined;
}

export function work(
  { deps, actor, onPass, onStall, awaitPasses }: CommandContext,
  options: DrainOptions = {},
): Promise<void> {
  return awaitPasses
    ? awaitPasses({ onStall, ...options })
    : drain({ ...deps, runBy: actor }, { onPass, onStall, ...options });
}

/** Asks for something, and sees it through until it is done or cannot go on. `beside`: other clusters to serve meanwhile. */
export async function carryOut(
  context: CommandContext,
  scope: Ticket['scope'],
  spec: Omit<RequestSpec, 'actor'>,
  beside: readonly string[] = [],
): Promise<Answer> {
  const { deps, actor } = context;
  const ticket = { id: deps.newId(), scope };
  await submitRequest(deps, ticket, { ...spec, actor });
  await work(context, {
    clusters: [...scope.map(([cluster]) => cluster), ...beside],
    isDone: async () => (await requestOutcome(deps, ticket)).state !== 'pending',
  });
  return requestOutcome(deps, ticket);
}
