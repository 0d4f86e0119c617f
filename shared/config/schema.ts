import * as z from 'zod';
import { modeSchema } from '../model/access.ts';
import { DAY, durationSchema, parseDuration } from '../model/duration.ts';
import { InputError } from '../model/errors.ts';
import { urlPatternSchema } from '../model/formats/url-pattern.ts';
import { labelsSchema, nameSchema, roleArnSchema, secretIdSchema, serverSchema } from '../model/names.ts';
import { mapSchema, parsedBy } from '../model/schema.ts';
import { selectorSchema } from '../model/selector.ts';
import { webhookSchema } from '../model/webhook.ts';
import type { Kinds } from '../ports/integration.ts';
import { credentialKeys } from './credential-schema.ts';
import { filesSchema, teamSchema } from './teams/schema.ts';

const proxySchema = z.strictObject({
  clusters: selectorSchema.describe('The clusters that it leads to. Only labels that an administrator set count.'),
  url: z
    .string()
    .regex(/^(https?|socks5):\/\/(\[[\da-f:]+\]|[\w.-]+)(:(\d{1,5}|\{\{ *labels\.[^{}\s]+ *\}\}))?\/?$/i, {
      error:
        'This is not a proxy. Write socks5://HOST:PORT, or http or https, with no password. Only the port may be {{labels.KEY}}.',
    })
    .refine((url) => URL.canParse(url.replace(/\{\{.*\}\}/, '1')), {
      error: 'This is not a URL. Check its host and port.',
    })
    .describe('An `http`, `https` or `socks5` URL, with no password. Its port may be `{{labels.KEY}}`.'),
});

const objectLabelsSchema = mapSchema(
  z
    .string()
    .regex(
      /^(?!tokenwheel\.dev\/|app\.kubernetes\.io\/managed-by$)([a-z\d]([a-z\d.-]{0,251}[a-z\d])?\/)?[A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?$/,
      {
        error: "This is not a Kubernetes label's key, or it is tokenwheel's own. Write one such as example.com/team.",
      },
    ),
  z.string().regex(/^([A-Za-z\d]([\w.-]{0,61}[A-Za-z\d])?)?$/, {
    error: "This is not a Kubernetes label's value. Use up to 63 letters, digits or any of -_.",
  }),
);

export const DEFAULT_RETENTION = '400d';

function checkRetention(text: string): void {
  const time = parseDuration(text);
  if (time < DAY || time > 3650 * DAY) throw new InputError(`"${text}" is out of range. Use 1d to 3650d.`);
}

const settingsSchema = z.strictObject({
  rights: modeSchema
    .optional()
    .describe(
      "What tokenwheel's login may do in a cluster: with `minimal`, just what this configuration needs. Omitted: `full`, which is as much as an administrator.",
    ),
  resync: durationSchema.default('10m').describe('How often each cluster is checked for drift.'),
  namespaceResync: durationSchema
    .default('1m')
    .describe('How often a cluster that has a Secret with `namespaces` is checked for new ones.'),
  minInterval: durationSchema
    .default('15m')
    .describe("The least time between a slot's scheduled or webhook rotations. More than `settle`."),
  settle: durationSchema
    .default('10m')
    .describe(
      'How long to allow for a late write or a stale read. No scheduled revocation comes sooner after a rotation.',
    ),
  accessTtl: durationSchema.default('30d').describe("The lifetime asked for tokenwheel's own access."),
  removeAfter: durationSchema.default('1h').describe('How long something no longer wanted is left alone.'),
  maxRemovals: z.int().min(0).default(10).describe('More removals than this, fleet-wide, wait for `sweep --confirm`.'),
  historyRetention: durationSchema
    .check(parsedBy(checkRetention))
    .optional()
    .describe(`How long history keeps an event, from 1d to 3650d. Omitted: ${DEFAULT_RETENTION}.`),
  allowedServers: z
    .array(urlPatternSchema)
    .default([])
    .describe('URL patterns open to discovered, adopted and joining input.'),
  allowedRoles: z
    .array(z.union([roleArnSchema, z.literal('self')]))
    .default([])
    .describe(
      "The AWS identities with which a kubeconfig kept in a cluster may sign in to EKS: role ARNs, or `self` for tokenwheel's own.",
    ),
  join: z.boolean().default(false).describe('Open `POST /v1/join`.'),
  mayBeOffline: selectorSchema.default([]).describe('Clusters that are `offline`, not `failing`, when out of reach.'),
  proxies: z
    .array(proxySchema)
    .optional()
    .describe("How tokenwheel reaches clusters. The first match counts, over a kubeconfig's own `proxy-url`."),
  labels: objectLabelsSchema
    .optional()
    .describe('Labels for the objects that tokenwheel makes for itself in clusters, where a policy asks for some.'),
});

const clusterKeys = {
  context: z.string().optional().describe("The kubeconfig's context. Omitted: its current one."),
  labels: labelsSchema.default({}).describe('What selectors match.'),
  publish: z
    .strictObject({
      server: serverSchema.describe('The address in minted kubeconfigs.'),
      caCert: z.string().optional().describe("PEM, if that address has another CA. Empty: the system's roots."),
      tlsServerName: z.string().optional().describe('The name to expect in its certificate.'),
    })
    .optional()
    .describe('Where consumers reach the cluster, if not where tokenwheel does.'),
};

/** A cluster's own keys, beside the one that holds its connector. */
export type ClusterDocument = z.infer<z.ZodObject<typeof clusterKeys>> & Record<string, unknown>;

function clusterSchema({ connectors }: Kinds): z.ZodType<ClusterDocument> {
  const keys = [...new Set(connectors.map(({ key }) => key))];
  const entries = keys.map((key) => {
    const sharing = connectors.filter((connector) => connector.key === key);
    const [only, another] = sharing;
    const schema = only && !another ? only.schema : z.union(sharing.map((connector) => connector.schema));
    const ways = sharing.map(({ description }) => description).join(', or ');
    return [key, schema.optional().describe(`Reach it by ${ways}.`)] as const;
  });
  return z
    .strictObject({ ...(Object.fromEntries(entries) as object), ...clusterKeys })
    .refine((cluster: Record<string, unknown>) => keys.filter((key) => cluster[key] !== undefined).length === 1, {
      error: `A cluster needs one way in. Give either ${keys.join(' or ')}.`,
    });
}

const noticeHookSchema = z.strictObject({
  secret: secretIdSchema.describe('The Secrets Manager secret that holds the https URL of an incoming webhook.'),
  team: nameSchema.optional().describe("Tell it only of this team's credentials and Secrets. Omitted: of everything."),
  format: z
    .enum(['slack', 'teams'])
    .optional()
    .describe("`teams` for a webhook of Microsoft Teams' Workflows. Omitted: `slack`."),
});

const fixedKeys = {
  $schema: z.string().optional().describe('For editors.'),
  version: z
    .literal(1, {
      error: ({ input }) =>
        input === undefined
          ? "It is missing. If this is a team's file or an included one, give the main file instead. If this is the main file, write version: 1."
          : 'This tokenwheel reads version 1. Write version: 1, without quotes.',
    })
    .describe("The file's format."),
  settings: settingsSchema.prefault({}).describe('What holds for the whole deployment.'),
  webhooks: mapSchema(nameSchema, webhookSchema).default({}).describe('Signed HTTP routes, by name.'),
  notify: z.array(noticeHookSchema).max(100).optional().describe('Where to post when something fails or recovers.'),
  include: filesSchema.optional().describe('Globs of more files with full rights, relative to this one.'),
  teams: mapSchema(nameSchema, teamSchema).optional().describe('Teams by name, each with its files and its limits.'),
};

/** A credential's own keys, beside the one that holds its source. */
export type CredentialDocument = z.infer<z.ZodObject<typeof credentialKeys>> & Record<string, unknown>;

/** A valid configuration with its defaults filled in. The sections that kinds bring are known only to them. */
export type ConfigDocument = z.infer<z.ZodObject<typeof fixedKeys>> & {
  clusters: Record<string, ClusterDocument>;
  credentials: Record<string, CredentialDocument>;
} & Record<string, unknown>;

export type ConfigInput = z.input<z.ZodObject<typeof fixedKeys>>;

const FINDER_SECTIONS = {
  discover: 'Where to find more clusters.',
  adopt: 'Objects that people create in the clusters themselves.',
};

function finderSections({ finders }: Kinds): Record<string, z.ZodType> {
  const sections: Record<string, z.ZodType> = {};
  for (const [section, description] of Object.entries(FINDER_SECTIONS)) {
    const [first, ...rest] = finders.filter((finder) => finder.section === section).map(({ schema }) => schema);
    if (!first) continue;
    const entry = z.discriminatedUnion('kind', [first, ...rest]);
    sections[section] = z.array(entry).default([]).describe(description);
  }
  return sections;
}

const schemas = new WeakMap<Kinds, z.ZodType<ConfigDocument>>();

/** The one schema, put together from the kinds. A section that no kind provides is an unknown key. */
export function configSchema(kinds: Kinds): z.ZodType<ConfigDocument> {
  const known = schemas.get(kinds);
  if (known) return known;
  const sources = kinds.sources
    .filter(({ foundOnly }) => !foundOnly)
    .map(({ kind, schema }) => [kind, schema.optional()] as const);
  const deliveries = kinds.deliveries.map(
    ({ section, schema }) => [section, mapSchema(nameSchema, schema).default({})] as const,
  );
  const { webhooks, notify, include, teams, ...leading } = fixedKeys;
  const schema: z.ZodType<ConfigDocument> = z.strictObject({
    ...leading,
    clusters: mapSchema(nameSchema, clusterSchema(kinds))
      .default({})
      .describe('Clusters, by name. `clusters add` registers more.'),
    credentials: mapSchema(
      nameSchema,
      z.strictObject({ ...credentialKeys, ...(Object.fromEntries(sources) as object) }),
    )
      .default({})
      .describe('What to keep fresh, by name. Each has one source.'),
    ...Object.fromEntries(deliveries),
    ...finderSections(kinds),
    webhooks,
    notify,
    include,
    teams,
  });
  schemas.set(kinds, schema);
  return schema;
}
