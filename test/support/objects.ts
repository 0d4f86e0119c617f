import { SECRET, secretFields } from '../../shared/model/kube.ts';

/** A Secret's manifest, from plain text. */
export function secretManifest(namespace, name, texts, rest = {}) {
  const data = Object.entries(texts).map(([key, text]) => [key, Buffer.from(text).toString('base64')]);
  return { ...rest, metadata: { namespace, name, ...rest.metadata }, data: Object.fromEntries(data) };
}

/** A Secret's keys as text. Undefined if there is no such Secret. */
export async function secretTexts(kube, namespace, name) {
  const secret = await kube.get(SECRET, { namespace, name });
  return secret && secretFields(secret);
}

/** The rows of a status list, by name. */
export function byName(rows, key = 'name') {
  return Object.fromEntries(rows.map((row) => [row[key], row]));
}
