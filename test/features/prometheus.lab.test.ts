import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { spawnSync } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parse } from 'yaml';
import { runProgram, scratchFolder } from '../../lab/servers/process.ts';
import { startPrometheus } from '../../lab/servers/prometheus.ts';
import { pause, revoke } from '../../shared/features/credentials/orders.ts';
import { metricsText } from '../../shared/features/monitor/metrics.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { startServe } from '../support/hooks.ts';
import { deployment, describeLab, eventually } from '../support/lab.ts';
import { fannedOut, hubAway, watchedFleet, withStatus } from '../support/troubled.ts';

const RULES = resolve('examples/prometheus/alerts.yaml');
const rules = parse(readFileSync(RULES, 'utf8')).groups[0].rules;
const dashboard = readFileSync('examples/prometheus/grafana-dashboard.json', 'utf8');

// conda-forge's Prometheus comes without promtool.
const skipped = spawnSync('promtool', ['--version']).error !== undefined && process.env.CI !== 'true';
if (skipped) process.stderr.write('\nSKIPPED: the checks by promtool. Put it on PATH to run them.\n\n');
const testWithPromtool = skipped ? test.skip : test;

async function promtool(args, input) {
  const { code, stdout, stderr } = await runProgram('promtool', args, { input });
  return code === 0 ? 'accepted' : stdout + stderr;
}

const HOSTILE = 'a"} 1\nforged{b="\\';
const found = { kind: 'Token', cluster: 'a', namespace: 'default', name: HOSTILE, expiresAt: '2031-01-01T00:00:00Z' };
const down = (time) => (fleet) => ((fleet.clusters.b.down = true), fleet.after(time));
const paused = (time) => async (fleet) => {
  await pause(fleet.context, { credential: 'web-ci', cluster: 'b' });
  await fleet.after(time);
};

/** What happens to an in-memory fleet, or else what its status then holds, and every alert that must follow. */
const STORIES = [
  { name: 'all is well', alerts: {} },
  { name: 'passes stop', play: ({ deps }) => deps.clock.advance(HOUR), alerts: { Stalled: 1 } },
  { name: 'a cluster is down', play: down('1h'), alerts: { ClusterFailing: 1 } },
  { name: 'a cluster is away, as allowed', settings: { mayBeOffline: ['b'] }, play: down('7h'), alerts: {} },
  {
    name: 'another cluster holds its token, which nears expiry',
    settings: { mayBeOffline: ['b'] },
    play: down('8h'),
    alerts: { DeliveryAtRisk: 1 },
  },
  { name: 'what an offline hub holds nears expiry', start: () => hubAway('9h'), alerts: { DeliveryAtRisk: 2 } },
  { name: 'what it holds expires', start: () => hubAway('11h'), alerts: { DeliveryExpired: 2 } },
  {
    name: 'the work outside clusters fails',
    status: { aws: { state: 'failing' }, slots: [{ credential: 'ecr', cluster: '@aws', state: 'failing' }] },
    alerts: { AwsWorkFailing: 1 },
  },
  { name: 'a paused slot nears expiry', play: paused('8h'), alerts: { SlotAtRisk: 1 } },
  { name: 'it expires', play: paused('10h'), alerts: { SlotExpired: 1, SlotFailing: 1, DeliveryFailing: 1 } },
  {
    name: 'a revocation cannot reach its cluster',
    async play(fleet) {
      fleet.clusters.b.down = true;
      await revoke(fleet.context, { credential: 'deployer', cluster: 'b' });
      await fleet.after('1h');
    },
    alerts: { ClusterFailing: 1, RevocationOverdue: 1 },
  },
  {
    name: 'too much is to be removed',
    async play(fleet) {
      await fleet.configure({ settings: { maxRemovals: 1 } });
      await fleet.run();
      await fleet.after('2h');
      await sweep(fleet.context);
    },
    alerts: { RemovalsHeld: 1 },
  },
  {
    name: 'access is ending, watched objects fail, and two namespaces refuse a delivery',
    status: {
      clusters: [{ name: 'a', state: 'ready', accessExpiresAt: '2030-01-03T00:00:00Z', warning: 'it ends soon' }],
      findings: Array(2).fill({ ...found, state: 'failing' }),
      deliveries: fannedOut(),
    },
    alerts: { AccessAtRisk: 1, WatchedObjectFailing: 1, DeliveryFailing: 1 },
  },
];

/** A scrape as promtool's input: steady for 20 minutes, with its times moved to promtool's clock, which starts at 0. */
function seriesOf(text, at, minutes = 20) {
  return [...text.matchAll(/^(\w+)(?:\{(.*)\})? (\S+)$/gm)].map(([, name, labels, value]) => ({
    series: `${name}{job="tokenwheel"${labels ? `,${labels}` : ''}}`,
    values: `${name.endsWith('_timestamp_seconds') ? value - at / 1000 : value}+0x${minutes}`,
  }));
}

function ruleTest(name, input_series, alerts) {
  const exp_samples = Object.entries(alerts).map(([alert, value]) => ({
    labels: `{alertname="Tokenwheel${alert}"}`,
    value,
  }));
  const expr = 'count by (alertname) (ALERTS{alertstate="firing"})';
  return { name, interval: '1m', input_series, promql_expr_test: [{ expr, eval_time: '20m', exp_samples }] };
}

describeLab('Prometheus', () => {
  const stops = [];
  let scrapes;
  beforeAll(async () => {
    scrapes = [];
    for (const { start = watchedFleet, settings, play, status, ...story } of STORIES) {
      const fleet = await start(settings);
      await play?.(fleet);
      const snapshot = withStatus(await fleet.snapshot(), status);
      scrapes.push({ ...story, at: snapshot.at, text: metricsText(snapshot) });
    }
  });
  afterAll(() => Promise.all(stops.map((stop) => stop())));

  testWithPromtool('promtool accepts the rules, and the metrics whatever a name holds', async () => {
    expect(await promtool(['check', 'rules', RULES])).toBe('accepted');
    const { text } = scrapes.at(-1);
    expect(await promtool(['check', 'metrics'], text)).toBe('accepted');
    expect(text.match(/^(forged|tokenwheel_(watched|delivery)_).*/gm)).toEqual([
      'tokenwheel_delivery_objects{delivery="pull",cluster="a",state="failing"} 2',
      'tokenwheel_delivery_objects{delivery="pull",cluster="a",state="ready"} 298',
      'tokenwheel_watched_objects{kind="Token",cluster="a",state="failing"} 2',
      String.raw`tokenwheel_watched_expiry_timestamp_seconds{kind="Token",cluster="a",object="default/a\"} 1\nforged{b=\"\\"} 1924992000`,
    ]);
    expect(text).toContain('tokenwheel_slot_state{credential="web-ci",cluster="a",team="web",state="ready"} 1\n');
  });

  testWithPromtool("promtool's rule tests fire each alert from the metrics of its cause, and no other", async () => {
    const tests = [
      ...scrapes.map(({ name, text, at, alerts }) => ruleTest(name, seriesOf(text, at), alerts)),
      ruleTest('the exporter stops', seriesOf(scrapes[0].text, scrapes[0].at, 1), { MetricsMissing: 1 }),
      ruleTest('it never ran', [], { MetricsMissing: 1 }),
    ];
    const folder = scratchFolder();
    stops.push(folder.remove);
    const file = join(folder.path, 'tests.json');
    writeFileSync(file, JSON.stringify({ rule_files: [RULES], tests }));
    expect(await promtool(['test', 'rules', file])).toBe('accepted');
    const fired = tests.flatMap(({ promql_expr_test: [{ exp_samples }] }) => exp_samples.map(({ labels }) => labels));
    expect(new Set(fired)).toEqual(new Set(rules.map(({ alert }) => `{alertname="${alert}"}`)));
  });

  test('the dashboard names only metrics that exist, and the docs name every metric and alert', () => {
    const metrics = scrapes[0].text.match(/(?<=^# TYPE )\w+/gm);
    expect(metrics).toEqual(expect.arrayContaining(dashboard.match(/tokenwheel_\w+/g)));
    const docs = readFileSync('docs/prometheus.md', 'utf8');
    const names = [...metrics, ...rules.map(({ alert }) => alert)].map((name) => name.replace(/^tokenwheel_?/i, ''));
    expect(names.filter((name) => !docs.includes(`\`${name}\``))).toEqual([]);
  });

  test('a real one scrapes the exporter, which only reads the table, and answers each query of the dashboard', async () => {
    const wheel = await deployment({ register: ['hub'] });
    const { namespace } = wheel;
    const account = (name, create) => ({ clusters: '*', serviceAccountToken: { namespace, name, create } });
    await wheel.configure({
      credentials: { ci: account('ci', true), lost: account('missing', false) },
      secrets: { lost: { from: 'lost', metadata: { namespace, name: 'lost' } } },
    });
    await wheel.run();
    const { expiresAt } = await wheel.mirror('ci');
    const before = (await wheel.awsCalls()).length;
    const exporter = await startServe(wheel, ['exporter']);
    stops.push(() => exporter.stop('SIGKILL'));
    const { query, stop } = await startPrometheus(exporter.url, RULES);
    stops.push(stop);

    const alerts = await eventually(async () => {
      const pending = await query('ALERTS{alertname="TokenwheelSlotFailing"}');
      return pending.length > 0 && pending;
    });
    expect(alerts).toMatchObject([{ labels: { credential: 'lost', cluster: 'hub', deployment: wheel.name } }]);
    expect(await query('last_over_time(tokenwheel_slot_expiry_timestamp_seconds[5m])')).toMatchObject([
      { labels: { credential: 'ci', cluster: 'hub' }, value: Date.parse(expiresAt) / 1000 },
    ]);
    for (const { title, targets } of JSON.parse(dashboard).panels) {
      const expression = targets[0].expr.replaceAll('$job', 'tokenwheel').replace(/\$\w+/g, '.*');
      // On a busy machine a scrape may miss its second.
      await eventually(async () => expect([title, await query(expression)]).not.toEqual([title, []]));
    }

    expect(await exporter.stop()).toBe(0);
    const calls = (await wheel.awsCalls()).slice(before).map(({ action }) => action);
    expect(new Set(calls)).toEqual(new Set(['GetCallerIdentity', 'GetItem', 'Query']));
  });
});
