import * as z from 'zod';
import { regionSchema, roleArnSchema } from '../../model/names.ts';

const ACCOUNT_RULE = 'This is not an AWS account id. Write its 12 digits in quotes, such as "111122223333".';
/** Each is asked whether it takes a new login. */
const MOST_REGISTRIES = 20;

export const ecrLoginSchema = z
  .strictObject({
    region: regionSchema.describe("The registry's region. A login works in just that one."),
    roleArn: roleArnSchema
      .optional()
      .describe(
        "A role to assume first. The login has its ECR rights, and is for its account's registry. Omitted: only the stack's function mints.",
      ),
    registries: z
      .array(z.string({ error: ACCOUNT_RULE }).regex(/^\d{12}$/, ACCOUNT_RULE))
      .max(MOST_REGISTRIES)
      .optional()
      .describe('More account ids, whose registries in that region it is for too.'),
  })
  .describe('Mints logins to Amazon ECR. Each lasts 12 hours, and cannot be revoked.');
export type EcrLogin = z.infer<typeof ecrLoginSchema>;

export interface Ecr {
  /** Every call makes another login. */
  login(who: Pick<EcrLogin, 'region' | 'roleArn'>): Promise<{ password: string; expiresAt: number }>;
  /** The host of an account's registry. */
  hostOf(account: string, region: string): string;
}

/** The one user name that ECR knows. */
export const USERNAME = 'AWS';
