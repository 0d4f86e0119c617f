import { afterEach, describe, expect, test } from '@jest/globals';
import { addressOf } from '../../cli/operate/listening.ts';
import { reportPage } from '../../cli/operate/report/page.ts';
import { startExporter } from '../../functions/local/exporter.ts';
import { Health } from '../../functions/local/health.ts';
import { serve } from '../../functions/local/serve.ts';
import { VirtualClock } from '../../lab/memory/clock.ts';
import { eventually } from '../../lab/servers/eventually.ts';
import { MINUTE, SECOND } from '../../shared/model/duration.ts';
import { InputError } from '../../shared/model/errors.ts';
import { watchedFleet } from '../support/troubled.ts';

const stops = [];
afterEach(() => Promise.all(stops.splice(0).map((stop) => stop())));

async function get(url) {
  const reply = await fetch(url);
  return { status: reply.status, text: await reply.text(), encoding: reply.headers.get('content-encoding') };
}

/** The fleet's table, which counts its calls and can be made to refuse them. */
function tapped({ table }) {
  const tap = { calls: 0, broken: false };
  for (const verb of ['get', 'query', 'due', 'put', 'delete']) {
    const call = table[verb].bind(table);
    table[verb] = (...args) => (tap.calls++, tap.broken ? Promise.reject(new Error('AccessDenied')) : call(...args));
  }
  return tap;
}

describe('the exporter', () => {
  async function exporting() {
    const { deps } = await watchedFleet();
    const tap = tapped(deps);
    const { url, close } = await startExporter(deps, { host: '127.0.0.1', port: 0 }, reportPage);
    stops.push(close);
    const all = () => Promise.all(['/metrics', '/healthz', '/', '/metrics'].map((path) => get(url + path)));
    return { url, tap, all, clock: deps.clock };
  }

  test('reads the table once in 30 s, however many ask', async () => {
    const { tap, all, clock } = await exporting();
    const oneRead = tap.calls;
    clock.advance(29 * SECOND);
    expect(await all()).toMatchObject([
      { status: 200, text: expect.stringContaining('tokenwheel_cluster_up{cluster="a"} 1\n') },
      { status: 200, text: 'ok\n' },
      { status: 200, text: expect.stringContaining('<!doctype html>'), encoding: 'gzip' },
      { status: 200 },
    ]);
    expect(tap.calls).toBe(oneRead);
    clock.advance(SECOND);
    await all();
    expect(tap.calls).toBe(2 * oneRead);
  });

  test('gives no old figures while the table cannot be read, does not hammer it, and recovers', async () => {
    const { tap, all, clock } = await exporting();
    const statuses = async () => (await all()).map(({ status }) => status);
    tap.broken = true;
    clock.advance(MINUTE);
    const before = tap.calls;
    expect([await statuses(), await statuses()].flat()).toEqual(Array(8).fill(503));
    // One snapshot's reads, which start together.
    expect(tap.calls).toBe(before + 4);
    tap.broken = false;
    clock.advance(MINUTE);
    expect(await statuses()).toEqual([200, 200, 200, 200]);
  });

  test('stays healthy when passes stop, to tell of it', async () => {
    const { all, clock } = await exporting();
    clock.advance(20 * MINUTE);
    const [metrics, health] = await all();
    expect([metrics.text, health.status]).toEqual([expect.stringContaining('\ntokenwheel_stalled 1\n'), 200]);
  });

  test('takes no webhook', async () => {
    const { url } = await exporting();
    expect((await fetch(`${url}/v1/hooks/ci`, { method: 'POST' })).status).toBe(404);
  });
});

describe("serve's /healthz", () => {
  test('fails while the table cannot be read, and not for a cluster that is down', async () => {
    const { deps, clusters } = await watchedFleet();
    const tap = tapped(deps);
    const { url, stop } = await serve({ ...deps, signingKeys: async () => [] }, 0);
    stops.push(stop);
    const health = async () => (await get(`${url}/healthz`)).status;
    clusters.b.down = true;
    await eventually(async () => {
      deps.clock.advance(MINUTE);
      return (await get(`${url}/metrics`)).text.includes('tokenwheel_cluster_up{cluster="b"} 0\n');
    });
    await eventually(async () => (await health()) === 200);
    expect((await get(`${url}/`)).status).toBe(404);
    tap.broken = true;
    deps.clock.advance(2 * MINUTE);
    expect(await health()).toBe(503);
  });

  test.each([
    ['no pass ends', [], true],
    ['passes end', [['a', false]], false],
    ["one cluster's passes break off", [['a', true]], false],
    [
      'every pass breaks off',
      [
        ['@aws', true],
        ['a', true],
      ],
      true,
    ],
  ])('when work is due and %s', (_, passes, fails) => {
    const clock = new VirtualClock();
    const health = new Health(clock);
    for (let minute = 0; minute < 7; minute++) {
      clock.advance(MINUTE);
      health.ticked(2);
      for (const [key, brokeOff] of passes) health.passEnded(key, brokeOff);
    }
    expect(health.trouble()).toEqual(fails ? expect.stringContaining('no pass has finished') : undefined);
  });
});

describe('--host', () => {
  const warningsFor = (host) => {
    const warnings = [];
    addressOf({ host, port: '0' }, { warn: (line) => warnings.push(line) });
    return warnings;
  };

  test('warns of any but the default', () => {
    const warning = [expect.stringContaining('TLS and authentication')];
    expect(['127.0.0.1', '0.0.0.0', '::'].map(warningsFor)).toEqual([[], warning, warning]);
  });

  test.each(['', '127.0.0.1:80', 'http://localhost'])('refuses "%s"', (host) => {
    expect(() => warningsFor(host)).toThrow(InputError);
  });
});
