import type * as z from 'zod';
import { InputError } from '../../../model/errors.ts';
import { problemIf, type Problem } from '../../../model/schema.ts';
import { placeholdersOf } from '../../../model/template.ts';

// What every kind of delivery checks in its names and templates.

const SLOT_VARIABLE = /^(credential|sourceCluster|sourceLabels|generation|fields)\b/;

export function valid(schema: z.ZodType<string>, text: string): string {
  const [issue] = schema.safeParse(text).error?.issues ?? [];
  if (issue) throw new InputError(issue.message);
  return text;
}

/** What can be told of a name's template before any cluster is known. */
export function checkName(schema: z.ZodType<string>, template: string | undefined, path: PropertyKey[]): Problem[] {
  if (template === undefined || schema.safeParse(template.replace(/\{\{[^{}]*\}\}/g, 'x')).success) return [];
  return [{ path, message: schema.safeParse(template).error?.issues[0]?.message ?? '' }];
}

/** Every placeholder in a part of a declaration, with its path. */
export function placeholdersIn(node: unknown, path: PropertyKey[] = []): { path: PropertyKey[]; name: string }[] {
  if (typeof node === 'string') return placeholdersOf(node).map((name) => ({ path, name }));
  if (typeof node !== 'object' || node === null) return [];
  return Object.entries(node).flatMap(([key, child]) =>
    key === 'literalAnnotations' ? [] : placeholdersIn(child, [...path, Array.isArray(node) ? Number(key) : key]),
  );
}

/** Without `from` there is no slot for a template to speak of, and without `namespaces` no choice of namespace. */
export function checkSlotVariables(spec: { from?: string | undefined; namespaces?: unknown }): Problem[] {
  return placeholdersIn(spec).flatMap(({ path, name }) => [
    ...problemIf(
      spec.from === undefined && SLOT_VARIABLE.test(name),
      path,
      `{{${name}}} needs a credential. Add \`from\`, or take it out.`,
    ),
    ...problemIf(
      spec.namespaces === undefined && name === 'namespace',
      path,
      '{{namespace}} is for a Secret with `namespaces`. Write the name itself.',
    ),
  ]);
}
