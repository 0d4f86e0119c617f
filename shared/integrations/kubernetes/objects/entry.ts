import * as z from 'zod';
import { refText, type KubeObject } from '../../../model/kube.ts';
import { MARK } from '../../../model/marks.ts';
import type { Marked, Parcel } from '../../../ports/delivery.ts';

// What an object was written for, which is all that is left to go by if its record is lost.

export const entrySchema = z.object({
  name: z.string(),
  cluster: z.string().optional(),
  id: z.string(),
  keep: z.boolean(),
});

export function entryOf({ name, variables, place }: Parcel): z.infer<typeof entrySchema> {
  return { name, cluster: variables.cluster, id: refText(place), keep: place.keep };
}

export function slotOn({ metadata: { annotations = {} } }: KubeObject): Marked['from'] {
  const { [MARK.credential]: credential, [MARK.cluster]: cluster } = annotations;
  return credential && cluster ? { credential, cluster } : undefined;
}
