import { describe, expect, test } from '@jest/globals';
import fc from 'fast-check';
import { pathOf } from '../../shared/adapters/kube/paths.ts';
import { renewalTime } from '../../shared/core/slots/renewal.ts';
import { formatDuration, HOUR, MINUTE, parseDuration } from '../../shared/model/duration.ts';
import { InputError, reasonOf } from '../../shared/model/errors.ts';
import { decodeMirror, encodeMirror, fieldOf, sameFields } from '../../shared/model/fields.ts';
import { isAllowed } from '../../shared/model/formats/url-pattern.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { matcherOf } from '../../shared/model/selector.ts';
import { render } from '../../shared/model/template.ts';
import { labelSets, requirements, selectorText } from '../support/selectors.ts';

const holds = (property) => fc.assert(property, { seed: 1, numRuns: 300 });
const anyText = fc.string({ unit: 'binary' });
const textOf = (characters: string) => fc.string({ unit: fc.constantFrom(...characters) });

function answersOrRefuses(parse) {
  return (text) => {
    try {
      expect(parse(text)).toBeDefined();
    } catch (error) {
      expect(error).toBeInstanceOf(InputError);
    }
  };
}

describe('durations', () => {
  test.each([
    ['90m', 90 * MINUTE],
    ['1h30m', 90 * MINUTE],
    ['1.5h', 90 * MINUTE],
    ['7d', 168 * HOUR],
    ['0', 0],
    ['.5s', 500],
    ['1500µs', 2],
  ])('%s', (text, value) => {
    expect(parseDuration(text)).toBe(value);
  });
  test.each(['', '10', '-1h', '1 h', '1H', 'h', '1h30', '1w', '1e3s', '999999999h'])('refuses "%s"', (text) => {
    expect(() => parseDuration(text)).toThrow(InputError);
  });
  test('formatting reads back', () =>
    holds(fc.property(fc.integer({ min: 0, max: 2 ** 40 }), (time) => parseDuration(formatDuration(time)) === time)));
  test('terms add up', () =>
    holds(
      fc.property(fc.nat(), fc.nat(), (a, b) => parseDuration(formatDuration(a + 1) + formatDuration(b)) === a + b + 1),
    ));
  test('any text is read or refused', () =>
    holds(fc.property(textOf('019.smhdµn -'), answersOrRefuses(parseDuration))));
});

describe('selectors', () => {
  test('text and matchExpressions agree', () =>
    holds(
      fc.property(requirements, labelSets, (matchExpressions, labels) => {
        const cluster = { name: 'a', labels };
        return matcherOf(selectorText(matchExpressions))(cluster) === matcherOf({ matchExpressions })(cluster);
      }),
    ));
  test('a label is never found on the prototype', () =>
    expect(matcherOf('constructor')({ name: 'a', labels: {} })).toBe(false));
  test('any text is read or refused', () => holds(fc.property(textOf('ab=!(), in<>1*'), answersOrRefuses(matcherOf))));
});

describe('templates', () => {
  test('a value goes in as it is, and is never read again', () =>
    holds(
      fc.property(
        fc.oneof(anyText, textOf('{}$&cluster')),
        (value) =>
          render('<{{fields.a.b}}|{{ cluster }}>', { cluster: 'c', fields: { 'a.b': value } }) === `<${value}|c>`,
      ),
    ));
  test.each(['{{labels.toString}}', '{{constructor}}', '{{generation}}'])('%s has no value', (template) => {
    expect(() => render(template, { labels: {} })).toThrow(InputError);
  });
});

describe('URL patterns', () => {
  test.each([
    ['https://*.example.com', 'https://a.b.example.com:443/x', true],
    ['https://*.example.com', 'https://example.com', false],
    ['https://*.example.com', 'https://a.example.com:6443', false],
    ['https://*.example.com', 'http://a.example.com', false],
    ['https://*.example.com', 'https://a.example.com@b.example.org', false],
    ['https://*.example.com', 'https://b.example.org\\.example.com', false],
    ['https://127.0.0.*:*', 'https://127.0.0.1:6443', true],
    ['https://127.0.0.*:*', 'https://127.0.0.example.org', false],
    ['https://127.0.0.*:*', 'https://127.0.0.example', false],
    ['https://r.example.com/k8s', 'https://r.example.com/k8s/clusters/c', true],
    ['https://r.example.com/k8s', 'https://r.example.com/k8s-other', false],
    ['https://r.example.com/k8s', 'https://r.example.com/k8s/../admin', false],
    ['https://r.example.com/k8s', 'https://r.example.com/k8s/..%2fadmin', false],
  ])('%s and %s: %s', (pattern, address, allowed) => expect(isAllowed(address, [pattern])).toBe(allowed));

  test('whatever passes is under the domain', () =>
    holds(
      fc.property(textOf('a.@/\\#?:%2f'), textOf('a.@/\\#?:'), (before, after) => {
        const address = `https://${before}.example.com${after}`;
        return !isAllowed(address, ['https://*.example.com']) || new URL(address).hostname.endsWith('.example.com');
      }),
    ));
});

describe('text from a cluster stays text', () => {
  test('in a reason', () =>
    holds(fc.property(anyText, (text) => !/[\p{Cc}\u202e]/u.test(reasonOf(new Error(`\u001b[2J\n\u202e${text}`))))));
  test('in a path', () =>
    holds(
      fc.property(textOf('a./?#%\\ '), (name) => {
        fc.pre(!/^\.{0,2}$/.test(name));
        const url = new URL(pathOf(SECRET, { namespace: 'n', name }), 'https://localhost');
        expect(url.pathname.split('/').map(decodeURIComponent)).toEqual([
          '',
          'api',
          'v1',
          'namespaces',
          'n',
          'secrets',
          name,
        ]);
      }),
    ));
  test('a name of dots is refused', () => expect(() => pathOf(SECRET, { name: '..' })).toThrow(InputError));
});

test('any fields survive a mirror', () => {
  const keys = fc.constantFrom('a', 'tls.key', 'generation', 'expiresAt', 'a:base64', 'a:text', '__proto__');
  const values = fc
    .oneof(
      fc.uint8Array(),
      anyText.map((text) => Buffer.from(`\ufeff${text}`)),
    )
    .map(fieldOf);
  holds(
    fc.property(fc.dictionary(keys, values), (fields) =>
      sameFields(fields, decodeMirror(encodeMirror(fields, { generation: 'g', expiresAt: 0 }))),
    ),
  );
});

describe('renewal', () => {
  const settings = { minInterval: 15 * MINUTE };
  const issuedAt = Date.UTC(2030, 2, 25, 12);
  const current = (hours, generation = 'g') => ({
    generation,
    issuedAt,
    publishedAt: issuedAt,
    expiresAt: issuedAt + hours * HOUR,
  });
  const window = { cron: '0 2 * * *', duration: 2 * HOUR, timeZone: 'Asia/Tokyo' };

  test('always comes before expiry, and after minInterval', () =>
    holds(
      fc.property(
        fc.integer({ min: 1, max: 2000 }),
        fc.integer({ min: 1, max: 3000 }),
        fc.boolean(),
        fc.string(),
        (hours, after, windowed, generation) => {
          const value = current(hours, generation);
          const at = renewalTime(
            { renewAt: { after: after * HOUR }, window: windowed ? window : undefined },
            value,
            settings,
            issuedAt,
          );
          return at < value.expiresAt && at >= issuedAt + settings.minInterval;
        },
      ),
    ));

  test('falls inside the window when the lifetime allows, and is spread out', () => {
    const times = Array.from({ length: 20 }, (_, index) =>
      renewalTime({ window }, current(168, `g${index}`), settings, issuedAt),
    );
    expect(new Set(times).size).toBe(20);
    for (const at of times) expect([17, 18]).toContain(new Date(at).getUTCHours());
  });

  test('gives way before the value would expire', () => {
    expect(renewalTime({ window }, current(4), settings, issuedAt)).toBe(issuedAt + 3.6 * HOUR);
  });
});
