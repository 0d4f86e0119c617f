import fc from 'fast-check';

const keys = fc.constantFrom('env', 'region', 'example.com/tier');
const values = fc.constantFrom('', 'a', 'b', '1', '30', 'x.y-z');

export const labelSets = fc.dictionary(keys, values);

export const requirements = fc.array(
  fc.oneof(
    fc.record({ key: keys, operator: fc.constantFrom('Exists', 'DoesNotExist') }),
    fc.record({
      key: keys,
      operator: fc.constantFrom('In', 'NotIn'),
      values: fc.uniqueArray(values, { minLength: 1, maxLength: 3 }),
    }),
  ),
  { minLength: 1, maxLength: 3 },
);

/** As kubectl would take it. */
export function selectorText(clauses): string {
  return clauses
    .map(({ key, operator, values }) => {
      if (!values) return `${operator === 'Exists' ? '' : '!'}${key}`;
      if (values.length === 1) return `${key}${operator === 'In' ? '=' : ' != '}${values[0]}`;
      return `${key} ${operator.toLowerCase()} (${values.join(', ')})`;
    })
    .join(',');
}
