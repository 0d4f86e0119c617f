import * as z from 'zod';
import { hearOfTrial } from '../shared/features/selftest/store.ts';
import { noticeChange } from '../shared/features/webhooks/secret-change.ts';
import { TAG_CALLS } from '../shared/model/messages/secret-event.ts';
import type { StoreDeps } from '../shared/ports/services/deps.ts';
import { functionDeps } from '../shared/wire/function.ts';
import { lambda, type FunctionDefinition } from './stack.ts';

const text = z.string().optional();
const eventSchema = z.object({
  resources: z.array(z.string()).default([]),
  detail: z.object({
    // From Secrets Manager itself.
    name: text,

    // From CloudTrail, which spells the ARN's key in two ways.
    eventName: text,
    errorCode: text,
    requestParameters: z.object({ name: text, secretId: text }).nullish(),
    responseElements: z.object({ arn: text, aRN: text }).nullish(),
  }),
});

/** From EventBridge: a secret has changed, so the clusters that depend on it are due. */
export const definition: FunctionDefinition<StoreDeps, z.infer<typeof eventSchema>, { woken: string[] }> = {
  event: eventSchema,
  async work({ resources, detail }, { ports }) {
    if (detail.errorCode) return { woken: [] };
    const { requestParameters: asked, responseElements: answered } = detail;
    const ids = [...resources, detail.name, asked?.name, asked?.secretId, answered?.arn, answered?.aRN].filter(
      (id) => id !== undefined,
    );
    if (await hearOfTrial(ports, ids)) return { woken: [] };
    const woken = await noticeChange(ports, {
      ids,
      tagsOnly: TAG_CALLS.includes(detail.eventName ?? ''),
    });
    return { woken };
  },
};

export const handler = lambda(definition, functionDeps);
