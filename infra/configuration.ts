import type { ConfigInput } from '../shared/config/schema.ts';

/** What `tokenwheel.yaml` holds. In the package, `scripts/declarations.ts` spells out every kind's keys. */
export type Configuration = ConfigInput & Record<string, unknown>;
