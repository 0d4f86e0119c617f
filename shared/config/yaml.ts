import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  visit,
  type Alias,
  type Document,
  type Pair,
  type Scalar,
  type YAMLMap,
} from 'yaml';
import { BLANKS_PER_TOKEN, MAX_YAML_DEPTH as MAX_DEPTH, parseDocuments, yamlBulk } from '../lib/yaml-bulk.ts';
import { messageOf } from '../model/errors.ts';

export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;
const EMPTY_FILE = 'The file is empty. Start it with "version: 1".';
/** What bounds the parser's memory: about 8,000 credentials with a mirror each. */
export const MAX_TOKENS = 600_000;
/** Values after every alias has been written out. */
const MAX_VALUES = 1_000_000;
const MAX_TEXT = 32 * 1024 * 1024;

export interface YamlFault {
  line: number;
  message: string;
}

/** A parsed file that remembers where each key stood, and how each scalar was spelt. */
export interface YamlFile {
  value: unknown;
  lineOf(path: readonly PropertyKey[]): number;
  /** `1.30` as it was written, where the value is the number 1.3. */
  spellingOf(path: readonly PropertyKey[]): string | undefined;
}

const TOO_DEEP = `It is nested too deeply, or an alias holds itself. The limit is ${MAX_DEPTH} levels.`;
const FIXES: Readonly<Record<string, string>> = {
  TAB_AS_INDENT: 'Indent with spaces.',
  BAD_ALIAS: 'Put "*" in quotes.',
  RESOURCE_EXHAUSTION: TOO_DEEP,
};

interface Step {
  key: unknown;
  value: unknown;
}

/** Finds nodes by key. It keeps indexes, since the parser's own lookups would each go through the whole file. */
class Outline {
  private readonly targets = new Map<Alias, unknown>();
  private readonly maps = new Map<YAMLMap, { own: Map<PropertyKey, Pair>; merged: unknown[] }>();

  constructor(document: Document) {
    const anchors = new Map<string, unknown>();
    visit(document, {
      Node: (_key, node) => {
        if (isAlias(node)) this.targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node);
      },
    });
  }

  resolve(node: unknown): unknown {
    return isAlias(node) ? this.targets.get(node) : node;
  }

  childOf(parent: unknown, key: PropertyKey): Step | undefined {
    const node = this.resolve(parent);
    if (isSeq(node)) return typeof key === 'number' ? { key: node.items[key], value: node.items[key] } : undefined;
    if (!isMap(node)) return undefined;
    const index = this.maps.get(node) ?? {
      own: new Map(node.items.flatMap((pair) => (isScalar(pair.key) ? [[String(pair.key.value), pair] as const] : []))),
      merged: node.items
        .filter((pair) => isScalar(pair.key) && pair.key.source === '<<')
        .flatMap(({ value }) => (isSeq(value) ? value.items : [value])),
    };
    this.maps.set(node, index);
    return index.own.get(key) ?? index.merged.map((map) => this.childOf(map, key)).find(Boolean);
  }
}

/** Throws once a value has proved too deep or too large, without ever writing it out. */
function measure(value: unknown, depth: number, budget: { values: number; text: number }): void {
  if (depth > MAX_DEPTH) throw new RangeError(TOO_DEEP);
  if (--budget.values < 0)
    throw new RangeError(`With its aliases written out it has over ${MAX_VALUES} values. Use fewer.`);
  if (typeof value === 'string') budget.text -= value.length;
  if (budget.text < 0)
    throw new RangeError(`With its aliases written out it is over ${MAX_TEXT / 2 ** 20} MiB. Use fewer.`);
  if (typeof value !== 'object' || value === null) return;
  for (const [key, item] of Object.entries(value)) {
    budget.text -= key.length;
    measure(item, depth + 1, budget);
  }
}

const EXCESSES = {
  depth: TOO_DEEP,
  documents: 'The file has too many YAML documents. Put everything in one.',
  tokens: `The file has more than ${MAX_TOKENS} YAML tokens. Use selectors and anchors to say less.`,
};

/** Keeps keys as they were spelt and finds those given twice, in one walk: the parser's own check is quadratic. */
function duplicateKeys(document: Document): { name: string; first: Scalar; again: Scalar }[] {
  const duplicates: ReturnType<typeof duplicateKeys> = [];
  visit(document, {
    Map(_key, map) {
      const seen = new Map<string, Scalar>();
      for (const { key } of map.items) {
        if (!isScalar(key) || key.source === '<<') continue;
        const name = typeof key.value === 'string' ? key.value : (key.source ?? '');
        key.value = name;
        const first = seen.get(name);
        if (first) duplicates.push({ name, first, again: key });
        else seen.set(name, key);
      }
    },
  });
  return duplicates;
}

/** YAML ends a line at a lone CR too. The parser does not, and would take what follows a comment for more of it. */
function withPlainLineEnds(source: string): string {
  return source.replace(/\r\n?/g, '\n');
}

/** Where one stands in for the space that YAML needs. In a value it is the user's text. */
function noBreakSpacesIn(document: Document, text: string): number[] {
  const found: number[] = [];
  if (!text.includes('\u00a0')) return found;
  visit(document, {
    Scalar(role, { type, range }) {
      const [start = 0, end = 0] = type === 'PLAIN' && range ? range : [];
      const slip = role === 'key' ? /\u00a0/g : /^[ \t]*(?:-|[\w./-]+:)?\u00a0/gm;
      for (const { index } of text.slice(start, end).matchAll(slip)) found.push(start + index);
    },
  });
  return found;
}

/** What parsing it would count against `MAX_TOKENS`. */
export function tokensIn(source: string): number {
  const { tokens, blanks } = yamlBulk(withPlainLineEnds(source), MAX_TOKENS);
  return Math.max(tokens, blanks / BLANKS_PER_TOKEN);
}

/** Reads YAML, and so JSON too. */
export function parseYamlFile(source: string, ifEmpty: string = EMPTY_FILE): YamlFile | YamlFault[] {
  const text = withPlainLineEnds(source);
  const { excess, line } = yamlBulk(text, MAX_TOKENS);
  if (excess) return [{ line, message: EXCESSES[excess] }];
  const lines = new LineCounter();
  const lineAt = (node: unknown): number => lines.linePos(isNode(node) ? (node.range?.[0] ?? 0) : 0).line || 1;
  const documents = parseDocuments(text, { lineCounter: lines, logLevel: 'error' });
  const all = documents.flatMap(({ errors }) => errors);
  // One slip sets off a cascade, so those whose cause is plain are told alone.
  const fence = all.length > 0 ? text.search(/^```/m) : -1;
  if (fence >= 0) return [{ line: lines.linePos(fence).line, message: 'This is a Markdown fence. Remove it.' }];
  const pasted = documents.flatMap((document) => noBreakSpacesIn(document, text));
  if (pasted.length > 0) {
    const message = 'This line has a no-break space (U+00A0), as from a pasted page. Replace each with a plain space.';
    return [...new Set(pasted.map((at) => lines.linePos(at).line))].slice(0, 10).map((at) => ({ line: at, message }));
  }
  const plain = all.filter(({ code }) => code in FIXES);
  const syntax = (plain.length > 0 ? plain : all).slice(0, 10);
  if (syntax.length > 0) {
    return syntax.map(({ pos, code, message }) => ({
      line: lines.linePos(pos[0]).line,
      message: `This is not valid YAML or JSON: ${message}. ${FIXES[code] ?? 'Check its indentation, quotes and brackets.'}`,
    }));
  }
  const [document, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
  if (!document) return [{ line: 1, message: ifEmpty }];
  if (second)
    return [{ line: lineAt(second.contents), message: 'A second YAML document starts here. Put everything in one.' }];

  let value: unknown;
  try {
    const duplicates = duplicateKeys(document).map(({ name, first, again }) => ({
      line: lineAt(again),
      message: `Duplicate key "${name}", first on line ${lineAt(first)}. Merge the two, or rename one.`,
    }));
    if (duplicates.length > 0) return duplicates;
    value = document.toJS({ maxAliasCount: 20_000 });
    measure(value, 0, { values: MAX_VALUES, text: MAX_TEXT });
  } catch (error) {
    const fix =
      error instanceof RangeError ? '' : '. Define each anchor before its alias, and do not nest aliases in aliases.';
    return [{ line: 1, message: `${messageOf(error)}${fix}` }];
  }

  let outlined: Outline | undefined;
  const outline = (): Outline => (outlined ??= new Outline(document));
  const trail = (path: readonly PropertyKey[]): Step[] => {
    const steps: Step[] = [{ key: document.contents, value: document.contents }];
    for (const key of path) {
      const step = outline().childOf(steps.at(-1)?.value, key);
      if (!step) break;
      steps.push(step);
    }
    return steps;
  };
  return {
    value,
    lineOf: (path) => lineAt(trail(path).at(-1)?.key),
    spellingOf(path) {
      const node = outline().resolve(trail(path)[path.length]?.value);
      return isScalar(node) ? node.source : undefined;
    },
  };
}
