import { z } from 'zod';
import { nameSchema, secretIdSchema } from './names.ts';
import { selectorSchema } from './selector.ts';

/** What a caller, or a hook's `do`, asks for. */
export const hookActionSchema = z.strictObject({
  action: z.enum(['sync', 'rotate']).describe('`sync` checks for drift now; `rotate` makes a new generation.'),
  credential: nameSchema.optional().describe('Omitted: every credential that the hook may touch.'),
  clusters: selectorSchema.optional().describe('Omitted: every cluster that the hook may touch.'),
  revokeNow: z
    .boolean()
    .optional()
    .describe('With `rotate`: skip `minInterval`, and revoke earlier generations at once.'),
});
export type HookAction = z.infer<typeof hookActionSchema>;

export const webhookSchema = z
  .strictObject({
    secret: secretIdSchema.describe('The Secrets Manager secret whose text, current or previous, is the signing key.'),
    scheme: z.enum(['standard', 'github']).default('standard').describe('How requests are signed.'),
    allow: z
      .array(z.enum(['sync', 'rotate', 'revokeNow']))
      .optional()
      .describe('What a caller may ask for. Omitted: `sync`, or just what `do` says.'),
    credentials: z.array(nameSchema).optional().describe('The credentials that it may touch. Omitted: all.'),
    clusters: selectorSchema.optional().describe('The clusters that it may touch. Omitted: all.'),
    events: z.array(z.string()).optional().describe('For `github`: the events that count. Omitted: all.'),
    do: hookActionSchema.optional().describe("A fixed action. The body's content is then ignored."),
  })
  .refine((hook) => hook.scheme === 'github' || !hook.events, {
    path: ['events'],
    error: 'Only GitHub names events. Set scheme: github, or remove this.',
  })
  .refine((hook) => !hook.do?.revokeNow || hook.do.action === 'rotate', {
    path: ['do', 'revokeNow'],
    error: 'This goes with action: rotate. Change the action, or remove it.',
  });
export type Webhook = z.infer<typeof webhookSchema>;
