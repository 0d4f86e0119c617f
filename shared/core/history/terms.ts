/** Keeps a row of 100 events, and a batch for the bus, within their limits. */
const LONGEST = 2000;

function flow(value: unknown): string {
  if (Array.isArray(value)) return `[${value.map(flow).join(', ')}]`;
  return typeof value === 'object' && value !== null ? `{${termsOf(value) ?? ''}}` : String(value);
}

/** Part of a configuration on one line, less what is off or empty. Give it nothing that could hold a secret value. */
export function termsOf(part: object): string | undefined {
  const given = Object.entries(part).filter(
    ([, value]) => value !== undefined && value !== false && !(Array.isArray(value) && value.length === 0),
  );
  const text = given.map(([key, value]) => `${key}: ${flow(value)}`).join(', ');
  return text.length > LONGEST ? `${text.slice(0, LONGEST)}...` : text || undefined;
}
