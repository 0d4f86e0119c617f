import * as z from 'zod';
import { formatKubeconfig } from '../../../model/formats/kubeconfig.ts';
import {
  CLUSTER_ROLE_BINDING,
  permission,
  type Permission,
  refText,
  ROLE_BINDING,
  SECRET,
  SERVICE_ACCOUNT,
  TOKEN_REVIEW,
} from '../../../model/kube.ts';
import { ANCHOR_TYPE } from '../../../model/marks.ts';
import { namespaceSchema, objectNameSchema, TRIAL_TTL } from '../../../model/names.ts';
import { isGlob } from '../../../model/rights.ts';
import { hasNamespace, teamFor } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { RevocableMinter, SlotRef } from '../../../ports/source.ts';
import { mayUse, requireTeamsAccount } from '../teams/accounts.ts';
import { accountDrift, releaseAccount, repairAccount, type AccountSetup } from './account-objects.ts';
import {
  ANCHOR_PREFIX,
  findAnchor,
  identifyToken,
  listAnchors,
  mintingPermissions,
  mintToken,
  rehearseToken,
  revokeAnchor,
  SHORTEST_TOKEN,
  signingKeyOf,
} from './anchors.ts';
import { verifyToken } from './bearer.ts';
import { resourceOf, type RoleRef } from './roles.ts';
import { strayAccounts } from './stray-accounts.ts';

const bindingSchema = z
  .strictObject({
    clusterRole: z.string().min(1).max(253).optional().describe('The ClusterRole to grant.'),
    role: z.string().min(1).max(253).optional().describe('Instead: the Role of this name in each of `namespaces`.'),
    namespaces: z.array(namespaceSchema).min(1).optional().describe('Where to grant it.'),
    clusterWide: z.boolean().optional().describe('Grant it in every namespace, instead.'),
  })
  .refine(({ clusterRole, role }) => (clusterRole === undefined) !== (role === undefined), {
    error: 'A binding needs one role. Give either clusterRole or role.',
  })
  .refine(({ role, clusterWide }) => role === undefined || !clusterWide, {
    error: 'A Role holds only in its namespace. Give namespaces, or name a clusterRole.',
  })
  .refine(({ namespaces, clusterWide }) => (namespaces !== undefined) !== (clusterWide === true), {
    error: 'A binding needs its reach. Give either namespaces or clusterWide: true.',
  });

const schema = z
  .strictObject({
    namespace: namespaceSchema.describe("The account's namespace."),
    name: objectNameSchema.describe("The account's name."),
    create: z.boolean().default(false).describe('Create the account if it is missing.'),
    bindings: z.array(bindingSchema).default([]).describe('Roles to bind the account to.'),
    audiences: z.array(z.string().min(1)).default([]).describe("Whom the token is for. Empty: the API server's own."),
  })
  .describe('Mints tokens for a service account, each of which can be revoked alone.');
type Spec = z.infer<typeof schema>;

/** `accounts`: whom it may be given to. */
function bindingPermissions(role: RoleRef, namespace: string | undefined, accounts: string[]): Permission[] {
  const [resource, resourceNames] = [resourceOf(role), [role.name]];
  const [binding, ours] = [
    namespace ? ROLE_BINDING : CLUSTER_ROLE_BINDING,
    { namespace, resourceNames: ['tokenwheel-*'] },
  ];
  const only = { role: [`${resource.kind}/${role.name}`], account: accounts };
  // No role has such a name, and as a glob it would open them all.
  if (isGlob(role.name)) return [];
  return [
    permission(binding, ['get', 'list', 'delete'], ours),
    permission(binding, ['create', 'patch'], { ...ours, only }),
    permission(resource, ['bind'], { namespace, resourceNames }),
    permission(resource, ['get'], { namespace: role.namespace, resourceNames }),
  ];
}

function accountPermissions({ namespace, name, create }: Omit<AccountSetup, 'bindings'>, ttl?: number): Permission[] {
  return [
    ...mintingPermissions({ namespace, name }, ttl),
    permission(SERVICE_ACCOUNT, create ? ['create', 'delete'] : [], { namespace, resourceNames: [name] }),
  ];
}

function setupOf({ settings }: ClusterContext, { credential, spec }: SlotRef<Spec>): AccountSetup {
  return { ...spec, team: teamFor(settings, credential) };
}

export const serviceAccountToken: RevocableMinter<Spec> = {
  kind: 'serviceAccountToken',
  schema,
  fields: ['token', 'server', 'caCert', 'kubeconfig'],
  secretFields: ['token', 'kubeconfig'],

  check: (_spec, { ttl }) =>
    ttl < SHORTEST_TOKEN
      ? [{ path: ['ttl'], message: 'Kubernetes issues no token for less than 10m. Use 10m or more.' }]
      : [],

  permissions: (spec, _deployment, ttl) => [
    ...accountPermissions(spec, ttl),
    ...(spec.audiences.length > 0 ? [permission(TOKEN_REVIEW, ['create'])] : []),
    ...spec.bindings.flatMap(({ clusterRole = '', role, namespaces = [undefined] }) =>
      namespaces.flatMap((namespace) =>
        bindingPermissions(role === undefined ? { name: clusterRole } : { namespace, name: role }, namespace, [
          refText(spec),
        ]),
      ),
    ),
  ],

  trialPermissions: ({ namespace = '', name }) => accountPermissions({ namespace, name, create: true }, TRIAL_TTL),

  teamPermissions({ namespaces, roles, maxTtl }) {
    const accounts = namespaces.map((namespace) => `${namespace}/*`);
    return namespaces.flatMap((namespace) => [
      ...accountPermissions({ namespace, name: '*', create: true }, maxTtl),
      ...roles
        .flatMap((name) => [{ name }, { namespace, name }])
        .flatMap((role) => bindingPermissions(role, namespace, accounts)),
    ]);
  },

  within(spec, team) {
    const bindings = spec.bindings.flatMap((binding) => {
      const namespaces = binding.namespaces?.filter((namespace) => hasNamespace(team, namespace)) ?? [];
      const allowed = team.roles.includes(binding.role ?? binding.clusterRole ?? '') && namespaces.length > 0;
      return allowed ? [{ ...binding, namespaces }] : [];
    });
    return hasNamespace(team, spec.namespace) && spec.audiences.length === 0 ? { ...spec, bindings } : undefined;
  },

  async mint(context, { credential, spec }, order) {
    // A value in force is renewed even while its repair fails.
    await requireTeamsAccount(context, teamFor(context.settings, credential), spec);
    const { token, ...granted } = await mintToken(context, credential, spec, order);
    const endpoint = context.published;
    const kubeconfig = formatKubeconfig(context.cluster.name, { endpoint, token }, spec.namespace);
    return { ...granted, fields: { token, server: endpoint.server, caCert: endpoint.caCert ?? '', kubeconfig } };
  },

  rehearse: (context, { credential, spec }, order) => rehearseToken(context, credential, spec, order),
  list: (context, { credential, spec }) => listAnchors(context, credential, spec),
  find: (context, { spec }, { generation }) => findAnchor(context, spec, generation),
  verify: (context, { spec }, fields) => verifyToken(context, fields, spec.audiences),
  revoke: (context, { spec }, mark) => revokeAnchor(context, spec, mark),
  identify: identifyToken,
  signingKey: (context, { spec }, generation) => signingKeyOf(context, spec, generation),
  marked: {
    everywhere: [SECRET, SERVICE_ACCOUNT, ROLE_BINDING, CLUSTER_ROLE_BINDING].map((resource) =>
      permission(resource, ['list']),
    ),
    every: {
      resource: SECRET,
      fieldSelector: `type=${ANCHOR_TYPE}`,
      nameOf: (generation) => ANCHOR_PREFIX + generation,
    },
    list: strayAccounts,
  },

  support: {
    drift: (context, slot) => accountDrift(context, setupOf(context, slot)),
    repair: (context, slot) => repairAccount(context, setupOf(context, slot)),

    async isOthers(context, { credential, spec }) {
      const team = teamFor(context.settings, credential);
      if (!team || team.accounts.includes(refText(spec))) return false;
      const found = await context.kube.get(SERVICE_ACCOUNT, { namespace: spec.namespace, name: spec.name });
      return found !== undefined && !mayUse(context, team, spec, found);
    },
    release: (context, slot, kept) =>
      releaseAccount(
        context,
        setupOf(context, slot),
        kept.map((other) => setupOf(context, other)),
      ),
  },
};
