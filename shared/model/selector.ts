import * as z from 'zod';
import { InputError } from './errors.ts';
import { labelKeySchema, labelsSchema, labelValueSchema, nameSchema, type Labels } from './names.ts';
import { parsedBy } from './schema.ts';

const requirementSchema = z
  .strictObject({
    key: labelKeySchema,
    operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
    values: z.array(labelValueSchema).optional(),
  })
  .refine(({ operator, values }) => ['In', 'NotIn'].includes(operator) === Boolean(values?.length), {
    error: 'In and NotIn need values, and Exists and DoesNotExist take none. Change the operator or the values.',
  });

interface Requirement {
  key: string;
  operator: z.infer<typeof requirementSchema>['operator'] | 'Gt' | 'Lt';
  values?: string[] | undefined;
}

export const labelSelectorSchema: z.ZodString = z.string().normalize().max(4096).check(parsedBy(parseSelector));

export const selectorSchema = z.union([
  labelSelectorSchema,
  z.array(nameSchema),
  z
    .strictObject({ matchLabels: labelsSchema.optional(), matchExpressions: z.array(requirementSchema).optional() })
    .refine(
      (selector) => Object.keys(selector.matchLabels ?? {}).length + (selector.matchExpressions?.length ?? 0) > 0,
      {
        error: 'This selector is empty. Add a label to match, or write "*" for every cluster.',
      },
    ),
]);

/** A kubectl selector, `"*"`, a list of cluster names, or matchLabels and matchExpressions. */
export type Selector = z.infer<typeof selectorSchema>;
type Test = (cluster: { name: string; labels: Labels }) => boolean;
/** `within` is the selector of a team, which narrows its entry's own. */
export type Matcher = Test & { selector: Selector; within?: Selector };

const CLAUSE =
  /^(?:!\s*(?<absent>[^\s=!<>(),]+)|(?<key>[^\s=!<>(),]+)(?:\s*(?<sign>==|=|!=|<|>)\s*(?<value>[^\s=!<>(),]*)|\s+(?<set>in|notin)\s*\((?<values>[^()]*)\))?)$/;
const OPERATORS = { '=': 'In', '==': 'In', '!=': 'NotIn', '<': 'Lt', '>': 'Gt', in: 'In', notin: 'NotIn' } as const;

function parseClause(clause: string): Requirement | undefined {
  const parts = CLAUSE.exec(clause.trim())?.groups;
  if (!parts) return undefined;
  if (parts.absent) return { key: parts.absent, operator: 'DoesNotExist' };
  const key = parts.key ?? '';
  const symbol = (parts.sign ?? parts.set) as keyof typeof OPERATORS | undefined;
  if (!symbol) return { key, operator: 'Exists' };
  if ((symbol === '<' || symbol === '>') && !/^\d+$/.test(parts.value ?? '')) return undefined;
  const values = (parts.value ?? parts.values ?? '').split(',').map((value) => value.trim());
  return { key, operator: OPERATORS[symbol], values };
}

function parseSelector(text: string): Requirement[] {
  if (text.trim() === '*') return [];
  // Commas inside parentheses separate values, not clauses.
  return text
    .normalize()
    .split(/,(?![^()]*\))/)
    .map((clause) => {
      const requirement = parseClause(clause);
      const valid =
        requirement &&
        labelKeySchema.safeParse(requirement.key).success &&
        (requirement.values ?? []).every((value) => labelValueSchema.safeParse(value).success);
      if (valid) return requirement;
      throw new InputError(
        `"${text}" is not a selector: "${clause.trim()}" cannot be read. Write key=value, key!=value, key in (a,b), key or !key, joined by commas; or "*".`,
      );
    });
}

/** The labels that a kubectl selector looks at. */
export function labelKeysOf(selector: string): string[] {
  return parseSelector(selector).map(({ key }) => key);
}

/** Those that it only asks to exist. */
export function bareKeysOf(selector: string): string[] {
  return parseSelector(selector).flatMap(({ key, operator }) => (operator === 'Exists' ? key : []));
}

function satisfies(labels: Labels, { key, operator, values = [] }: Requirement): boolean {
  const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
  switch (operator) {
    case 'Exists':
      return value !== undefined;
    case 'DoesNotExist':
      return value === undefined;
    case 'In':
      return value !== undefined && values.includes(value);
    case 'NotIn':
      return value === undefined || !values.includes(value);
    case 'Gt':
      return /^\d+$/.test(value ?? '') && Number(value) > Number(values[0]);
    case 'Lt':
      return /^\d+$/.test(value ?? '') && Number(value) < Number(values[0]);
  }
}

export function matcherOf(selector: Selector): Matcher {
  return Object.assign(testOf(selector), { selector });
}

export function narrowed(own: Matcher, limit: Matcher): Matcher {
  const test: Test = (cluster) => own(cluster) && limit(cluster);
  return Object.assign(test, { selector: own.selector, within: limit.selector });
}

function testOf(selector: Selector): Test {
  if (Array.isArray(selector)) {
    const names = new Set(selector);
    return ({ name }) => names.has(name);
  }
  const requirements: Requirement[] =
    typeof selector === 'string'
      ? parseSelector(selector)
      : [
          ...Object.entries(selector.matchLabels ?? {}).map(([key, value]): Requirement => ({
            key,
            operator: 'In',
            values: [value],
          })),
          ...(selector.matchExpressions ?? []),
        ];
  return ({ labels }) => requirements.every((requirement) => satisfies(labels, requirement));
}
