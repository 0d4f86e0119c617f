import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';

/** A file's text: UTF-8, or UTF-8 or UTF-16 with a byte-order mark. */
export function decodeText(bytes: Uint8Array): string {
  return legacyHookDecode(bytes);
}

export function count(amount: number, noun: string, plural: string = `${noun}s`): string {
  return `${amount} ${amount === 1 ? noun : plural}`;
}
