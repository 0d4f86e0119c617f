import type { Kinds } from '../model/config.ts';
import { ownAccess } from '../sources/own-access.ts';
import { serviceAccountToken } from '../sources/service-account-token.ts';

/** A new kind is one file, and one line here. */
export const kinds: Kinds = {
  sources: [serviceAccountToken],
  deliveries: [],
  finders: [],
  access: ownAccess,
};
