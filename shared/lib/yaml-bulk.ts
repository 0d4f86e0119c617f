import { Lexer, parseAllDocuments, type Document } from 'yaml';

export const MAX_YAML_DEPTH = 32;
/** Each costs the parser far more than a token does, and only one may hold anything. */
const MAX_DOCUMENTS = 1000;
/** The parser holds each line end and indent too. */
export const BLANKS_PER_TOKEN = 2;

export interface YamlBulk {
  tokens: number;
  blanks: number;
  aliases: number;
  /** The limit that it passed, at `line`. Nothing after that was counted. */
  excess?: 'tokens' | 'depth' | 'documents' | undefined;
  line: number;
}

/** Looks before parsing, since the parser holds all that it reads and recurses as deep as it is led. */
export function yamlBulk(text: string, maxTokens: number): YamlBulk {
  const bulk: YamlBulk = { tokens: 0, blanks: 0, aliases: 0, line: 1 };
  let [depth, documents] = [0, 0];
  for (const token of new Lexer().lex(text)) {
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth = Math.max(depth - 1, 0);
    else if (token === '---' || token === '...') documents++;
    else if (token.endsWith('\n')) bulk.line++;
    else if (token.startsWith('*')) bulk.aliases++;
    if (depth > MAX_YAML_DEPTH) return { ...bulk, excess: 'depth' };
    if (documents > MAX_DOCUMENTS) return { ...bulk, excess: 'documents' };
    if (token.trim() === '' ? ++bulk.blanks > maxTokens * BLANKS_PER_TOKEN : ++bulk.tokens > maxTokens)
      return { ...bulk, excess: 'tokens' };
  }
  return bulk;
}

/** The parser makes an Error of every stray token, and their stack traces would take most of the time and memory. */
export function parseDocuments(text: string, options: Parameters<typeof parseAllDocuments>[1]): Document.Parsed[] {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0;
  try {
    return [...parseAllDocuments(text, { ...options, merge: true, uniqueKeys: false, prettyErrors: false })];
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}
