import { findQueue } from '../adapters/aws/queue.ts';
import type { CommandContext } from '../features/commands/context.ts';
import { remotely } from '../features/remote/remote.ts';
import type { AwsOptions } from '../model/aws/calls.ts';

/** The same context, with the work left to the stack's functions or, where there is no stack, to `serve`. */
export async function openRemote(context: CommandContext, aws?: AwsOptions): Promise<CommandContext> {
  const queue = await findQueue(context.deps.deployment.name, aws);
  return remotely({ ...context, deps: { ...context.deps, queue } });
}
