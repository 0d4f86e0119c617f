import { InputError } from '../../../model/errors.ts';
import type { Bound } from '../../../model/template.ts';

/** What is left of the size that an API server allows one part of an object, while that part is being rendered. */
export class Quota {
  private left: number;
  private readonly excess: string;

  private constructor(bytes: number, excess: string) {
    this.left = bytes;
    this.excess = excess;
  }

  static forData(): Quota {
    return new Quota(2 ** 20, 'the data is over 1 MiB, which is all that a Secret may hold');
  }

  static forAnnotations(): Quota {
    return new Quota(2 ** 18, 'the annotations are over 256 KiB, which is all that an object may have');
  }

  /** For rendering the text at `path`, of which `perByte` characters may stand for one byte. */
  bound(path: string, perByte: number = 1): Bound {
    return { length: this.left * perByte, excess: `with ${path}, ${this.excess}. Remove or shorten some.` };
  }

  take<Value extends string | Uint8Array>(path: string, value: Value): Value {
    this.left -= Buffer.byteLength(value);
    if (this.left < 0) throw new InputError(this.bound(path).excess);
    return value;
  }

  /** Renders within what is left, and takes it. */
  fill<Value extends string | Uint8Array>(path: string, render: (bound: Bound) => Value): Value {
    return this.take(path, render(this.bound(path)));
  }
}
