import { callerIdentity } from '../adapters/aws/identity.ts';
import { InputError } from '../model/errors.ts';
import { deploymentNameSchema, deploymentOf } from '../model/names.ts';
import type { EngineDeps } from '../ports/services/deps.ts';
import { withAdapters } from './adapters.ts';
import { openStoreDeps, type StoreDepsOptions } from './store-deps.ts';

export interface EngineDepsOptions extends StoreDepsOptions {
  /** Omitted: `TOKENWHEEL_NAME`, or `tokenwheel`. */
  name?: string | undefined;
}

/** A deployment as the caller's AWS identity sees it. */
export async function openEngineDeps(options: EngineDepsOptions = {}): Promise<{ deps: EngineDeps; actor: string }> {
  const name = options.name ?? (process.env.TOKENWHEEL_NAME || 'tokenwheel');
  const fault = deploymentNameSchema.safeParse(name).error;
  if (fault) throw new InputError(fault.issues[0]?.message);
  const { account, region, arn } = await callerIdentity(options.aws);
  return { deps: withAdapters(openStoreDeps(deploymentOf(name, account, region), options), options.aws), actor: arn };
}
