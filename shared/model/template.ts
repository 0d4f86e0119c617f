import * as z from 'zod';
import { InputError, suggest } from './errors.ts';
import type { Labels } from './names.ts';
import { parsedBy } from './schema.ts';

/** What a template can name. Maps are reached as `labels.KEY`. */
export interface Variables {
  credential?: string | undefined;
  cluster?: string | undefined;
  sourceCluster?: string | undefined;
  /** Only for a delivery that fans out. */
  namespace?: string | undefined;
  generation?: string | undefined;
  labels?: Labels | undefined;
  sourceLabels?: Labels | undefined;
  fields?: Readonly<Record<string, string>> | undefined;
}
export type VariableName = keyof Variables;

const PLACEHOLDER = /\{\{([^{}]*)\}\}/g;
const EXCERPT_LENGTH = 200;
const MAPS: readonly string[] = ['labels', 'sourceLabels', 'fields'];

/** The variables that a template names, such as `cluster` or `labels.env`. */
export function placeholdersOf(template: string): string[] {
  return [...template.matchAll(PLACEHOLDER)].map(([, name = '']) => name.trim());
}

function split(placeholder: string): [root: string, key: string] {
  const [root = '', ...key] = placeholder.split('.');
  return [root, key.join('.')];
}

/** How long a rendered text may be, and what to say of a longer one. */
export interface Bound {
  length: number;
  excess: string;
}

const NAME_BOUND: Bound = {
  length: 4096,
  excess: 'a template of a name, a label or an address renders to over 4 KiB. Repeat fewer variables in it.',
};

/** For an error, which may be kept once for each of thousands of namespaces. */
export function excerpt(template: string): string {
  return template.length > EXCERPT_LENGTH ? `${template.slice(0, EXCERPT_LENGTH)}...` : template;
}

/** Substitutes once: what a variable holds is never read as a template. It stops at the variable that passes `bound`. */
export function render(template: string, variables: Variables, bound: Bound = NAME_BOUND): string {
  let growth = 0;
  return template.replace(PLACEHOLDER, (match: string, name: string, offset: number) => {
    const [root, key] = split(name.trim());
    const found = Object.hasOwn(variables, root) ? variables[root as VariableName] : undefined;
    const value = typeof found === 'object' ? (Object.hasOwn(found, key) ? found[key] : undefined) : found;
    if (value === undefined) {
      throw new InputError(
        `{{${excerpt(name.trim())}}} has no value here. Give it one, or take it out of "${excerpt(template)}".`,
      );
    }
    if (offset + growth + value.length > bound.length) throw new InputError(bound.excess);
    growth += value.length - match.length;
    return value;
  });
}

/** A template that may name these variables and no others. */
export function templateSchema(allowed: readonly VariableName[]): z.ZodString {
  const spellings = allowed.map((name) => (MAPS.includes(name) ? `${name}.KEY` : name));
  return z.string().check(
    parsedBy((template) => {
      for (const placeholder of placeholdersOf(template)) {
        const [root, key] = split(placeholder);
        if (allowed.includes(root as VariableName) && MAPS.includes(root) === (key !== '')) continue;
        throw new InputError(`{{${placeholder}}} is not a variable here. ${suggest(placeholder, spellings)}`);
      }
    }),
  );
}
