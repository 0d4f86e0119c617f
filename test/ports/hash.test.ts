import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { digest, digestBeside } from '../../shared/lib/hash.ts';

// Records hold these digests, so another value would make every slot look edited.
test('digestBeside gives what digest gives, the first time and again', () => {
  const rest = fc.array(fc.option(fc.jsonValue(), { nil: undefined }), { minLength: 1 });
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), rest, rest, (shared, first, second) => {
      for (const others of [first, second]) expect(digestBeside(shared, ...others)).toBe(digest([shared, ...others]));
    }),
    { seed: 1 },
  );
});
