import { refText, type KubeObject } from '../../model/kube.ts';
import type { DeliveryStatus, Status } from '../../model/status.ts';
import { clusterNamed } from '../commands/select.ts';
import { accountOf } from '../leaks/audit-logins.ts';
import { copiesIn } from './copies.ts';
import type { Step } from './step.ts';
import { ownLogin, type Survey } from './survey.ts';
import { accountIn, bearerOf, holderOf, listTokenSecrets, markOn, otherHolders, tokenIn } from './token-secret.ts';

// The next step for a Secret that holds a token of ours.

export interface Rotated {
  token: string;
  generation: string;
  delivery: DeliveryStatus & { sourceCluster: string };
}

/** What is still missing, of the slot's value in force and of every delivery's receipt for it. */
function missingReceipt({ slots, deliveries }: Status, { generation, delivery }: Rotated): string | undefined {
  const { credential = '', sourceCluster } = delivery;
  const slot = slots.find((each) => each.credential === credential && each.cluster === sourceCluster);
  if (slot?.state !== 'ready') return `"${credential}" is ${slot?.state ?? 'not declared'}. See \`tokenwheel status\`.`;
  const behind = deliveries
    .filter((each) => each.credential === credential && each.sourceCluster === sourceCluster)
    .find(({ state }) => state !== 'ready' && state !== 'removing');
  if (behind) return `"${behind.name}" in ${behind.cluster} is ${behind.state}: ${behind.reason ?? ''}`;
  return slot.generation === generation ? undefined : 'it does not hold the current token yet. Run `tokenwheel run`.';
}

function finished(cluster: string, account: string, listed: readonly KubeObject[]): Step {
  const others = listed.filter((each) => accountIn(each) === account).map(({ metadata }) => refText(metadata));
  const warning = `${account} in ${cluster} still has the never-expiring ${others.join(', ')}, which this Secret was not seen to hold. Delete that yourself once \`tokenwheel audit\` shows no more use.`;
  return {
    next: 'done',
    cluster,
    account,
    reason: 'its token is rotated',
    warnings: others.length > 0 ? [warning] : [],
  };
}

export async function stepAfterRotation(survey: Survey, secret: KubeObject, rotated: Rotated): Promise<Step> {
  const cluster = rotated.delivery.sourceCluster;
  const { token } = rotated;
  const context = await survey.enter(cluster, token);
  const listed = await context.once('token Secrets', () => listTokenSecrets(context.kube));
  const holder = holderOf(survey.deps.deployment, survey.hub, secret);
  const source = listed.find((each) => markOn(each, holder));
  const known = { cluster, source, account: source && accountIn(source) };
  if (source?.metadata.deletionTimestamp) {
    const reason = 'see that the cluster refuses the deleted token';
    return { next: 'revoke', cluster, source, token, account: known.account ?? '', reason };
  }

  const missing = missingReceipt(survey.status, rotated);
  if (missing) return { next: 'wait', ...known, reason: missing };
  const account = accountOf(await bearerOf(context.kube, rotated.token));
  if (!account) throw new Error(`${cluster} refuses its new token. Run \`tokenwheel sweep\`, which replaces it.`);
  if (!source) return finished(cluster, account, listed);

  const [name, legacy] = [refText(source.metadata), tokenIn(source)];
  if (account !== known.account) {
    throw new Error(
      `its new token is for ${account}, which may have other rights than ${known.account ?? 'the earlier account'}. Mint for that one, or delete ${name} in ${cluster} yourself.`,
    );
  }
  if (!legacy) return { next: 'wait', ...known, reason: `${name} has no token in it yet` };
  if ((await ownLogin(survey, clusterNamed(survey.inventory, cluster))).token === legacy)
    throw new Error(`tokenwheel itself logs in with ${name}. Run \`tokenwheel clusters add ${cluster}\` first.`);
  const copies = await copiesIn(await survey.enter(survey.hub), source, legacy);
  if (copies.length > 0)
    return {
      next: 'wait',
      ...known,
      reason: `the legacy token is also in ${copies.join(', ')}. Replace it there first.`,
    };

  const [other] = otherHolders(source, holder);
  if (other && markOn(source, holder) === 'released') {
    const reason = `${other.text} held the same token. Migrate that too or, if it is gone, take the annotation ${other.key} off ${name}.`;
    return { next: 'wait', ...known, reason };
  }
  const shared = other ? `, once ${other.text} has moved on too` : '';
  return {
    next: 'revoke',
    cluster,
    source,
    token,
    account,
    reason: `delete ${name}, and see its token refused${shared}`,
  };
}
