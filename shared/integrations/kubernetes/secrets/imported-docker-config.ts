import * as z from 'zod';
import { jsonAs, mapSchema } from '../../../model/schema.ts';
import { pickKeys } from '../objects/maps.ts';

const dockerConfigSchema = z.looseObject({ auths: mapSchema(z.string(), z.unknown()).default({}) });

/** The kubelet ignores a scheme and an API version, and would try the old login under either spelling. */
function registryOf(key: string): string {
  return key.replace(/^https?:\/\//, '').replace(/(\/v[12])?\/?$/, '');
}

/** Their Docker configuration, with our logins in place of theirs for the same registries. */
export function withAuthsOf(ours: string, theirs: string): string {
  const found = jsonAs(dockerConfigSchema, theirs);
  if (!found) return ours;
  const { auths } = dockerConfigSchema.parse(JSON.parse(ours));
  const renewed = new Set(Object.keys(auths).map(registryOf));
  const others = pickKeys(found.auths, (key) => !renewed.has(registryOf(key)));
  return JSON.stringify({ ...found, auths: { ...others, ...auths } });
}
