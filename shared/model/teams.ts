import { matchesGlob } from '../lib/glob.ts';
import type { KubeObject } from './kube.ts';
import { inboxSecretName } from './messages/inbox.ts';
import { clusterSecretName, type Deployment, type Labels, loginSecretName } from './names.ts';
import type { Settings, Team } from './settings.ts';

// The limits of a team that only a pass can judge, since they depend on what exists already.

/** On an object in a cluster: the team that it was made for. It is stored, so it never changes. */
export const TEAM_ANNOTATION = 'tokenwheel.dev/team';

/** The team to which a credential or a delivery of this name belongs. */
export function teamFor({ teams }: Pick<Settings, 'teams'>, name: string): Team | undefined {
  return teams.find((team) => name.startsWith(`${team.name}-`));
}

export function teamMark(team: string | undefined): Labels {
  return team === undefined ? {} : { [TEAM_ANNOTATION]: team };
}

export function teamMarkOn({ metadata }: KubeObject): string | undefined {
  return metadata.annotations?.[TEAM_ANNOTATION];
}

/** Whether one entry may take the place of another. An administrator's may take anyone's, and a team's only its own. */
export function maySucceed(settings: Pick<Settings, 'teams'>, heir: string, former: string): boolean {
  const team = teamFor(settings, heir);
  return !team || team === teamFor(settings, former);
}

/** Whether this is a team's entry, and the credential someone else's. */
export function isLentTo(settings: Pick<Settings, 'teams'>, entry: string, credential: string): boolean {
  return !maySucceed(settings, entry, credential);
}

export function hasNamespace({ namespaces }: Pick<Team, 'namespaces'>, namespace: string): boolean {
  return namespaces.some((pattern) => matchesGlob(pattern, namespace));
}

export function mayDeliver({ name, from }: Team, credential: string): boolean {
  return credential.startsWith(`${name}-`) || from.includes(credential);
}

/** Where a deployment keeps its account in a cluster. No glob opens it to a team. */
export function isAccessNamespace(namespace: string): boolean {
  return /^tokenwheel-[\da-f]{16}$/.test(namespace);
}

/** Where a deployment keeps logins, offers to join and everyone's mirrors. No `secretPrefix` opens these to a team. */
export function reservedPrefixOf({ name }: Deployment, secret: string): string | undefined {
  const prefixes = [
    clusterSecretName(name, ''),
    loginSecretName(name, ''),
    inboxSecretName(name, ''),
    `${name}/credentials/`,
  ];
  return prefixes.find((prefix) => secret.startsWith(prefix));
}

/** The team to which a credential or a delivery of this name belongs. */
export function teamOf({ teams }: { teams: readonly string[] }, name: string): string | undefined {
  return teams.find((team) => name.startsWith(`${team}-`));
}
