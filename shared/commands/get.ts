import { z } from 'zod';
import { InputError, suggest } from '../model/errors.ts';
import { decodeMirror, type Fields } from '../model/fields.ts';
import { jsonOf, stringMap } from '../model/schema.ts';
import { decodeText } from '../model/text.ts';
import { parseVersionId } from '../model/version.ts';
import type { World } from '../model/world.ts';
import { selectSlot } from './select.ts';

export interface Mirrored {
  /** The mirror's JSON as it is stored. One that keeps a single field is given in the same shape. */
  stored: Record<string, string>;
  fields: Fields;
}

/** A slot's value in force. */
export async function getValue(
  world: World,
  filter: { credential: string; cluster?: string | undefined },
): Promise<Mirrored> {
  const { mirror, declaration, credential, cluster, record } = await selectSlot(world, filter);
  const value = await world.secrets.read(mirror);
  const generation = parseVersionId(value?.versionId)?.generation;
  if (!value || !generation)
    throw new Error(
      `"${credential}" has no value in ${cluster} yet. Run \`tokenwheel run\`, or see \`tokenwheel status\`.`,
    );
  const text = decodeText(value.bytes);
  const whole = stringMap.and(z.object({ generation: z.literal(generation) })).safeParse(jsonOf(text)).data;
  if (whole) return { stored: whole, fields: decodeMirror(text) };
  const fields = { [declaration.mirror?.field ?? 'value']: text };
  const expiresAt = record?.current?.generation === generation ? record.current.expiresAt : undefined;
  return {
    stored: { ...fields, generation, ...(expiresAt && { expiresAt: new Date(expiresAt).toISOString() }) },
    fields,
  };
}

export function fieldIn({ stored, fields }: Mirrored, key: string): string | Uint8Array {
  const all: Fields = { ...stored, ...fields };
  const value = Object.hasOwn(all, key) ? all[key] : undefined;
  if (value !== undefined) return value;
  throw new InputError(`there is no field "${key}". ${suggest(key, Object.keys(all))}`);
}
