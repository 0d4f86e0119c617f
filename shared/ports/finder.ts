import * as z from 'zod';
import { type Found } from '../model/found.ts';
import type { Permission } from '../model/kube.ts';
import { type Problem } from '../model/schema.ts';
import type { Selector } from '../model/selector.ts';
import { type DeliveryStatus, type SlotStatus } from '../model/status.ts';
import type { ClusterContext } from './cluster-context.ts';

/** How a found object's declarations stand. Both are empty once they have been removed. */
export interface Outcome {
  slot?: SlotStatus | undefined;
  deliveries: DeliveryStatus[];
}

export interface Finder<Spec = unknown> {
  readonly section: 'discover' | 'adopt';
  /** The entry's `kind`. */
  readonly kind: string;
  /** The whole entry, with `kind` as a literal. Parsing its own output must give the same again. */
  readonly schema: z.ZodType<Spec> & z.core.$ZodTypeDiscriminable;
  /** Where it looks. `[AWS_CLUSTER]` for a finder that needs no cluster. */
  hosts(spec: Spec): Selector;
  permissions(spec: Spec): Permission[];
  /** Paths start at the entry. */
  check?(spec: Spec): Problem[];
  /** Reads only. Everything, or an error, which means "unknown". One bad object is a failing finding. */
  find(context: ClusterContext, spec: Spec, before: readonly Found[]): Promise<Found[]>;
  /** Runs before anything is minted for the object: the place to add a finalizer. Writes only on change. */
  claim?(context: ClusterContext, spec: Spec, found: Found): Promise<void>;
  /** Lets go of every object that `claim` has marked, when the cluster leaves. Safe to repeat. */
  release?(context: ClusterContext, spec: Spec): Promise<void>;
  /** Writes the object's status, and lets go of a deleted one. Writes only on change. */
  report?(context: ClusterContext, spec: Spec, found: Found, outcome: Outcome): Promise<void>;
  /** Called by the sweep alone, for what this very pass found with `sweep`. */
  remove?(context: ClusterContext, spec: Spec, found: Found): Promise<void>;
}
