import * as z from 'zod';
import { $constructor } from 'zod/v4/core';
import { countMarks, MAX_JSON_MARKS } from '../lib/json-bulk.ts';
import { InputError } from './errors.ts';

const MAX_PATH_LENGTH = 300;
/** Otherwise zod makes an issue of each of a million bad items. It has no public way to parse so and name the fault. */
export const FIRST_FAULT: z.core.ParseContextInternal<z.core.$ZodIssue> = { abortEarly: true };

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
  const result = schema.safeParse(value, FIRST_FAULT);
  if (result.success) return result.data;
  const faults = result.error.issues
    .slice(0, 3)
    .map((issue) => `${issue.path.join('.').slice(0, MAX_PATH_LENGTH) || 'top'}: ${issue.message}`);
  throw new Error(`${what} is malformed (${faults.join('; ')})`);
}

/**
 * The value of a JSON text, or undefined if it is not JSON or would take too much memory. `JSON.parse` would quote the
 * text in its error.
 */
export function jsonOf(text: string, maxMarks: number = MAX_JSON_MARKS): unknown {
  if (text.length > maxMarks && countMarks(text, maxMarks) > maxMarks) return undefined;
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** The value of a JSON text that may be missing or mangled. Making an error for each that is missing would be slow. */
export function jsonAs<T>(schema: z.ZodType<T>, text: string | undefined): T | undefined {
  return text ? schema.safeParse(jsonOf(text)).data : undefined;
}

const PROTO = '__proto__';

/** zod skips this one key of a record. Here it is checked as any other is, and kept. */
const WholeRecord = $constructor<z.ZodRecord>('WholeRecord', (record, definition) => {
  // As a statement, TypeScript would take this for an assertion that it cannot follow through the namespace.
  void z.ZodRecord.init(record, definition);
  const parse = record._zod.parse.bind(record._zod);
  record._zod.parse = (payload, context) => {
    const given: unknown = payload.value;
    const parsed = parse(payload, context);
    if (!z.util.isPlainObject(given) || !Object.hasOwn(given, PROTO)) return parsed;
    const check = (schema: z.core.$ZodType, value: unknown): unknown => {
      // None of our schemas is asynchronous.
      const result = schema._zod.run({ value, issues: [] }, context) as z.core.ParsePayload;
      payload.issues.push(...z.util.prefixIssues(PROTO, result.issues));
      return result.value;
    };
    check(definition.keyType, PROTO);
    payload.value = { ...(payload.value as object), [PROTO]: check(definition.valueType, given[PROTO]) };
    return payload;
  };
});

/** For a map whose keys are someone else's choice. `z.record` would silently drop one named `__proto__`. */
export function mapSchema<Key extends z.ZodString, Value extends z.ZodType>(
  keyType: Key,
  valueType: Value,
): z.ZodRecord<Key, Value> {
  return new WholeRecord({ type: 'record', keyType, valueType }) as z.ZodRecord<Key, Value>;
}

/**
 * A record ignores `FIRST_FAULT`, so it is shown only its first bad entry. `z.preprocess` could do that too, but would
 * drop defaults from the published JSON Schema.
 */
function stoppingEarly(record: z.ZodRecord<z.ZodString, z.ZodString>): z.ZodRecord<z.ZodString, z.ZodString> {
  const run = record._zod.run.bind(record._zod);
  record._zod.run = (payload, context) => {
    const map: unknown = payload.value;
    if (context.abortEarly && z.util.isPlainObject(map)) {
      const bad = Object.keys(map).find((key) => typeof map[key] !== 'string');
      if (bad !== undefined) payload.value = { [bad]: map[bad] };
    }
    return run(payload, context);
  };
  return record;
}

export const stringMap: z.ZodRecord<z.ZodString, z.ZodString> = stoppingEarly(mapSchema(z.string(), z.string()));

/** For a secret's keys. Unlike `stringMap` it makes no copy, and its error names no key. */
export const dataMap: z.ZodType<Record<string, string>> = z.custom<Record<string, string>>(
  (value) => z.util.isPlainObject(value) && Object.values(value).every((item) => typeof item === 'string'),
  'expected a map of strings',
);
