import { decodeText } from '../../shared/lib/text.ts';
import { InputError } from '../../shared/model/errors.ts';
import { readInput } from './options.ts';

/** `trace` may be given a whole log. */
const MAX_SECRET_INPUT_BYTES = 32 * 2 ** 20;

/** A secret from standard input. A terminal is refused, since it would show what is typed. */
export async function readSecretInput(what: string): Promise<string> {
  if (process.stdin.isTTY) throw new InputError(`${what} is read from standard input. Pipe it in, or add "< FILE".`);
  return decodeText(await readInput('-', MAX_SECRET_INPUT_BYTES));
}
