import * as z from 'zod';
import { durationSchema } from '../../model/duration.ts';
import { nameSchema, secretNameSchema } from '../../model/names.ts';
import { selectorSchema } from '../../model/selector.ts';
import { DEFAULT_SOURCES, OPEN_SOURCES } from './allowed.ts';

export const filesSchema: z.ZodArray<z.ZodString> = z.array(z.string().min(1));

const namespaceGlobSchema = z.string().regex(/^[a-z\d*-]{1,63}$/, {
  error: 'This is not a namespace or a glob. Write one such as web, or "web-*".',
});
const accountSchema = z.string().regex(/^[a-z\d-]{1,63}\/[a-z\d.-]{1,253}$/, {
  error: 'This is not a service account. Write NAMESPACE/NAME.',
});
const readerGlobSchema = z.string().regex(/^arn:[\w*-]+:iam::[\d*]+:[\w+=,.@/*-]+$/, {
  error: 'This is not an IAM principal or a glob. Write one such as "arn:aws:iam::ACCOUNT:role/web-*".',
});

export const teamSchema = z.strictObject({
  files: filesSchema
    .optional()
    .describe('Globs of its files, relative to this one. They hold `credentials` and `secrets` named `TEAM-...`.'),
  clusters: selectorSchema.describe("Narrows every selector of the team's."),
  namespaces: z
    .array(namespaceGlobSchema)
    .min(1)
    .describe('Names and globs of all that it may read, mint in, bind in or deliver to.'),
  accounts: z
    .array(accountSchema)
    .optional()
    .describe('Existing accounts that it may mint for, as `NAMESPACE/NAME`. Omitted: only those that it creates.'),
  roles: z
    .array(z.string().min(1).max(253))
    .optional()
    .describe('The ClusterRoles and Roles that it may bind, never cluster-wide. Omitted: none.'),
  readers: z
    .array(readerGlobSchema)
    .optional()
    .describe('ARNs and globs that its `mirror.readers` may name. Omitted: none.'),
  sources: z
    .array(z.enum(OPEN_SOURCES))
    .optional()
    .describe(`The sources that it may use. Omitted: just \`${DEFAULT_SOURCES.join()}\`.`),
  secretPrefix: secretNameSchema
    .optional()
    .describe('How the names of its `secretsManager` sources and renamed mirrors start. Omitted: it may have none.'),
  from: z.array(nameSchema).optional().describe("Others' credentials that it may deliver. Omitted: none."),
  maxTtl: durationSchema.optional().describe('The longest `ttl` that it may ask for. Omitted: any.'),
});

export type TeamDocument = z.infer<typeof teamSchema>;
