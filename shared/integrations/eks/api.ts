import * as z from 'zod';
import type { Endpoint } from '../../model/cluster.ts';
import { regionSchema, roleArnSchema } from '../../model/names.ts';

export const eksRefSchema = z.strictObject({
  name: z
    .string()
    .regex(/^[A-Za-z0-9][\w-]{0,99}$/)
    .describe("The EKS cluster's name."),
  region: regionSchema.describe('Its region.'),
  roleArn: roleArnSchema.optional().describe('A role to assume first.'),
});
export type EksRef = z.infer<typeof eksRefSchema>;

/** No region: the deployment's. */
export const eksLoginSchema = eksRefSchema.partial({ region: true });
export type EksLogin = z.infer<typeof eksLoginSchema>;

export interface EksCluster {
  name: string;
  status: string;
  tags: Readonly<Record<string, string>>;
  /** Missing until the cluster has been created. */
  endpoint?: Endpoint | undefined;
}

export interface Eks {
  readonly homeRegion: string;
  /** Every name in the region, or an error. */
  list(where: Omit<EksRef, 'name'>): Promise<string[]>;
  describe(ref: EksRef): Promise<EksCluster | undefined>;
  /** A bearer token for the cluster, good for some minutes yet. */
  token(ref: EksRef): Promise<string>;
}
