import { loadInventory, type Inventory } from '../../core/members/inventory.ts';
import { inventoryUnder } from '../../core/members/refresh.ts';
import { hostsOf } from '../../core/wanted/slots.ts';
import { InputError, suggest } from '../../model/errors.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { Config } from '../../ports/config.ts';
import type { FormatArn, IamStatement } from '../../ports/integration.ts';
import type { CommandContext } from '../commands/context.ts';
import { planningStatements } from './planning.ts';
import { readingStatements, type PolicyScope } from './reading.ts';
import { servingStatements } from './serving.ts';
import { trustsOf, type Pipelines } from './trust.ts';

/** What a pipeline's role is for: one credential, or `plan`. */
export interface Purpose {
  credential?: string | undefined;
  cluster?: string | undefined;
  plan?: boolean | undefined;
}

interface PolicyDocument {
  Version: '2012-10-17';
  Statement: object[];
}

export interface Policies {
  permissionsPolicy: PolicyDocument;
  /** Omitted if no CI job was named. */
  trustPolicy?: PolicyDocument | undefined;
  notes: string[];
}

/** For the command line and the construct alike. */
export function statementsFor(scope: PolicyScope, { credential, cluster, plan }: Purpose): IamStatement[] {
  if (!plan && credential !== undefined) return readingStatements(scope, { credential, cluster });
  if (plan && (credential ?? cluster) === undefined) return planningStatements(scope);
  throw new InputError('a role either reads one credential or runs `plan`. Name a credential, or ask for plan alone.');
}

/** A policy for a mistyped cluster would be valid, and would read nothing. */
function requireSlot(inventory: Inventory, credential: string, cluster: string): void {
  const hosts = hostsOf(inventory, credential).map(({ name }) => name);
  if (hosts.includes(AWS_CLUSTER))
    throw new InputError(`"${credential}" is in no cluster, and has one mirror. Leave out --cluster.`);
  if (!hosts.includes(cluster))
    throw new InputError(`"${credential}" has no slot in ${cluster}. ${suggest(cluster, hosts)}`);
}

function documentOf(statements: object[]): PolicyDocument {
  return { Version: '2012-10-17', Statement: statements.map((statement) => ({ Effect: 'Allow', ...statement })) };
}

function permissionsOf(statements: readonly IamStatement[]): PolicyDocument {
  return documentOf(
    statements.map(({ actions, resources, conditions }) => ({
      Action: actions,
      Resource: resources,
      ...(conditions && { Condition: conditions }),
    })),
  );
}

function arnsOf({ deps: { deployment }, actor }: CommandContext): FormatArn {
  const partition = /^arn:([\w-]+):/.exec(actor)?.[1] ?? 'aws';
  return ({ service, resource, region = deployment.region, account = deployment.account }) =>
    `arn:${partition}:${service}:${region}:${account}:${resource}`;
}

/** `secretsRead`: the names and ARNs of those that the configuration reads. */
export function servePolicy(context: CommandContext, config: Config, secretsRead: readonly string[]): Policies {
  const { deployment, kinds } = context.deps;
  const statements = servingStatements({ name: deployment.name, config, arn: arnsOf(context) }, kinds, secretsRead);
  const note = 'Print it again when the configuration names another secret, or another role to assume.';
  return { permissionsPolicy: permissionsOf(statements), notes: [note] };
}

/** The two policies of a pipeline's role, under this configuration or the one in force. Reads only. */
export async function policy(
  context: CommandContext,
  { document, ...asked }: Purpose & Pipelines & { document?: unknown },
): Promise<Policies> {
  const [{ deps }, arn] = [context, arnsOf(context)];
  const trusts = trustsOf(arn, asked);
  const inventory = await (document === undefined ? loadInventory(deps) : inventoryUnder(deps, document));
  const { credential, cluster } = asked;
  if (credential !== undefined && !inventory.applied)
    throw new InputError('no configuration has been applied. Run `tokenwheel apply FILE`, or add --config FILE.');
  const ifUnknown = document === undefined ? 'For one that is not applied yet, add --config FILE.' : undefined;
  const statements = statementsFor({ name: deps.deployment.name, config: inventory.config, arn, ifUnknown }, asked);
  if (credential !== undefined && cluster !== undefined) requireSlot(inventory, credential, cluster);
  const assuming = trusts.map(({ provider, conditions }) => ({
    Principal: { Federated: provider },
    Action: 'sts:AssumeRoleWithWebIdentity',
    Condition: conditions,
  }));
  return {
    permissionsPolicy: permissionsOf(statements),
    trustPolicy: assuming.length > 0 ? documentOf(assuming) : undefined,
    notes: trusts.flatMap(({ notes }) => notes),
  };
}
