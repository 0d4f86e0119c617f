import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { reportPage } from '../../cli/operate/report/page.ts';
import { installCrds } from '../../lab/crds.ts';
import { ConfigConnector } from '../../lab/integrations/config-connector/stand-in.ts';
import { startGarage } from '../../lab/integrations/garage/server.ts';
import { startRancherFleet } from '../../lab/integrations/rancher-fleet/stand-in.ts';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { revoke, rotate } from '../../shared/features/credentials/orders.ts';
import { CERTIFICATE, MAP_ENTRY } from '../../shared/integrations/config-connector/resources.ts';
import { FLEET_CLUSTER, REGISTRATION, REGISTRATION_TOKEN } from '../../shared/integrations/rancher-fleet/resources.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { browserPath, launchBrowser } from '../support/browser.ts';
import { resync, secretsIn } from '../support/deliveries.ts';
import { deployment, describeLab, eventually, lab } from '../support/lab.ts';
import { fannedOut, hubAway, watchedFleet, withStatus } from '../support/troubled.ts';

const skipped = !browserPath && process.env.CI !== 'true';
if (skipped)
  process.stderr.write('\nSKIPPED: the report in a browser. Install Chromium, or set CHROMIUM, to run it.\n\n');

(skipped ? describe.skip : describe)('the report, in Chromium', () => {
  let browser, page, outage;
  const noise = [];
  beforeAll(async () => {
    browser = await launchBrowser();
    page = await browser.newPage();
    for (const event of ['pageerror', 'request', 'dialog', 'console'])
      page.on(event, (what) => what.url?.().startsWith('file:') || noise.push([event, String(what)]));
    const fleet = await watchedFleet();
    await rotate(fleet.context, { credential: 'deployer' });
    fleet.clusters.b.down = true;
    await fleet.after('1h');
    outage = await fleet.snapshot();
  });
  afterAll(() => browser.close());

  async function open(snapshot, age = 0) {
    await page.goto('about:blank');
    await page.clock.setFixedTime(snapshot.at + age);
    await page.setContent(reportPage(snapshot));
  }
  const flat = (text) => text.replace(/\s+/g, ' ');
  const text = async (selector) => flat(await page.locator(selector).innerText());
  const rows = async (id) => (await page.locator(`#${id} summary`).allInnerTexts()).map(flat);
  async function filter(words) {
    await page.fill('#filter', words);
    await eventually(() => page.url().endsWith(`#${new URLSearchParams({ filter: words })}`), { interval: 50 });
  }

  test('shows what fails, why and what is at stake, what expires next, and who receives each credential', async () => {
    await open(outage);
    expect(await text('#verdict')).toBe('Failing: 1 cluster, 2 slots.');
    expect(await text('#counts')).toMatch(/Clusters 2 1 failing ?1 ready/);
    expect(await rows('attention')).toEqual([
      expect.stringMatching(
        /^failing cluster b .*refused the connection Affects 2 slots. Next to expire: web-ci, in 8h/,
      ),
    ]);
    expect((await rows('expiring'))[0]).toMatch(
      /^ready web-ci in a To default\/from-a in a Rotated 2h ago Renews in \dh Expires in 8h$/,
    );
    const box = (part) => page.locator(`#slots li:first-child .${part}`).boundingBox();
    const [fresh, late, earlier, now] = await Promise.all(['fresh', 'late', 'earlier', 'now'].map(box));
    const edges = [earlier.x, fresh.x, now.x, earlier.x + earlier.width, late.x, late.x + late.width];
    expect(edges).toEqual([...new Set(edges)].sort((a, b) => a - b));
    expect([await page.isVisible('#old'), noise]).toEqual([false, []]);
  });

  test('calls a stalled fleet stalled, a revoked slot revoked and an expired one expired', async () => {
    const fleet = await watchedFleet();
    await revoke(fleet.context, { credential: 'deployer', cluster: 'a' });
    await open(await fleet.snapshot());
    expect(await rows('attention')).toEqual([
      expect.stringMatching(/^revoked deployer in a Value none .*tokenwheel resume/),
    ]);
    fleet.deps.clock.advance(12 * HOUR);
    await open(await fleet.snapshot());
    expect(await text('#verdict')).toMatch(/^Passes have stopped.*due for 12h.*tokenwheel run.*2 slots have expired/);
    expect(await rows('attention')).toEqual([
      expect.stringMatching(/^stopped passes No pass has .* Affects 2 clusters, 3 slots, 2 deliveries. 4 expired./),
      expect.stringMatching(/^revoked deployer in a /),
    ]);
    expect(await rows('slots')).toContainEqual(expect.stringMatching(/^expired web-ci in b .*Expired 3h ago/));
    expect(await rows('expiring')).toEqual([expect.stringMatching(/^failing deployer in b .*Expires in 11h/)]);
  });

  test('leads with what an offline hub holds, and never overstates the time left', async () => {
    await open(await (await hubAway('9h39m10s')).snapshot());
    expect(await text('#verdict')).toMatch(/^3 deliveries hold a value that expires soon/);
    expect(await rows('expiring')).toEqual([
      expect.stringMatching(/^at risk delivery .* in hub .*Expires in 20m It holds a value that expires in 20m; /),
      expect.stringMatching(/^at risk delivery .* in hub .*Expires in 20m /),
      expect.stringMatching(/^ready deployer in edge .*Expires in 10h$/),
    ]);
  });

  test('finds each row by all the words that it shows', async () => {
    for (const id of ['attention', 'slots', 'deliveries', 'clusters']) {
      await open(outage);
      for (const row of await rows(id)) {
        await filter(row);
        expect(await rows(id)).toContain(row);
      }
    }
  });

  test('moves the focus to the first new row after "Show more"', async () => {
    await open(outage);
    await page.press('#expiring button', 'Enter');
    expect([await page.isVisible('#expiring button'), await text(':focus')]).toEqual([
      false,
      (await rows('expiring'))[3],
    ]);
  });

  test('says when it is old, and is then not green', async () => {
    const healthy = await (await watchedFleet()).snapshot();
    await open(healthy);
    expect(await page.getAttribute('#verdict', 'class')).toBe('good');
    await page.clock.setFixedTime(healthy.at + 3 * HOUR);
    await page.evaluate("document.dispatchEvent(new Event('visibilitychange'))");
    expect(await page.isVisible('#old')).toBe(true);
    expect(await text('#old')).toMatch(/^This page is 3h old/);
    expect(await page.getAttribute('#verdict', 'class')).toBe('quiet');
  });

  test.each(['paused', 'removing'])('promises no renewal of a slot that is %s', async (state) => {
    await open(withStatus(outage, { slots: [{ ...outage.status.slots[0], state }] }));
    expect(await rows('slots')).toEqual([expect.stringMatching(`^${state} .*Renews not planned Expires in \\d+h`)]);
    expect(await page.locator('#slots li .late').count()).toBe(0);
  });

  test('shows a delivery to many namespaces as one row and its exceptions', async () => {
    await open(withStatus(outage, { deliveries: fannedOut() }));
    expect((await rows('attention')).slice(1).map((row) => /in a (.*) The quota/.exec(row)[1])).toEqual([
      '*/pull (2 failing, 298 ready)',
      'shop/pull',
      'till/pull',
    ]);
    expect((await rows('slots'))[0]).toContain('To */pull (2 failing, 298 ready) in a failing Rotated');
  });

  test('does not say that all is well when the filter hides what fails', async () => {
    await open(outage);
    await filter('mistyped');
    expect([await text('#attention > div'), await text('#verdict')]).toEqual([
      'The filter hides 1.',
      'Failing: 1 cluster, 2 slots.',
    ]);
    await filter('web-ci');
    expect(await rows('attention')).toEqual([expect.stringContaining('cluster b')]);
  });

  test('keeps text as text', async () => {
    const reason = '</script><img src=x onerror=alert(1)><!-- &amp; "quoted" `rm -r`';
    await open(withStatus(outage, { slots: [{ credential: reason, cluster: 'a', state: 'failing', reason }] }));
    expect((await rows('attention')).join()).toContain(reason);
    expect([await page.locator('img, summary code').count(), noise]).toEqual([0, []]);
  });

  test('draws 10,000 slots a few at a time, and filters all of them by whole names', async () => {
    const slots = Array.from({ length: 10_000 }, (_, index) => ({
      ...outage.status.slots[0],
      credential: `c${index % 10}`,
      cluster: `edge-${Math.floor(index / 10)}`,
      ...(index === 11 && { state: 'failing', reason: 'it exists already' }),
    }));
    await open(withStatus(outage, { slots }));
    expect(await rows('slots')).toHaveLength(20);
    await page.click('#slots button');
    expect(await rows('slots')).toHaveLength(70);
    const matches = async (words) => (await filter(words), text('#slots h2 small'));
    expect([await matches('edge-1'), await matches('edge-1 ready'), await matches('edge-1*')]).toEqual(
      [10, 9, 1110].map((amount) => `${amount} of 10000`),
    );
    await filter('C9 edge-999');
    expect(await rows('slots')).toEqual([expect.stringContaining('c9 in edge-999')]);
  });

  describeLab('from `tokenwheel report`, with a real Garage and stand-ins for Fleet and Config Connector', () => {
    const stops = [];
    let wheel, file, html, pair, garage;
    afterAll(() => Promise.all(stops.map((stop) => stop())));
    beforeAll(async () => {
      [wheel, garage] = await Promise.all([deployment({ register: ['hub'] }), startGarage(lab())]);
      stops.push(garage.stop);
      const { namespace } = wheel;
      const { kube } = wheel.clusters.hub;
      await installCrds(kube, REGISTRATION_TOKEN, REGISTRATION, FLEET_CLUSTER, CERTIFICATE, MAP_ENTRY);
      stops.push(startRancherFleet(kube, namespace).stop);
      pair = await issueCertificate(lab().bin, { name: 'example.com', altNames: ['DNS:example.com'], days: 30 });
      await secretsIn(kube, namespace).create('origin', { 'tls.crt': pair.cert, 'tls.key': pair.key });
      await secretsIn(kube, namespace).create('root', { 'admin-token': garage.adminToken });
      const root = { namespace, name: 'root' };
      const sources = {
        ci: { serviceAccountToken: { namespace, name: 'ci', create: true } },
        join: { fleetRegistrationToken: { namespace } },
        lost: { serviceAccountToken: { namespace, name: `missing-${'x'.repeat(50)}` } },
        origin: { kubernetesSecret: { namespace, name: 'origin' } },
        storage: { garageAdminToken: { adminUrl: garage.url, adminTokenSecretRef: root, scope: ['ListBuckets'] } },
      };
      await wheel.configure({
        credentials: Object.fromEntries(
          Object.entries(sources).map(([name, one]) => [name, { clusters: '*', ...one }]),
        ),
        secrets: { storage: { from: 'storage', metadata: { namespace, name: 'storage' } } },
        certificates: { edge: { from: 'origin', namespace, projectRef: { external: 'projects/demo' } } },
      });
      const connector = new ConfigConnector(kube, namespace);
      await eventually(async () => {
        await connector.step();
        const { slots, deliveries } = await resync(wheel.deps, 'hub');
        expect([...slots, ...deliveries].filter(({ state }) => state !== 'ready')).toMatchObject([
          { credential: 'lost' },
        ]);
      });
      file = join(wheel.folder, 'fleet.html');
      expect(await wheel.cli(['report', file])).toMatchObject({ code: 1 });
      html = readFileSync(file, 'utf8');
    });

    test('names each generation in force, and holds no secret value', async () => {
      const values = await Promise.all(['ci', 'join', 'storage'].map((credential) => wheel.mirror(credential)));
      for (const { generation } of values) expect(html).toContain(generation);
      const secrets = [
        ...values.map(({ token }) => token),
        garage.adminToken,
        wheel.clusters.hub.login.token,
        pair.key,
      ];
      for (const secret of secrets) {
        const parts = secret.split(/[.\n]/).filter((part) => part.length >= 16);
        expect(parts).not.toEqual([]);
        for (const part of [...parts, Buffer.from(secret).toString('base64')]) expect(html).not.toContain(part);
      }
    });

    test.each([390, 768, 1280])(
      'can be read at %d px: the cause is on the first screen, and nothing is cut off',
      async (width) => {
        await page.setViewportSize({ width, height: 660 });
        await page.clock.setFixedTime(Date.now());
        await page.goto(pathToFileURL(file).href);
        expect(await rows('slots')).toEqual([
          expect.stringMatching(/^ready ci in hub In Secrets Manager only Rotated/),
          expect.stringMatching(/^ready join in hub /),
          expect.stringMatching(/^failing lost in hub Value none /),
          expect.stringMatching(/^ready origin in hub To \S+\/edge-\S+ in hub .*Expires in 29d/),
          expect.stringMatching(/^ready storage in hub To \S+\/storage in hub /),
        ]);
        const cause = await page.locator('#attention .why').boundingBox();
        expect(cause.y + cause.height).toBeLessThan(660);
        await page.click('#slots li:first-child summary');
        const cutOff = await page.$$eval('body *', (nodes) =>
          nodes
            .filter(
              (node) => node.getBoundingClientRect().right > innerWidth || node.scrollWidth > node.clientWidth + 1,
            )
            .map((node) => node.outerHTML.slice(0, 100)),
        );
        expect([cutOff, noise]).toEqual([[], []]);
        if (process.env.SCREENSHOTS)
          await page.screenshot({ path: join(process.env.SCREENSHOTS, `report-${width}.png`), fullPage: true });
      },
    );

    test("`status` takes filters, and its exit code is the shown part's", async () => {
      expect(await wheel.cli(['status', '--credential', 'storage', '--state', 'ready', '--json'])).toMatchObject({
        code: 0,
        json: { clusters: [{ name: 'hub' }], slots: [{ credential: 'storage' }], deliveries: [{ name: 'storage' }] },
      });
    });
  });
});
