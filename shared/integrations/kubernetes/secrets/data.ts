import * as z from 'zod';
import { suggest } from '../../../model/errors.ts';
import { textField, type Fields } from '../../../model/fields.ts';
import { secretKeySchema, type Labels } from '../../../model/names.ts';
import { excerpt, placeholdersOf, render, type Bound, type Variables } from '../../../model/template.ts';
import type { Content, Parcel } from '../../../ports/delivery.ts';
import { placeholdersIn } from '../objects/checks.ts';
import { mapValues } from '../objects/maps.ts';
import type { Quota } from '../objects/quota.ts';
import { ARGO_CD_TYPE, argoCdFields } from './argo-cd-format.ts';
import { dockerConfigOf } from './docker-config-format.ts';
import { importedText, type FoundData } from './found.ts';
import { withAuthsOf } from './imported-docker-config.ts';
import { withLoginOf } from './imported-kubeconfig.ts';
import { DATA_MAPS, type DataMap, DOCKER_CONFIG_KEY, type SecretSpec } from './schema.ts';

// Turns a slot's fields into a Secret's data.

/** Values are base64, as the API has them. */
export type SecretData = Record<string, string>;

/** Four for three, with room for padding and line breaks. */
const BASE64_PER_BYTE = 4;
const KUBECONFIG_FIELDS: readonly string[] = ['kubeconfig', 'value', 'value.yaml'];

export function base64(value: string | Uint8Array): string {
  return Buffer.from(value).toString('base64');
}

/** Line breaks are allowed, as `base64` prints them. */
export function isBase64(text: string): boolean {
  return z.base64().safeParse(text.replace(/[\r\n]/g, '')).success;
}

export function formatLabels({ format }: SecretSpec): Labels {
  return format === 'argoCd' ? { [ARGO_CD_TYPE]: 'cluster' } : {};
}

function kubeconfigIn(fields: Fields): string {
  const text = KUBECONFIG_FIELDS.map((key) => textField(fields, key)).find(Boolean);
  if (text) return text;
  throw new Error(
    `this format needs a kubeconfig in one of the fields ${KUBECONFIG_FIELDS.join(', ')}. Use data, or do not narrow mirror.field.`,
  );
}

function fill(template: string, variables: Variables, content: Content | undefined, bound: Bound): string | Uint8Array {
  const fields = content?.fields ?? {};
  const texts: [string, string][] = [];
  for (const placeholder of new Set(placeholdersOf(template).filter((name) => name.startsWith('fields.')))) {
    const key = placeholder.slice('fields.'.length);
    const value = Object.hasOwn(fields, key) ? fields[key] : undefined;
    if (value === undefined)
      throw new Error(`the value has no field "${excerpt(key)}". ${suggest(key, Object.keys(fields))}`);
    if (typeof value === 'string') texts.push([key, value]);
    else if (/^\{\{[^{}]*\}\}$/.test(template)) return value;
    else throw new Error(`the field "${key}" is bytes, not text. Give it a key to itself: "{{${placeholder}}}".`);
  }
  return render(
    template,
    { ...variables, generation: content?.stamp.generation, fields: Object.fromEntries(texts) },
    bound,
  );
}

export function renderMap(
  { spec, variables }: Parcel<SecretSpec>,
  map: DataMap,
  content: Content | undefined,
  quota: Quota,
): SecretData {
  const binary = map.startsWith('binary');
  return mapValues(spec[map], (template, key) => {
    const path = `${map}.${key}`;
    const value = fill(template, variables, content, quota.bound(path, binary ? BASE64_PER_BYTE : 1));
    if (!binary || typeof value !== 'string') return base64(quota.take(path, value));
    if (isBase64(value)) return base64(quota.take(path, Buffer.from(value, 'base64')));
    throw new Error(`${path} is not base64. To deliver it as it is, move it to data.`);
  });
}

/** All but the write-only keys. */
export function renderData(
  parcel: Parcel<SecretSpec>,
  content: Content | undefined,
  found: FoundData,
  quota: Quota,
): SecretData {
  const { spec, variables } = parcel;
  if (DATA_MAPS.some((map) => spec[map])) {
    return { ...renderMap(parcel, 'data', content, quota), ...renderMap(parcel, 'binaryData', content, quota) };
  }
  const fields = content?.fields ?? {};
  if (spec.format === 'kubeconfig')
    return { value: base64(withLoginOf(kubeconfigIn(fields), importedText(found, 'value'))) };
  if (spec.format === 'dockerConfig')
    return { [DOCKER_CONFIG_KEY]: base64(withAuthsOf(dockerConfigOf(fields), importedText(found, DOCKER_CONFIG_KEY))) };
  const laidOut = spec.format === 'argoCd' ? argoCdFields(spec, variables, kubeconfigIn(fields), found, quota) : fields;
  return mapValues(laidOut, (value, key) => {
    if (secretKeySchema.safeParse(key).success) return base64(value);
    throw new Error(`the field "${key}" cannot be a Secret's key. Give it another name under data.`);
  });
}

/** All that the data depends on, but for the slot's value. */
export function recipeOf({ spec, variables }: Parcel<SecretSpec>): unknown {
  const { format, argoCd, data, binaryData, dataWoRevision, binaryDataWoRevision } = spec;
  const used = placeholdersIn([argoCd, data, binaryData])
    .filter(({ name }) => !/^(fields\.|generation$)/.test(name))
    .map(({ name }) => render(`{{${name}}}`, variables));
  const laidOut = DATA_MAPS.some((map) => spec[map]);
  return [format, argoCd, data, binaryData, dataWoRevision, binaryDataWoRevision, laidOut, used];
}
