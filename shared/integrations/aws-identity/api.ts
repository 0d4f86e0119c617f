import * as z from 'zod';
import { roleArnSchema, serverSchema } from '../../model/names.ts';

/** Longer than a pass. The SDK renews a role's session with five minutes left, and STS issues nothing that outlives it. */
export const TOKEN_SECONDS = 240;

export const awsIdentitySchema = z.strictObject({
  server: serverSchema.describe("The API server's address."),
  caCert: z
    .string()
    .regex(/-----BEGIN CERTIFICATE-----/, {
      error: "This is not PEM. Decode a kubeconfig's certificate-authority-data with `base64 -d`.",
    })
    .optional()
    .describe("Its CA certificate, as PEM. Omitted: the system's roots."),
  tlsServerName: z.string().min(1).optional().describe('The name to expect in its certificate.'),
  audience: z
    .string()
    .regex(/^[!-~]{1,1000}$/, { error: 'Use 1 to 1000 visible ASCII characters.' })
    .optional()
    .describe("Whom its tokens are for. No two clusters may share one. Omitted: the cluster's name."),
  roleArn: roleArnSchema.optional().describe("A role to assume first. Omitted: the caller's own identity."),
});
export type AwsIdentity = z.infer<typeof awsIdentitySchema>;

export interface WebIdentity {
  /** A JWT that is good for `TOKEN_SECONDS`. */
  token(audience: string, roleArn: string | undefined): Promise<string>;
}
