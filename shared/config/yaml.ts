import {
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  parseAllDocuments,
  visit,
  type Document,
} from 'yaml';
import { messageOf } from '../model/errors.ts';

export const MAX_CONFIG_BYTES = 4 * 1024 * 1024;
/** What bounds the parser's memory: about 8,000 credentials with a mirror each. */
const MAX_TOKENS = 600_000;
const MAX_DEPTH = 32;
/** Values after every alias has been written out. */
const MAX_VALUES = 1_000_000;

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

function childOf(document: Document, parent: unknown, key: PropertyKey): { key: unknown; value: unknown } | undefined {
  const node = isAlias(parent) ? parent.resolve(document) : parent;
  if (isSeq(node)) return typeof key === 'number' ? { key: node.items[key], value: node.items[key] } : undefined;
  if (!isMap(node)) return undefined;
  const own = node.items.find((pair) => isScalar(pair.key) && String(pair.key.value) === key);
  const merged = node.items.filter((pair) => isScalar(pair.key) && pair.key.source === '<<').map(({ value }) => value);
  return (
    own ??
    merged
      .flatMap((value) => (isSeq(value) ? value.items : [value]))
      .map((map) => childOf(document, map, key))
      .find(Boolean)
  );
}

/** Throws once a value has proved too deep or too large, without ever writing it out. */
function measure(value: unknown, depth: number, budget: { values: number }): void {
  if (depth > MAX_DEPTH) throw new RangeError(TOO_DEEP);
  if (--budget.values < 0)
    throw new RangeError(`With its aliases written out it has over ${MAX_VALUES} values. Use fewer.`);
  if (typeof value === 'object' && value !== null)
    for (const item of Object.values(value)) measure(item, depth + 1, budget);
}

/** Keeps keys as they were spelt and finds those given twice, in one walk: the parser's own check is quadratic. */
function checkKeys(document: Document, lineAt: (node: unknown) => number): YamlFault[] {
  const faults: YamlFault[] = [];
  visit(document, {
    Map(_key, map) {
      const seen = new Map<string, number>();
      for (const { key } of map.items) {
        if (!isScalar(key) || key.source === '<<') continue;
        const name = typeof key.value === 'string' ? key.value : (key.source ?? '');
        key.value = name;
        const first = seen.get(name);
        if (first)
          faults.push({
            line: lineAt(key),
            message: `Duplicate key "${name}", first on line ${first}. Keep one, or rename one.`,
          });
        else seen.set(name, lineAt(key));
      }
    },
  });
  return faults;
}

/** Looks before parsing, since the parser holds all that it reads and recurses as deep as it is led. */
function checkBulk(text: string): YamlFault | undefined {
  let [tokens, depth, line] = [0, 0, 1];
  for (const token of new Lexer().lex(text)) {
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth--;
    else if (token.endsWith('\n')) line++;
    if (depth > MAX_DEPTH) return { line, message: TOO_DEEP };
    if (token.trim() !== '' && ++tokens > MAX_TOKENS) {
      return {
        line,
        message: `The file has more than ${MAX_TOKENS} YAML tokens. Use selectors and anchors to say less.`,
      };
    }
  }
  return undefined;
}

/** Reads YAML, and so JSON too. */
export function parseYamlFile(source: string): YamlFile | YamlFault[] {
  // YAML ends a line at a lone CR too. The parser does not, and would take what follows a comment for more of it.
  const text = source.replace(/\r\n?/g, '\n');
  const bulk = checkBulk(text);
  if (bulk) return [bulk];
  const lines = new LineCounter();
  const lineAt = (node: unknown): number => lines.linePos(isNode(node) ? (node.range?.[0] ?? 0) : 0).line || 1;
  const options = {
    lineCounter: lines,
    merge: true,
    uniqueKeys: false,
    prettyErrors: false,
    logLevel: 'error',
  } as const;
  const documents = [...parseAllDocuments(text, options)];
  const all = documents.flatMap(({ errors }) => errors);
  // One slip sets off a cascade, so those whose cause is plain are told alone.
  const fence = all.length > 0 ? text.search(/^```/m) : -1;
  if (fence >= 0) return [{ line: lines.linePos(fence).line, message: 'This is a Markdown fence. Remove it.' }];
  const plain = all.filter(({ code }) => code in FIXES);
  const syntax = (plain.length > 0 ? plain : all).slice(0, 10);
  if (syntax.length > 0) {
    return syntax.map(({ pos, code, message }) => ({
      line: lines.linePos(pos[0]).line,
      message: `This is not valid YAML or JSON: ${message}. ${FIXES[code] ?? 'Check its indentation, quotes and brackets, and look for no-break spaces from a pasted page.'}`,
    }));
  }
  const [document, second] = documents.filter(({ contents }) => !isScalar(contents) || contents.value !== null);
  if (!document) return [{ line: 1, message: 'The file is empty. Start it with "version: 1".' }];
  if (second)
    return [{ line: lineAt(second.contents), message: 'A second YAML document starts here. Put everything in one.' }];

  let value: unknown;
  try {
    const duplicates = checkKeys(document, lineAt);
    if (duplicates.length > 0) return duplicates;
    value = document.toJS({ maxAliasCount: 20_000 });
    measure(value, 0, { values: MAX_VALUES });
  } catch (error) {
    const fix =
      error instanceof RangeError ? '' : '. Define each anchor before its alias, and do not nest aliases in aliases.';
    return [{ line: 1, message: `${messageOf(error)}${fix}` }];
  }

  const trail = (path: readonly PropertyKey[]): { key: unknown; value: unknown }[] => {
    const steps: { key: unknown; value: unknown }[] = [{ key: document.contents, value: document.contents }];
    for (const key of path) {
      const step = childOf(document, steps.at(-1)?.value, key);
      if (!step) break;
      steps.push(step);
    }
    return steps;
  };
  return {
    value,
    lineOf: (path) => lineAt(trail(path).at(-1)?.key),
    spellingOf(path) {
      const found = trail(path)[path.length]?.value;
      const node = isAlias(found) ? found.resolve(document) : found;
      return isScalar(node) ? node.source : undefined;
    },
  };
}
