import { InputError } from '../shared/model/errors.ts';
import { decodeText } from '../shared/model/text.ts';
import { readInput } from './input.ts';

/** A secret from standard input. A terminal is refused, since it would show what is typed. */
export async function readSecretInput(what: string): Promise<string> {
  if (process.stdin.isTTY) throw new InputError(`${what} is read from standard input. Pipe it in, or add "< FILE".`);
  return decodeText(await readInput('-'));
}
