import * as z from 'zod';
import { outageMarginSchema } from '../../model/status.ts';
import type { Job } from '../remote/jobs.ts';
import { plan, type Plan } from './plan.ts';
import { stepSchema, warningSchema } from './result.ts';

const amount = z.number();

export const planJob: Job<{ document?: unknown }, Plan> = {
  name: 'plan',
  args: z.object({ document: z.unknown().optional() }),
  result: z.looseObject({
    steps: z.array(stepSchema.loose()),
    warnings: z.array(warningSchema).optional(),
    totals: z.object({ clusters: amount, slots: amount, deliveries: amount }),
    outageMargin: outageMarginSchema.optional(),
    cost: z.object({
      dollarsPerMonth: amount,
      parts: z.record(z.enum(['secrets', 'secretCalls', 'table', 'functions', 'monitoring']), amount),
    }),
  }),
  run: ({ deps }, { document }) => plan(deps, document),
};
