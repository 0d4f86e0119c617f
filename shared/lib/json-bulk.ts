// Parsed JSON takes memory by its structure more than by its length: `{},` is three bytes of text and 64 of heap.

/** The most that is parsed of one text from outside. */
export const MAX_JSON_MARKS = 1_000_000;
export const BYTES_PER_MARK = 32;

const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const COMMA = 0x2c;
const COLON = 0x3a;
const BRACKET = 0x5b;
const BRACE = 0x7b;

/** A reply is past a limit, and was not parsed. */
export class TooLarge extends Error {}

/** How many of `{ [ , :` stand outside strings. It stops counting once past `limit`. */
export function countMarks(text: string, limit: number): number {
  let marks = 0;
  let quoted = false;
  for (let index = 0; index < text.length && marks <= limit; index++) {
    const code = text.charCodeAt(index);
    if (code === QUOTE) quoted = !quoted;
    else if (quoted) index += Number(code === BACKSLASH);
    else if (code === COMMA || code === COLON || code === BRACE || code === BRACKET) marks++;
  }
  return marks;
}

/** The marks in a reply. Throws `TooLarge` if there are too many to parse. */
export function checkMarks(text: string, what: string, limit: number = MAX_JSON_MARKS): number {
  const marks = countMarks(text, limit);
  if (marks <= limit) return marks;
  throw new TooLarge(`${what} is over the limit of ${limit} JSON keys and values. Check what answers at that address.`);
}
