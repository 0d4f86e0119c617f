import { namingDeployment, namingDeploymentIn } from '../shared/core/status/advice.ts';
import { loadStatus } from '../shared/core/status/load.ts';
import { run } from '../shared/features/apply/run.ts';
import type { CommandContext } from '../shared/features/commands/context.ts';
import { rotate } from '../shared/features/credentials/orders.ts';
import { history, type HistoryFilter } from '../shared/features/history/history.ts';
import { InputError } from '../shared/model/errors.ts';
import type { HistoryEvent } from '../shared/model/history.ts';
import type { DeliveryStatus, SlotStatus, Status } from '../shared/model/status.ts';
import { openEngineDeps } from '../shared/wire/engine-deps.ts';
import { openRemote } from '../shared/wire/remote.ts';
import type { DeploymentOptions } from './options.ts';

export interface ConnectOptions extends DeploymentOptions {
  /** Have the deployed functions do the work, so that this process needs no route to a cluster. */
  remote?: boolean | undefined;
}

export interface RotateOptions {
  /** Omitted: every cluster that it is in. */
  cluster?: string | undefined;
  /** Revoke earlier generations at once. */
  revokeNow?: boolean | undefined;
  /** For history. */
  reason?: string | undefined;
}

export interface Rotation {
  state: 'pending' | 'done' | 'failing';
  slots: SlotStatus[];
  deliveries: DeliveryStatus[];
  unreached: { cluster: string; reason: string }[];
}

/** The commands of the same names, each giving what it prints with `--json`. They need `grantOperate`. */
export interface Client {
  status: () => Promise<Status>;
  /** Times are epoch milliseconds. */
  history: (filter?: HistoryFilter) => Promise<HistoryEvent[]>;
  run: (options?: { resync?: boolean | undefined }) => Promise<Status>;
  rotate: (credential: string, options?: RotateOptions) => Promise<Rotation>;
}

export async function openClient({ name, aws, remote }: ConnectOptions): Promise<Client> {
  const local = await openEngineDeps({ name, aws });
  const context: CommandContext = remote ? await openRemote(local, aws) : local;
  const { name: deployment } = context.deps.deployment;
  const advising = async <T extends object>(work: Promise<T>): Promise<T> => {
    try {
      return namingDeploymentIn(await work, deployment);
    } catch (error) {
      if (error instanceof InputError) error.message = namingDeployment(error.message, deployment);
      throw error;
    }
  };
  return {
    status: () => advising(loadStatus(context.deps)),
    history: (filter) => history(context.deps, filter),
    run: (options) => advising(run(context, options)),
    rotate: (credential, options) => advising(rotate(context, { ...options, credential })),
  };
}
