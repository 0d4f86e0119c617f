import { parseDuration } from '../../model/duration.ts';
import { textField, type Fields } from '../../model/fields.ts';
import { problemIf } from '../../model/schema.ts';
import type { Service } from '../../model/service.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import { letsIn, type Minter, type SlotRef, type Verdict } from '../../ports/source.ts';
import { aliasesOf } from './aliases.ts';
import { ecrLoginSchema, USERNAME, type Ecr, type EcrLogin } from './api.ts';
import { identifyPassword, idOf, passwordIn } from './password.ts';
import { logIn } from './registry.ts';

const LIFETIME = '12h';

const ECR: Service<Ecr> = {
  name: 'ecr',
  open: async (environment) => (await import('./client.ts')).ecrClient(environment),
};

/** From the declaration alone, so that no mirror or traced text can have a password sent elsewhere. */
async function hostsOf(context: ClusterContext, { region, roleArn, registries = [] }: EcrLogin): Promise<string[]> {
  const ecr = await context.services(ECR);
  const own = roleArn?.split(':')[4] ?? context.deployment.account;
  return [...new Set([own, ...registries])].map((account) => ecr.hostOf(account, region));
}

async function verify(context: ClusterContext, { spec }: SlotRef<EcrLogin>, fields: Fields): Promise<Verdict> {
  const password = textField(fields, 'password');
  if (!password) return { accepted: false, reason: 'the mirror holds no password' };
  const verdicts = await Promise.all((await hostsOf(context, spec)).map((host) => logIn(context.http, host, password)));
  const refusal = verdicts.find((verdict) => !verdict.accepted);
  if (refusal) return verdicts.some(letsIn) ? { ...refusal, logsIn: true } : refusal;
  return { accepted: true, expiresAt: passwordIn(password)?.expiresAt, jti: idOf(password) };
}

export const ecrLogin: Minter<EcrLogin> = {
  kind: 'ecrLogin',
  schema: ecrLoginSchema,
  clusterless: true,
  fields: ['username', 'password', 'registry', 'registryAliases'],
  secretFields: ['password'],
  defaultTtl: LIFETIME,
  permissions: () => [],

  check: (_spec, { ttl }) =>
    problemIf(
      ttl !== parseDuration(LIFETIME),
      ['ttl'],
      `An ECR login lasts ${LIFETIME} whatever is asked. Remove this; to replace it sooner, set renewAt.`,
    ),
  borrowsRights: ({ roleArn }) =>
    roleArn === undefined ? 'Set ecrLogin.roleArn to a role that may only pull.' : undefined,
  async mint(context, { spec }) {
    const hosts = await hostsOf(context, spec);
    const [registry, registryAliases] = [hosts.join(), hosts.flatMap(aliasesOf).join()];
    const { password, expiresAt } = await (await context.services(ECR)).login(spec);
    return { fields: { username: USERNAME, password, registry, registryAliases }, expiresAt, jti: idOf(password) };
  },

  verify,
  identify: identifyPassword,
};
