import { isSameAddress } from '../../core/members/address.ts';
import type { Cluster, Login } from '../../model/cluster.ts';
import { InputError, isRejectedLogin } from '../../model/errors.ts';
import { NAMESPACE, refText, type KubeObject } from '../../model/kube.ts';
import { nameSchema } from '../../model/names.ts';
import type { KeptLogin } from '../../ports/login-keeper.ts';
import { whoIs, type Kube } from '../../ports/services/kube.ts';
import { clusterNamesOf } from '../clusters/context-names.ts';
import { proxyWith } from '../clusters/route.ts';
import { dialBriefly } from '../clusters/survey.ts';
import type { Member, Survey } from './survey.ts';

// Which cluster a Secret leads to. Its name is never believed, and an address that the fleet does not have must be allowed.

export type Location = { member: Cluster } | { name: string; login: Login; kube: Kube };

function keptLogins({ keeper, secrets }: Survey): { label: string; server: string }[] {
  return secrets.flatMap((secret) => {
    try {
      const { name = secret.metadata.name, server } = keeper.read(secret);
      return [{ label: name, server }];
    } catch (error) {
      if (error instanceof InputError) return [];
      throw error;
    }
  });
}

/** Secrets with one address share the first one's name. Undefined if another cluster has or wants that name. */
function freeNameFor(survey: Survey, server: string): string | undefined {
  const logins = keptLogins(survey);
  const names = clusterNamesOf([...new Set(logins.map(({ label }) => label))]);
  const name = names.get(logins.find((other) => isSameAddress(other, { server }))?.label ?? '');
  const contested = logins.some((other) => names.get(other.label) === name && !isSameAddress(other, { server }));
  return contested || survey.inventory.clusters.has(name ?? '') ? undefined : nameSchema.safeParse(name).data;
}

function memberWhere({ members }: Survey, kept: KeptLogin, test: (member: Member) => boolean): Cluster | undefined {
  const matches = members.filter(test).map(({ cluster }) => cluster);
  return matches.find(({ name }) => name === kept.name) ?? matches[0];
}

export async function locate(survey: Survey, secret: KubeObject, kept: KeptLogin): Promise<Location> {
  const { deps, inventory, keeper, hub } = survey;
  const isReachedByIt = ({ cluster: { access } }: Member): boolean =>
    access.hub?.cluster === hub && refText(access.hub) === refText(secret.metadata);
  const isAt = ({ cluster, server }: Member): boolean =>
    kept.local ? cluster.name === hub : [{ server }, cluster.publish ?? {}].some((own) => isSameAddress(own, kept));
  const known = memberWhere(survey, kept, isReachedByIt) ?? memberWhere(survey, kept, isAt);
  if (known) return { member: known };

  const login = keeper.allowedLogin(secret, deps.kinds.logins, inventory.config.settings);
  const name = freeNameFor(survey, kept.server);
  const kube = await dialBriefly(deps, { ...login, via: name && proxyWith(inventory, name, {}) });
  await whoIs(kube).catch((error: unknown) => {
    if (!isRejectedLogin(error)) throw error;
    throw new Error(
      `the cluster refuses its token, so ${keeper.title} is locked out already. Fix or delete the Secret.`,
    );
  });
  // A UID is only what a server claims. It says where to look for the token's Secret, which is the proof.
  const uid = (await kube.get(NAMESPACE, { name: 'kube-system' }).catch(() => undefined))?.metadata.uid;
  const member = uid === undefined ? undefined : memberWhere(survey, kept, (other) => other.uid === uid);
  if (member) return { member };
  if (name !== undefined) return { name, login, kube };
  throw new Error(
    'its name is taken by another cluster, or is not one that the fleet can use. Add the cluster with `tokenwheel clusters add NAME`, and run this again.',
  );
}
