import * as z from 'zod';
import { stampSchema } from '../../../model/delivery.ts';
import { jsonAs } from '../../../model/schema.ts';
import type { Memo } from '../../../ports/delivery.ts';

// What the table keeps of a delivered Secret, for when someone takes our notes off it. No seal of a value may be among
// this: the table also has the seals' key, so its readers could test guesses.

const restartSchema = z.object({
  since: z.number(),
  /** A digest of the pod template that it was restarted from, if all its pods were of that one. */
  from: z.string().optional(),
});
export type Restart = z.infer<typeof restartSchema>;

/** How far the workloads are with one edition of a Secret's data, by `KIND/NAME`. */
export const restartsSchema = z.object({
  edition: z.string(),
  workloads: z.record(z.string(), restartSchema.or(z.literal('done'))),
});
export type Restarts = z.infer<typeof restartsSchema>;

const memoSchema = restartsSchema.extend({ uid: z.string(), holds: stampSchema.optional(), recipe: z.string() });
export type SecretMemo = z.infer<typeof memoSchema>;

export function packMemo(memo: SecretMemo): Memo {
  return { secret: JSON.stringify(memo) };
}

export function unpackMemo(memo: Memo | undefined): SecretMemo | undefined {
  return jsonAs(memoSchema, memo?.secret);
}
