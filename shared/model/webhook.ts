import * as z from 'zod';
import { nameSchema, secretIdSchema } from './names.ts';
import { selectorSchema } from './selector.ts';

/** Where the table keeps the messages that were seen, and what they have used of each limit. */
export const HOOKS_PARTITION = 'hooks';

/** What a caller, or a hook's `do`, asks for. */
export const hookActionSchema = z
  .strictObject({
    action: z.enum(['sync', 'rotate']).describe('`sync` checks for drift now; `rotate` makes a new generation.'),
    credential: nameSchema.optional().describe('Omitted: every credential that the hook may touch.'),
    clusters: selectorSchema.optional().describe('Omitted: every cluster that the hook may touch.'),
    revokeNow: z
      .boolean()
      .optional()
      .describe('With `rotate`: skip `minInterval`, and revoke earlier generations at once.'),
  })
  .refine(({ action, revokeNow }) => !revokeNow || action === 'rotate', {
    path: ['revokeNow'],
    error: 'This goes with action: rotate. Change the action, or remove it.',
  });
export type HookAction = z.infer<typeof hookActionSchema>;

/** What a hook would have to allow for this action, and does not. */
export function missingRight(
  hook: { allow?: string[] | undefined; do?: unknown },
  { action, revokeNow }: HookAction,
): string | undefined {
  const needed = revokeNow ? [action, 'revokeNow'] : [action];
  const allowed = hook.allow ?? (hook.do ? needed : ['sync']);
  return needed.find((right) => !allowed.includes(right));
}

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
  .refine((hook) => !hook.do || !missingRight(hook, hook.do), {
    path: ['allow'],
    error: 'This forbids what `do` asks for. Add that, or remove `allow`.',
  })
  .refine((hook) => !hook.do?.credential || (hook.credentials?.includes(hook.do.credential) ?? true), {
    path: ['credentials'],
    error: 'This leaves out the credential that `do` names. Add it, or remove `credentials`.',
  });
export type Webhook = z.infer<typeof webhookSchema>;
