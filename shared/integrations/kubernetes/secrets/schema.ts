import * as z from 'zod';
import { deliveryKeys, fanOutKeys } from '../../../model/delivery.ts';
import { durationSchema } from '../../../model/duration.ts';
import { objectNameSchema, secretKeySchema } from '../../../model/names.ts';
import { mapSchema } from '../../../model/schema.ts';
import { templateSchema } from '../../../model/template.ts';
import { metadataKeys, PLACE_VARIABLES, placeTemplate } from '../objects/metadata.ts';

export const OPAQUE = 'Opaque';
export const ACCOUNT_TOKEN_TYPE = 'kubernetes.io/service-account-token';
export const BOOTSTRAP_TOKEN_TYPE = 'bootstrap.kubernetes.io/token';
export const PULL_SECRET_TYPE = 'kubernetes.io/dockerconfigjson';
export const DOCKER_CONFIG_KEY = '.dockerconfigjson';
export const ACCOUNT_ANNOTATION = 'kubernetes.io/service-account.name';

const dataMap = mapSchema(secretKeySchema, templateSchema([...PLACE_VARIABLES, 'generation', 'fields'])).optional();
const revision = z.int().min(1).optional();

const metadataSchema = z
  .strictObject({
    namespace: placeTemplate.default('default').describe("The Secret's namespace, which must exist. A template."),
    name: placeTemplate.optional().describe("The Secret's name. A template."),
    generateName: placeTemplate.optional().describe('Instead of `name`: a prefix, which gets a steady suffix.'),
    ...metadataKeys,
  })
  .refine(({ name, generateName }) => (name === undefined) !== (generateName === undefined), {
    error: 'A Secret needs one name. Give either name or generateName.',
  });

const argoCdConfigSchema = z.strictObject({
  tlsClientConfig: z
    .strictObject({
      insecure: z.boolean().optional().describe("Do not check the server's certificate."),
      serverName: z.string().optional().describe('The name to expect in its certificate.'),
      caData: z.base64().optional().describe("Its authority's PEM, in base64. Omitted: the system's roots."),
    })
    .optional()
    .describe('How Argo CD checks the server.'),
  proxyUrl: z
    .string()
    .regex(
      /^(https?|socks5):\/\/[^@\s]+$/,
      'This is not a proxy. Write an http, https or socks5 URL, with no password.',
    )
    .optional()
    .describe("Argo CD's proxy."),
  disableCompression: z.boolean().optional().describe('Ask the server not to compress its replies.'),
});
export type ArgoCdConfig = z.infer<typeof argoCdConfigSchema>;

const argoCdSchema = z.strictObject({
  name: placeTemplate
    .optional()
    .describe("The cluster's name in Argo CD. Omitted: an imported Secret's own, or `{{sourceCluster}}`."),
  server: placeTemplate
    .optional()
    .describe("Its address there. Omitted: an imported Secret's own, or the credential's."),
  project: placeTemplate.optional().describe('The project that the cluster belongs to.'),
  namespaces: z.array(placeTemplate).optional().describe('The namespaces that Argo CD may use. Omitted: all.'),
  clusterResources: z.boolean().optional().describe('With `namespaces`: it may manage cluster-scoped resources too.'),
  config: argoCdConfigSchema
    .optional()
    .describe('How Argo CD connects. Omitted: as an imported Secret says, or else as the credential does.'),
});

const workloadSchema = placeTemplate.regex(/^(deployment|statefulset|daemonset)\/./i, {
  error: 'This names no workload. Write deployment/NAME, statefulset/NAME or daemonset/NAME.',
});

const accountGlobSchema = z.string().refine((text) => objectNameSchema.safeParse(text.replaceAll('*', 'x')).success, {
  error: (issue) =>
    `"${String(issue.input)}" is not an account's name or a glob. Use lower-case letters, digits, "-", "." and "*".`,
});

/** Undefined for a plain copy, whose keys only its source knows. */
function declaredType(
  spec: { type?: string | undefined; format?: string | undefined } & { [Map in DataMap]?: object | undefined },
): string | undefined {
  const { type, format } = spec;
  if (format === 'dockerConfig' && (type ?? OPAQUE) === OPAQUE) return PULL_SECRET_TYPE;
  const maps = DATA_MAPS.flatMap((map) => spec[map] ?? []);
  if (type !== undefined || (format === undefined && maps.length === 0)) return type;
  return maps.some((map) => DOCKER_CONFIG_KEY in map) ? PULL_SECRET_TYPE : OPAQUE;
}

export const secretSchema = z
  .strictObject({
    ...deliveryKeys,
    ...fanOutKeys,
    metadata: metadataSchema.describe("The Secret's name, labels and annotations."),
    type: z
      .string()
      .min(1)
      .max(253)
      .optional()
      .describe(
        `The Secret's type. Changing it replaces the Secret. Omitted: \`${PULL_SECRET_TYPE}\` if it has the key \`.dockerconfigjson\`, or else \`${OPAQUE}\`.`,
      ),
    immutable: z.boolean().default(false).describe('Make it immutable. Each new value then replaces the Secret.'),
    format: z
      .enum(['kubeconfig', 'argoCd', 'dockerConfig'])
      .optional()
      .describe('A ready-made layout. With neither this nor any data, every field is delivered as it is.'),
    argoCd: argoCdSchema.optional().describe('More keys for `format: argoCd`.'),
    data: dataMap.describe('Keys, and templates of their text. One whole `{{fields.KEY}}` may be bytes.'),
    binaryData: dataMap.describe('Keys, and templates of their base64.'),
    dataWo: dataMap.describe('Like `data`, from a read source, and written only when `dataWoRevision` changes.'),
    dataWoRevision: revision.describe('Change it to write `dataWo` again.'),
    binaryDataWo: dataMap.describe(
      'Like `binaryData`, from a read source, and written only when `binaryDataWoRevision` changes.',
    ),
    binaryDataWoRevision: revision.describe('Change it to write `binaryDataWo` again.'),
    waitForServiceAccountToken: z
      .boolean()
      .default(true)
      .describe(`A Secret of type \`${ACCOUNT_TOKEN_TYPE}\` is ready only once the cluster has put a token in it.`),
    timeouts: z
      .strictObject({
        create: durationSchema
          .default('1m')
          .describe(
            'How long that token, or the finalizers of a Secret being replaced, may take before it is `failing`.',
          ),
        rollout: durationSchema.default('10m').describe('How long a restart may take before it is `failing`.'),
      })
      .prefault({})
      .describe('When waiting counts as failing. It goes on either way.'),
    restart: z
      .array(workloadSchema)
      .default([])
      .describe("Workloads in the Secret's namespace to restart once for each new value, such as `deployment/web`."),
    serviceAccounts: z
      .array(accountGlobSchema)
      .optional()
      .describe(
        "Accounts in the Secret's namespace whose `imagePullSecrets` are to name it: names or globs. A glob waits for no account. Other entries stay.",
      ),
    import: z
      .boolean()
      .default(false)
      .describe(
        'Take over a Secret that is not ours. Keys that we do not set stay, and a format changes only the login.',
      ),
    onRemove: z
      .enum(['delete', 'keep'])
      .optional()
      .describe('What becomes of a Secret that is no longer wanted. Omitted: `delete`, but `keep` for `argoCd`.'),
  })
  .overwrite((spec) => ({
    ...spec,
    type: declaredType(spec),
    onRemove: spec.onRemove ?? (spec.format === 'argoCd' ? 'keep' : 'delete'),
  }))
  .describe("A Kubernetes Secret, with the fields of Terraform's kubernetes_secret.");
export type SecretSpec = z.infer<typeof secretSchema>;

export const DATA_MAPS = ['data', 'binaryData', 'dataWo', 'binaryDataWo'] as const;
export type DataMap = (typeof DATA_MAPS)[number];
export const WRITE_ONLY_MAPS = ['dataWo', 'binaryDataWo'] as const;
