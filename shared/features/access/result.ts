import * as z from 'zod';

const readerSchema = z.looseObject({
  via: z.enum(['iam', 'kubernetes']),
  /** `User`, `Group` or `ServiceAccount`; or a principal's type in IAM, such as `AWS`. */
  kind: z.string(),
  /** As IAM writes it, or as `kubectl --as` and `--as-group` take it. */
  subject: z.string(),
  /** `read`: the value that tokenwheel holds. `mint`: another that is as good. */
  can: z.enum(['read', 'mint']),
  /** For a mirror, its slot's. */
  cluster: z.string().optional(),
  /** Omitted where one ClusterRoleBinding reaches the credential in several. */
  namespace: z.string().optional(),
  verbs: z.array(z.string()),
  /** The objects on which it has those verbs: the first few, and how many more. */
  on: z.string(),
  /** The binding and its role, or the policy's statement. */
  through: z.string(),
});
export type Reader = z.infer<typeof readerSchema>;

export const accessSchema = z.looseObject({
  credential: z.string(),
  readers: z.array(readerSchema),
  /** What could not be read this time, and then what never can. */
  notSeen: z.array(z.string()),
  /** Every policy, role and binding that bears on it was read. */
  complete: z.boolean(),
});
export type Access = z.infer<typeof accessSchema>;

/** What one look found. A gap is something that should have been read and was not. */
export interface Findings {
  readers: Reader[];
  gaps: string[];
}

const SHOWN = 3;

export function firstFew(names: readonly string[], separator: string = ', '): string {
  const more = names.length > SHOWN ? ` and ${names.length - SHOWN} more` : '';
  return `${names.slice(0, SHOWN).join(separator)}${more}`;
}
