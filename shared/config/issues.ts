import * as z from 'zod';
import { suggest } from '../model/errors.ts';
import type { Problem } from '../model/schema.ts';

// zod's findings, in our words: each with a cause and a fix.

type Issue = z.core.$ZodIssue;

const NOUNS: Readonly<Record<string, string>> = {
  string: 'text',
  number: 'a number, without quotes',
  int: 'a whole number, without quotes',
  boolean: 'true or false, without quotes',
  array: 'a list',
  object: 'a map of keys',
  record: 'a map of keys',
};

function isWrongType(issues: readonly Issue[]): boolean {
  return issues.some(({ code, path }) => code === 'invalid_type' && path.length === 0);
}

/** Of a union's branches, keeps the one that the value was evidently meant for. */
export function flatten(issues: readonly Issue[], prefix: PropertyKey[] = []): Issue[] {
  return issues.flatMap((issue): Issue[] => {
    const path = [...prefix, ...issue.path];
    if (issue.code === 'invalid_key') return flatten(issue.issues, path);
    if (issue.code !== 'invalid_union' || issue.errors.length === 0) return [{ ...issue, path }];
    const fitting = issue.errors.filter((branch) => !isWrongType(branch)).sort((a, b) => a.length - b.length);
    return flatten(fitting[0] ?? issue.errors[0] ?? [], path);
  });
}

function schemasAt(schema: z.core.$ZodType, path: readonly PropertyKey[]): z.core.$ZodType[] {
  if (schema instanceof z.ZodUnion) return schema.options.flatMap((option) => schemasAt(option, path));
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault)
    return schemasAt(schema.unwrap(), path);
  const [key, ...rest] = path;
  if (key === undefined) return [schema];
  if (schema instanceof z.ZodArray) return schemasAt(schema.element, rest);
  if (schema instanceof z.ZodRecord) return schemasAt(schema.valueType, rest);
  const child = schema instanceof z.ZodObject ? (schema.shape as z.core.$ZodShape)[String(key)] : undefined;
  return child ? schemasAt(child, rest) : [];
}

function keysAt(schema: z.ZodType, path: readonly PropertyKey[]): string[] {
  const keys = schemasAt(schema, path).flatMap((found) =>
    found instanceof z.ZodObject ? Object.keys(found.shape) : [],
  );
  return [...new Set(keys)].filter((key) => key !== '$schema');
}

/** Words for zod's own checks. Those that a schema states itself take precedence. */
export const explain: z.core.$ZodErrorMap = (issue) => {
  switch (issue.code) {
    case 'invalid_type': {
      const noun = NOUNS[issue.expected] ?? issue.expected;
      if (issue.input === undefined) return `It is missing. Add it, as ${noun}.`;
      if (issue.input === null) return `It is empty. Give it ${noun}, or remove it.`;
      const template = issue.expected === 'string' && typeof issue.input === 'object' && !Array.isArray(issue.input);
      const given = Array.isArray(issue.input) ? 'array' : typeof issue.input;
      return `It is ${NOUNS[given]?.split(',')[0] ?? given}. Write ${noun}${template ? ', in quotes if it starts with "{{"' : ''}.`;
    }
    case 'invalid_value':
      return `${JSON.stringify(issue.input) ?? 'Nothing'} is not a choice here. ${suggest(String(issue.input), issue.values.map(String))}`;
    case 'invalid_union': {
      const options = z.array(z.string()).safeParse(issue.options).data;
      const given = z.object({ kind: z.string() }).safeParse(issue.input).data?.kind ?? '';
      return options && `"${given}" is not a kind here. ${suggest(given, options)}`;
    }
    case 'too_small':
      return `It is too ${issue.origin === 'number' || issue.origin === 'int' ? 'small' : 'short'}. The least is ${issue.minimum}.`;
    case 'too_big':
      return `It is too ${issue.origin === 'number' || issue.origin === 'int' ? 'large' : 'long'}. The most is ${issue.maximum}.`;
    default:
      return undefined;
  }
};

export function problemsOf(issues: readonly Issue[], schema: z.ZodType): Problem[] {
  return issues.flatMap((issue): Problem[] =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => ({
          path: [...issue.path, key],
          message: `Unknown key. ${suggest(key, keysAt(schema, issue.path))}`,
        }))
      : [{ path: issue.path, message: issue.message }],
  );
}
