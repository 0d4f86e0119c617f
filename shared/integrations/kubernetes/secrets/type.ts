// The type of a plain copy whose entry gives none.
import {
  ACCOUNT_TOKEN_TYPE,
  BOOTSTRAP_TOKEN_TYPE,
  DOCKER_CONFIG_KEY,
  OPAQUE,
  PULL_SECRET_TYPE,
  type SecretSpec,
} from './schema.ts';

export const PULL_TYPES: readonly string[] = [PULL_SECRET_TYPE, 'kubernetes.io/dockercfg'];

/** A copy of one of these is only data. With its type it would be a login in the cluster that it is copied to. */
const NOT_TO_COPY: readonly string[] = [ACCOUNT_TOKEN_TYPE, BOOTSTRAP_TOKEN_TYPE];

/** `keys`: those that we set. `present`: the type of the Secret that is there. */
export function typeOf(spec: SecretSpec, keys: readonly string[], present?: string): string {
  const pulls = keys.includes(DOCKER_CONFIG_KEY) || (spec.import && present === PULL_SECRET_TYPE);
  return spec.type ?? (pulls ? PULL_SECRET_TYPE : OPAQUE);
}

export function lostType({ type }: SecretSpec, sourceType: string): string | undefined {
  if (type !== undefined || [OPAQUE, PULL_SECRET_TYPE, ...NOT_TO_COPY].includes(sourceType)) return undefined;
  return `its source has the type ${sourceType}, and the copy is ${OPAQUE}. Set type: ${sourceType}, or type: ${OPAQUE} if that is meant.`;
}
