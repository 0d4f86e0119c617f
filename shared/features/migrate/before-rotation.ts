import type { Cluster, Login } from '../../model/cluster.ts';
import { isRefused } from '../../model/errors.ts';
import { refText, type KubeObject } from '../../model/kube.ts';
import type { DeliveryStatus } from '../../model/status.ts';
import type { KeptLogin } from '../../ports/login-keeper.ts';
import { locate, type Location } from './locate.ts';
import type { Step } from './step.ts';
import { ownLogin, type Survey } from './survey.ts';
import { accountIn, holderOf, listTokenSecrets, markOn, tokenIn } from './token-secret.ts';

// The next step for a Secret that still holds a legacy token.

type LegacyLogin = KeptLogin & { token: string };

/**
 * The account comes from the cluster's own Secret with this very token. By the token's word alone, whoever can write to
 * the hub could have tokenwheel mint for an account that they never held.
 */
function proofIn(cluster: string, listed: KubeObject[], token: string): { source: KubeObject; account: string } {
  const source = listed.find((each) => !each.metadata.deletionTimestamp && tokenIn(each) === token);
  const account = source && accountIn(source);
  if (source && account) return { source, account };
  throw new Error(
    `no service-account token Secret in ${cluster} holds its token, so that is revoked or is another cluster's. Fix or delete the Secret.`,
  );
}

export function needsAdministrator(cluster: string): string {
  return `its token may not set up tokenwheel's access. Run \`tokenwheel clusters add ${cluster}\` with an administrator's kubeconfig, and then this again.`;
}

async function forNewCluster(
  { inventory: { config } }: Survey,
  { name, login, kube }: Exclude<Location, { member: Cluster }>,
  token: string,
): Promise<Step> {
  const listed = await listTokenSecrets(kube).catch((error: unknown) => {
    throw isRefused(error, 403) ? new Error(needsAdministrator(name)) : error;
  });
  const selecting = [...config.credentials.values(), ...config.deliveries]
    .filter(({ picks }) => picks?.({ name, labels: {} }))
    .map((declaration) => declaration.name);
  return {
    next: 'takeOver',
    cluster: name,
    ...proofIn(name, listed, token),
    token,
    login,
    reason: `add ${name} to the fleet with this login, and mark its token's Secret`,
    warnings: selecting.length > 0 ? [`once in the fleet, ${name} is selected by ${selecting.join(', ')}.`] : [],
  };
}

/** The login to take over with, if tokenwheel's own way in is the token that is to go. */
async function borrowedLogin(survey: Survey, member: Cluster, token: string): Promise<Login | undefined> {
  const login = await ownLogin(survey, member);
  if (login.token !== token) return undefined;
  if (member.origin !== 'configured') return login;
  throw new Error(
    `tokenwheel itself reaches ${member.name} with this token. Take it out of \`clusters\` in the configuration, or give it another login there.`,
  );
}

function whileDeclared(cluster: string, { name, state, reason, sourceCluster }: DeliveryStatus): string {
  if (sourceCluster !== cluster)
    throw new Error(
      `it leads to ${cluster}, but "${name}" fills it from ${sourceCluster ?? 'no cluster'}. Correct that.`,
    );
  if (state === 'failing') throw new Error(`"${name}" cannot be delivered: ${reason ?? ''}`);
  return `"${name}" has not replaced its token yet. A stack does within a minute, or \`tokenwheel run\` now.`;
}

export async function stepBeforeRotation(
  survey: Survey,
  secret: KubeObject,
  kept: LegacyLogin,
  delivery: DeliveryStatus | undefined,
): Promise<Step> {
  if (secret.immutable === true)
    throw new Error('it is immutable, so each rotation would delete it for a moment. Make it anew without that.');
  const location = await locate(survey, secret, kept);
  if (!('member' in location)) return forNewCluster(survey, location, kept.token);

  const { member } = location;
  const cluster = member.name;
  if (member.leaving) throw new Error(`${cluster} is leaving the fleet. Run this again once it has gone.`);
  const context = await survey.enter(cluster, kept.token);
  const listed = await context.once('token Secrets', () => listTokenSecrets(context.kube));
  const legacy = { cluster, token: kept.token, ...proofIn(cluster, listed, kept.token) };
  const login = await borrowedLogin(survey, member, kept.token);
  if (login) {
    const reason = `give tokenwheel access of its own to ${cluster}, and mark this token's Secret`;
    return { next: 'takeOver', ...legacy, login, reason };
  }
  if (markOn(legacy.source, holderOf(survey.deps.deployment, survey.hub, secret)) !== 'held')
    return { next: 'takeOver', ...legacy, reason: `mark ${refText(legacy.source.metadata)} as the token to replace` };
  if (delivery) return { next: 'wait', ...legacy, reason: whileDeclared(cluster, delivery) };
  return { next: 'configure', ...legacy, reason: 'add the configuration below to yours' };
}
