import { suggest } from './errors.ts';

/** `Did you mean "NAME"?`, but only if a known name is close enough to make this one a likely typo. */
export function typoHint(name: string, known: readonly string[]): string | undefined {
  const hint = suggest(name, known);
  return hint.endsWith('?') ? hint : undefined;
}
