import * as z from 'zod';
import { digest } from '../../lib/hash.ts';
import { permission, SECRET } from '../../model/kube.ts';
import { namespaceSchema, objectNameSchema, secretKeySchema } from '../../model/names.ts';
import type { ClusterContext } from '../../ports/cluster-context.ts';
import type { RevocableMinter } from '../../ports/source.ts';
import { openGarage, type Garage } from './api.ts';
import { accessTo, garageMinter } from './minter.ts';
import { forwardPermissions } from './port-forward.ts';
import {
  adminUrlIn,
  adminUrlSchema,
  checkGarageKeys,
  DEFAULT_ADMIN_PORT,
  DEFAULT_TOKEN_KEY,
  scopeSchema,
} from './resources.ts';
import { serviceUrl } from './service-route.ts';

const KIND = 'garageAdminToken';

const schema = z
  .strictObject({
    service: z
      .strictObject({
        namespace: namespaceSchema.describe("The Service's namespace."),
        name: objectNameSchema.describe("The Service's name."),
        port: z.int().min(1).max(65_535).default(DEFAULT_ADMIN_PORT).describe("The Service's port for the admin API."),
      })
      .optional()
      .describe('Reach Garage by port-forward to a ready pod behind this Service.'),
    adminUrl: adminUrlSchema.optional().describe('Reach Garage at this address, instead. A template.'),
    adminTokenSecretRef: z
      .strictObject({
        namespace: namespaceSchema.describe("The Secret's namespace."),
        name: objectNameSchema.describe("The Secret's name."),
        key: secretKeySchema.default(DEFAULT_TOKEN_KEY).describe('The key that holds the token.'),
      })
      .describe("A Secret in the slot's cluster, with a token that may list, read, create and delete admin tokens."),
    scope: scopeSchema.describe('The admin API endpoints that a token may call, or "*".'),
  })
  .refine(({ service, adminUrl }) => (service === undefined) !== (adminUrl === undefined), {
    error: 'It needs one way to Garage. Give either service or adminUrl.',
  })
  .describe('Mints scoped, expiring tokens for the admin API of Garage 2.');
type Spec = z.infer<typeof schema>;

function open(context: ClusterContext, { service, adminUrl = '', adminTokenSecretRef }: Spec): Promise<Garage> {
  return context.once(`garage ${digest([service, adminUrl, adminTokenSecretRef])}`, async () =>
    openGarage(
      await accessTo(context, context.kube, service ?? adminUrlIn(adminUrl, context.cluster), adminTokenSecretRef),
    ),
  );
}

export const garageAdminToken: RevocableMinter<Spec> = {
  ...garageMinter(open),
  kind: KIND,
  schema,
  check: (spec) => checkGarageKeys(spec).map((problem) => ({ ...problem, path: [KIND, ...problem.path] })),
  sends: ({ service, adminUrl = '', adminTokenSecretRef }, cluster) => ({
    address: service ? serviceUrl(service) : adminUrlIn(adminUrl, cluster),
    secret: adminTokenSecretRef,
  }),
  permissions: ({ service, adminTokenSecretRef: { namespace, name } }) => [
    permission(SECRET, ['get'], { namespace, resourceNames: [name] }),
    ...(service ? forwardPermissions(service.namespace, service.name) : []),
  ],
};
