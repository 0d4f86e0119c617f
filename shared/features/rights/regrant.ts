// `clusters add` for a configured cluster that is reached by IAM. There is no login to store, so it only sets the rights.
import type { Inventory } from '../../core/members/inventory.ts';
import { loginOf } from '../../core/members/reach.ts';
import { loadAllStates } from '../../core/members/states.ts';
import type { Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { holderOf } from '../../model/access.ts';
import type { Cluster, Login } from '../../model/cluster.ts';
import { MINUTE } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import type { Labels } from '../../model/names.ts';
import { connectorOf, type Kinds } from '../../ports/integration.ts';
import { identityJob, requireSameCluster } from '../check/trust.ts';
import { installPatiently } from '../clusters/enrol.ts';
import type { CommandContext } from '../commands/context.ts';
import { note } from '../history/history.ts';
import type { Installed } from './install.ts';
import { type Identifier, subjectFor } from './subject.ts';
import { rightsFor } from './wanted.ts';

export function isReachedByIam(kinds: Kinds, cluster: Cluster | undefined): cluster is Cluster {
  const connector = cluster?.origin === 'configured' ? connectorOf(kinds, cluster.access) : undefined;
  return (connector?.federation ?? connector?.byGroup) !== undefined;
}

export async function regrant(
  context: CommandContext,
  inventory: Inventory,
  cluster: Cluster,
  admin: Login,
  { labels, identifier }: { labels: Labels; identifier?: Identifier | undefined },
): Promise<{ rights: Installed; warnings: string[] }> {
  const { deps, actor } = context;
  const { name } = cluster;
  const { settings } = inventory.config;
  if (Object.entries(labels).some(([key, value]) => cluster.labels[key] !== value))
    throw new InputError(`"${name}" is a configured cluster, with its labels in the configuration. Leave --label out.`);
  requireSameCluster(name, (await loginOf(deps, inventory, cluster, deps.clock.timeout(MINUTE))).endpoint, admin);
  const minimal = settings.rights === 'minimal';
  const local = { identify: () => identityJob.run(context, { cluster: name }), remote: false };
  const { subject, warning } = await subjectFor(deps, cluster, true, identifier ?? local);
  const rights = minimal
    ? rightsFor(deps, inventory, await loadAllStates(deps, inventory), { name, holder: holderOf(subject) })
    : undefined;
  const installed = await installPatiently(deps, admin, { subject, rights, labels: settings.labels });
  const reason = `its rights are ${installed.mode}`;
  const resync: Request = { id: 'registered', at: deps.clock.now(), actor, reason, action: 'sync' };
  await submitRequests(deps, new Map([[name, resync]]));
  await note(context, { action: 'granted', cluster: name, reason });
  return { rights: installed, warnings: warning ? [warning] : [] };
}
