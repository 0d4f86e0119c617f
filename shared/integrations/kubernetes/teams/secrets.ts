import { Occupied } from '../../../model/delivery.ts';
import { refText, type KubeObject } from '../../../model/kube.ts';
import { isOurs, MARK } from '../../../model/marks.ts';
import { isAccessNamespace, TEAM_ANNOTATION, teamFor, teamMarkOn } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { Memo } from '../../../ports/delivery.ts';
import { ACCOUNT_TOKEN_TYPE, BOOTSTRAP_TOKEN_TYPE } from '../secrets/schema.ts';
import { memoFor, stateOf } from '../secrets/state.ts';

// Within a team's namespaces: which Secrets are the team's to write, remove and read.

interface TeamPlace {
  namespace: string;
  name: string;
  team?: string | undefined;
}

/** These hold a login, to the cluster or to join it, that no limit of a team would narrow. */
const LOGIN_TYPES: readonly unknown[] = [ACCOUNT_TOKEN_TYPE, BOOTSTRAP_TOKEN_TYPE];

function isMarked(secret: KubeObject): boolean {
  return secret.metadata.labels?.[MARK.owner] !== undefined || stateOf(secret) !== undefined;
}

/** Whether a Secret was last written for this place's team, or like this place, for none. */
export function isOfSameTeam({ team }: TeamPlace, secret: KubeObject, memo: Memo | undefined): boolean {
  // `kubectl replace` takes every mark off a Secret, but it keeps the UID.
  return teamMarkOn(secret) === team || (!isMarked(secret) && memoFor({ memo }, secret) !== undefined);
}

/** Throws unless a team's entry may write here. `secret` is what is there, or what a spare has saved for it. */
export function refuseOthersPlace(place: TeamPlace, secret: KubeObject | undefined, memo: Memo | undefined): void {
  const { namespace, name, team } = place;
  if (team === undefined) return;
  // A Secret under such a name would pass for an anchor, or for the spare of someone else's.
  if (name.startsWith('tokenwheel-') || isAccessNamespace(namespace))
    throw new Occupied(`${refText(place)} is a name that tokenwheel keeps for itself. Choose another.`);
  if (!secret || isOfSameTeam(place, secret, memo)) return;
  const handOver = stateOf(secret)
    ? `, or have an administrator hand it over with \`kubectl annotate --overwrite -n ${namespace} secret ${name} ${TEAM_ANNOTATION}=${team}\``
    : '';
  throw new Occupied(
    `the Secret ${refText(place)} exists and is not the team ${team}'s. Choose another name${handOver}.`,
  );
}

/** Throws if a team's credential would read a login, or what was delivered for someone else. */
export function refuseOthersSource(context: ClusterContext, credential: string, secret: KubeObject): void {
  const team = teamFor(context.settings, credential)?.name;
  if (team === undefined) return;
  const title = `the Secret ${refText(secret.metadata)}`;
  if (LOGIN_TYPES.includes(secret.type))
    throw new Error(`${title} has the type ${String(secret.type)}, which is closed to teams. Name another.`);
  if (isMarked(secret) && !(isOurs(secret, context.deployment) && teamMarkOn(secret) === team))
    throw new Error(`tokenwheel keeps ${title} for someone else, so the team ${team} may not read it. Name another.`);
}
