import * as z from 'zod';
import { configSchema } from '../../shared/config/schema.ts';
import { kinds } from '../../shared/wire/kinds.ts';

type Schema = z.core.JSONSchema.JSONSchema;

const INTRODUCTION = `# Configuration

<!-- Written by \`npm run docs\` from the schema. -->

One file, YAML or JSON. \`tokenwheel validate FILE\` checks it offline and reports every error at once; an unknown key is an
error. It holds no secret value. For completion in an editor, start it with
\`# yaml-language-server: $schema=node_modules/tokenwheel/dist/schema.json\`. That schema checks shapes only.

| kind of value | how it is written |
| --- | --- |
| duration | Go's syntax, plus \`d\`: \`90m\`, \`1h30m\`, \`7d\`. |
| selector | A kubectl selector (\`env=prod,region in (eu,us)\`), \`matchLabels\` and \`matchExpressions\`, a list of cluster names, or \`"*"\`. |
| template | \`{{name}}\`, substituted once, with no logic: \`credential\`, \`cluster\`, \`sourceCluster\`, \`labels.KEY\`, \`sourceLabels.KEY\`, \`generation\`, \`namespace\`, \`fields.KEY\`. Two things that render one name are an error. |
| URL pattern | \`https://*.example.com:6443/path\`. A leading \`*.\` is any subdomain, another \`*\` stays within one label, \`:*\` is any port, and a path covers what is beneath it. |

A key with no default is optional unless it is marked as required. [Concepts](concepts.md) explains slot, mirror and
the other terms.
`;

function branchesOf(schema: Schema): Schema[] {
  return (schema.anyOf ?? schema.oneOf)?.flatMap(branchesOf) ?? [schema];
}

function child(schema: unknown): Schema | undefined {
  return typeof schema === 'object' && schema !== null ? (schema as Schema) : undefined;
}

function isSelector(schema: Schema): boolean {
  return branchesOf(schema).some(({ properties }) => properties?.matchLabels);
}

function typeOf(schema: Schema): string {
  if (isSelector(schema)) return 'selector';
  const names = branchesOf(schema).flatMap((branch) => {
    const choices = branch.const === undefined ? branch.enum : [branch.const];
    return (
      choices?.map((choice) => `\`${String(choice)}\``) ??
      { array: 'list', object: 'map' }[String(branch.type)] ??
      String(branch.type)
    );
  });
  return [...new Set(names)].join(' or ');
}

/** A row for each key beneath this schema, depth first. */
function rowsOf(schema: Schema, path: string): string[] {
  if (isSelector(schema)) return [];
  return branchesOf(schema).flatMap(({ properties = {}, required = [], items }) => [
    ...(child(items) ? rowsOf(child(items) ?? {}, `${path}[]`) : []),
    ...Object.entries(properties).flatMap(([key, value]) => {
      const property = child(value) ?? {};
      const name = path ? `${path}.${key}` : key;
      const fallback =
        property.default === undefined || property.properties ? '' : `\`${JSON.stringify(property.default)}\``;
      const cells = [
        `\`${name}\``,
        typeOf(property),
        required.includes(key) ? 'required' : fallback,
        property.description ?? '',
      ];
      return [`| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`, ...rowsOf(property, name)];
    }),
  ]);
}

function section(title: string, description: string | undefined, schema: Schema): string {
  const rows = rowsOf(schema, '');
  const table =
    rows.length > 0 && ['| key | type | default | meaning |', '| --- | --- | --- | --- |', ...rows].join('\n');
  return `${[`## ${title}`, description, table].filter(Boolean).join('\n\n')}\n`;
}

export function configurationPage(): string {
  const { properties = {} } = z.toJSONSchema(configSchema(kinds), { io: 'input' });
  const sections = Object.entries(properties).flatMap(([key, value]) => {
    const { description, additionalProperties, items, ...own } = child(value) ?? {};
    const [entry, item] = [child(additionalProperties), child(items)];
    if (entry) return [section(`${key}.NAME`, description ?? entry.description, entry)];
    if (!item) return own.properties ? [section(key, description, own)] : [];
    return branchesOf(item).map((branch) => {
      const kind = child(branch.properties?.kind)?.const;
      return section(kind ? `${key}: ${String(kind)}` : `${key}[]`, branch.description ?? description, branch);
    });
  });
  return [INTRODUCTION, ...sections].join('\n');
}
