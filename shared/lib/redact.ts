const SECRET_SHAPES: readonly RegExp[] = [
  /\beyJ[\w-]{8,}(\.[\w-]*){0,2}/g,
  /(?<=\b[\da-f]{24}\.)[\w-]{32,}/g,
  /(?<=\btwj\.[\da-f]{16}\.)[\da-f]+/g,
  /(?<=(?<![\w-])[a-z\d]{6}\.)[a-z\d]{16}(?![\w-])/g,
  /k8s-aws-v1\.[\w-]+/g,
  /-----BEGIN [A-Z\d ]*PRIVATE KEY-----[^]*?(-----END [A-Z\d ]*PRIVATE KEY-----|$)/g,
  /(?<=\bBearer )[\w.~+/=-]{16,}/g,
  /(?<=:\/\/)[^/\s:@]{1,256}:[^/\s@]{1,256}(?=@)/g,
];
const MASK = '[redacted]';
/** Masking anything shorter would blot out ordinary words. */
const SHORTEST_SECRET = 6;

/** Servers can echo what they were sent. Masks the given values, and whatever has the shape of a credential. */
export function redact(text: string, secrets: readonly (string | undefined)[] = []): string {
  const masked = secrets
    .filter((secret): secret is string => secret !== undefined && secret.length >= SHORTEST_SECRET)
    .reduce((rest, secret) => rest.replaceAll(secret, MASK), text);
  return SECRET_SHAPES.reduce((rest, shape) => rest.replace(shape, MASK), masked);
}
