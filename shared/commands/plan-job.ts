import { z } from 'zod';
import type { Job } from './jobs.ts';
import { plan, type Plan } from './plan.ts';

const text = z.string().optional();
const amount = z.number();

export const planJob: Job<{ document?: unknown }, Plan> = {
  name: 'plan',
  args: z.object({ document: z.unknown().optional() }),
  result: z.looseObject({
    steps: z.array(
      z.looseObject({
        cluster: z.string(),
        credential: text,
        delivery: text,
        action: z.string(),
        generation: text,
        reason: z.string(),
      }),
    ),
    totals: z.object({ clusters: amount, slots: amount, deliveries: amount }),
    cost: z.object({
      dollarsPerMonth: amount,
      parts: z.record(z.enum(['secrets', 'secretCalls', 'table', 'functions', 'monitoring']), amount),
    }),
  }),
  run: ({ world }, { document }) => plan(world, document),
};
