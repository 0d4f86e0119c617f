import { jsonOf } from '../../model/schema.ts';

/** A string, or a sign that gives JSON its structure. */
const LEXEME = /"[^"\\]*(?:\\.[^"\\]*)*"|[{}[\],:]/g;

function textOf(source: string): string {
  return source.startsWith('"') ? String(jsonOf(source)) : source;
}

/**
 * The members of a JSON object: each string decoded, and anything else as it was written, since parsing would turn
 * 1.10 into 1.1. Of two with one name the last counts, as in other readers. Undefined if the text is no JSON object.
 */
export function membersOf(text: string): Record<string, string> | undefined {
  if (!text.trimStart().startsWith('{') || jsonOf(text) === undefined) return undefined;
  const members = new Map<string, string>();
  let [depth, start] = [0, 0];
  let name: string | undefined;
  for (const { 0: lexeme, index } of text.matchAll(LEXEME)) {
    if (depth === 1 && [':', ',', '}'].includes(lexeme)) {
      const passed = textOf(text.slice(start, index).trim());
      if (name !== undefined) members.set(name, passed);
      name = lexeme === ':' ? passed : undefined;
      start = index + 1;
    }
    if (depth === 0) start = index + 1;
    if (lexeme === '{' || lexeme === '[') depth++;
    if (lexeme === '}' || lexeme === ']') depth--;
  }
  return Object.fromEntries(members);
}
