import { refText, SERVICE_ACCOUNT, type KubeObject, type ObjectRef } from '../../../model/kube.ts';
import { isOurs } from '../../../model/marks.ts';
import type { Team } from '../../../model/settings.ts';
import { teamMarkOn } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';

// `create: true` does not make an account a team's: one of that name may be there already, with rights of its own.

export function isMadeFor(context: ClusterContext, team: Team, object: KubeObject | undefined): boolean {
  return object !== undefined && isOurs(object, context.deployment) && teamMarkOn(object) === team.name;
}

/** Whether the team may mint for this account and bind it. `found` is the account as the cluster has it. */
export function mayUse(
  context: ClusterContext,
  team: Team,
  account: ObjectRef,
  found: KubeObject | undefined,
): boolean {
  return team.accounts.includes(refText(account)) || isMadeFor(context, team, found);
}

export function othersAccountText(team: Team, account: ObjectRef): string {
  return `the service account ${refText(account)} was not created for the team ${team.name}`;
}

/** Throws unless the account, as it is right now, is the team's to use. */
export async function requireTeamsAccount(
  context: ClusterContext,
  team: Team | undefined,
  account: ObjectRef,
): Promise<void> {
  if (!team || team.accounts.includes(refText(account))) return;
  const found = await context.kube.get(SERVICE_ACCOUNT, { namespace: account.namespace, name: account.name });
  if (isMadeFor(context, team, found)) return;
  if (!found) throw new Error(`the service account ${refText(account)} does not exist. Set create: true.`);
  throw new Error(
    `${othersAccountText(team, account)}. Choose another name, or have an administrator list it in teams.${team.name}.accounts. Any token or binding that it has for it goes with \`tokenwheel sweep --confirm\`.`,
  );
}
