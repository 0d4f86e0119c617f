import * as z from 'zod';
import { configSchema } from '../shared/config/schema.ts';
import { kinds } from '../shared/wire/kinds.ts';

/** The configuration's shape as people write it, in the draft that editors read. `validate` checks more. */
export function configJsonSchema(): Record<string, unknown> {
  return { ...z.toJSONSchema(configSchema(kinds), { io: 'input', target: 'draft-7' }), title: 'Configuration' };
}
