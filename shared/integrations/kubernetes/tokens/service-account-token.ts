import { z } from 'zod';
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
import { namespaceSchema, objectNameSchema } from '../../../model/names.ts';
import { hasNamespace, teamFor } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { RevocableMinter, SlotRef } from '../../../ports/source.ts';
import { mayUse, requireTeamsAccount } from '../teams/accounts.ts';
import { accountDrift, releaseAccount, repairAccount, type AccountSetup } from './account-objects.ts';
import {
  anchorPermissions,
  findAnchor,
  identifyToken,
  listAnchors,
  mintToken,
  rehearseToken,
  revokeAnchor,
  SHORTEST_TOKEN,
} from './anchors.ts';
import { verifyToken } from './bearer.ts';
import { resourceOf } from './roles.ts';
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

function bindingPermissions({ bindings }: Spec): Permission[] {
  const verbs = ['get', 'list', 'create', 'patch', 'delete'];
  return bindings.flatMap(({ clusterRole = '', role, namespaces = [undefined] }) =>
    namespaces.flatMap((namespace) => {
      const bound = role === undefined ? { name: clusterRole } : { namespace, name: role };
      const [resource, resourceNames] = [resourceOf(bound), [bound.name]];
      return [
        permission(namespace ? ROLE_BINDING : CLUSTER_ROLE_BINDING, verbs, { namespace }),
        permission(resource, ['bind'], { namespace, resourceNames }),
        permission(resource, ['get'], { ...(role !== undefined && { namespace }), resourceNames }),
      ];
    }),
  );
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

  permissions: (spec) => [
    ...anchorPermissions(spec),
    permission(SERVICE_ACCOUNT, ['get', 'list', ...(spec.create ? ['create', 'delete'] : [])], {
      namespace: spec.namespace,
    }),
    permission(SERVICE_ACCOUNT, ['create'], {
      namespace: spec.namespace,
      subresource: 'token',
      resourceNames: [spec.name],
    }),
    ...(spec.audiences.length > 0 ? [permission(TOKEN_REVIEW, ['create'])] : []),
    ...bindingPermissions(spec),
  ],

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
  marked: {
    everywhere: [SECRET, SERVICE_ACCOUNT, ROLE_BINDING, CLUSTER_ROLE_BINDING].map((resource) =>
      permission(resource, ['list']),
    ),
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
