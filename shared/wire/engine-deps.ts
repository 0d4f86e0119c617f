import type { Row } from '../ports/services/table.ts';
import { callerIdentity } from '../adapters/aws/identity.ts';
import { dynamoTable } from '../adapters/aws/table.ts';
import { HEADS } from '../core/store/documents.ts';
import { SECOND } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import { deploymentNameSchema, deploymentOf } from '../model/names.ts';
import type { EngineDeps } from '../ports/services/deps.ts';
import type { Table } from '../ports/services/table.ts';
import { withAdapters } from './adapters.ts';
import { openStoreDeps, type StoreDepsOptions } from './store-deps.ts';

export interface EngineDepsOptions extends StoreDepsOptions {
  /** Omitted: `TOKENWHEEL_NAME`, or `tokenwheel`. */
  name?: string | undefined;
  /** The inventory is about to be needed. */
  eager?: boolean | undefined;
}

/** Starts the read with which the inventory's begins, for whoever asks for that first and at once. */
function readingAhead(table: Table): Table {
  let ahead: Promise<{ rows: Row[]; at: number } | undefined> | undefined = table.query(HEADS).then(
    (rows) => ({ rows, at: performance.now() }),
    () => undefined,
  );
  return {
    ...table,
    async query(partition, range) {
      const started = partition === HEADS ? ahead : undefined;
      if (started) ahead = undefined;
      const read = await started;
      return read && performance.now() < read.at + SECOND ? read.rows : table.query(partition, range);
    },
  };
}

/** A deployment as the caller's AWS identity sees it. */
export async function openEngineDeps(options: EngineDepsOptions = {}): Promise<{ deps: EngineDeps; actor: string }> {
  const name = options.name ?? (process.env.TOKENWHEEL_NAME || 'tokenwheel');
  const fault = deploymentNameSchema.safeParse(name).error;
  if (fault) throw new InputError(fault.issues[0]?.message);
  const table = options.eager ? readingAhead(dynamoTable(name, options.aws)) : undefined;
  const { account, region, arn } = await callerIdentity(options.aws);
  return {
    deps: withAdapters(openStoreDeps(deploymentOf(name, account, region), { ...options, table }), options.aws),
    actor: arn,
  };
}
