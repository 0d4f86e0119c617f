import * as z from 'zod';
import type { Host } from './cluster.ts';
import { nameSchema } from './names.ts';
import { labelSelectorSchema, selectorSchema, type Selector } from './selector.ts';
import type { Variables } from './template.ts';

/** The keys that every delivery's schema has. */
export const deliveryKeys = {
  from: nameSchema.optional().describe('The credential that fills it. There is one delivery for each of its slots.'),
  clusters: selectorSchema.optional().describe("Where it lands. Omitted: the slot's own cluster."),
};

const namespaceGlobSchema = z.string().regex(/^[a-z0-9*](?:[a-z0-9*-]{0,61}[a-z0-9*])?$/, {
  error: (issue) =>
    `"${String(issue.input)}" is not a namespace's name or a glob. Use lower-case letters, digits, "-" and "*".`,
});

const choiceSchema = z.union([labelSelectorSchema, z.array(namespaceGlobSchema)]);

/** The keys of a delivery that can land in many namespaces. */
export const fanOutKeys = {
  namespaces: choiceSchema
    .optional()
    .describe('Instead of `metadata.namespace`: a label selector, a list of names or globs, or "*".'),
  exceptNamespaces: choiceSchema
    .optional()
    .describe('Namespaces to leave out, written the same way. A bare word is a name as well as a label.'),
};

export type NamespaceChoice = z.infer<typeof choiceSchema>;

export interface FanOut {
  namespaces: NamespaceChoice;
  except?: NamespaceChoice | undefined;
}

export interface DeliverySpec {
  from?: string | undefined;
  clusters?: Selector | undefined;
}

/** Which publication something holds. Numbers compare only within one mirror ARN. */
export const stampSchema = z.object({ arn: z.string(), number: z.number(), generation: z.string() });
export type Stamp = z.infer<typeof stampSchema>;

/** Where a delivery's objects are. It is stored, and is all that is left to go by once the declaration is gone. */
export const placeSchema = z.object({
  /** Unique in the cluster among deliveries of its kind. Two declarations with one key name the same objects. */
  key: z.string(),
  namespace: z.string(),
  name: z.string(),
  /** Removal lets go of the objects instead of deleting them. */
  keep: z.boolean(),
  /** The team for which the objects are kept. */
  team: z.string().optional(),
});
export type Place = z.infer<typeof placeSchema>;

/** What a delivery's templates can name before it has a value. */
export function parcelVariables({ from }: DeliverySpec, host: Host, source: Host | undefined): Variables {
  return {
    credential: from,
    cluster: host.name,
    labels: host.labels,
    sourceCluster: source?.name,
    sourceLabels: source?.labels,
  };
}

/** The place is taken by an object that has never been ours, and so holds no value of ours. */
export class Occupied extends Error {}
