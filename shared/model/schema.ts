import { z } from 'zod';
import { InputError } from './errors.ts';

/** Something wrong in the configuration, at a path of keys. The message holds the cause and the fix. */
export interface Problem {
  path: PropertyKey[];
  message: string;
  /** Worth saying, but no reason to refuse. */
  warning?: boolean;
}

export function problemIf(condition: unknown, path: PropertyKey[], message: string, warning?: true): Problem[] {
  return condition ? [{ path, message, warning }] : [];
}

/** A zod check that reports what one of our parsers has to say about a text. */
export function parsedBy(parse: (text: string) => unknown): z.core.CheckFn<string> {
  return (payload) => {
    try {
      parse(payload.value);
    } catch (error) {
      if (!(error instanceof InputError)) throw error;
      payload.issues.push({ code: 'custom', message: error.message, input: payload.value });
    }
  };
}

/** Parses data from outside. The error names the keys at fault and never their values, which may be secret. */
export function parseAs<T>(schema: z.ZodType<T>, value: unknown, what: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const faults = result.error.issues.slice(0, 3).map((issue) => `${issue.path.join('.') || 'top'}: ${issue.message}`);
  throw new Error(`${what} is malformed (${faults.join('; ')})`);
}

/** The value of a JSON text, or undefined if it is not JSON. `JSON.parse` would quote the text in its error. */
export function jsonOf(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export const stringMap: z.ZodRecord<z.ZodString, z.ZodString> = z.record(z.string(), z.string());

/** For a secret's keys. `stringMap` would silently drop one named `__proto__`, which Kubernetes allows. */
export const dataMap: z.ZodType<Record<string, string>> = z.custom<Record<string, string>>(
  (value) =>
    stringMap.safeParse(value).success && Object.values(value as object).every((item) => typeof item === 'string'),
  'expected a map of strings',
);
