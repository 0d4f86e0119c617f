import { reportPage } from '../../cli/operate/report/page.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { rotate } from '../../shared/features/credentials/orders.ts';
import { loadSnapshot } from '../../shared/features/monitor/snapshot.ts';
import { launchBrowser } from './browser.ts';
import { deployer, inMemory } from './memory.ts';

// Draws the README's picture of the report from an in-memory fleet: `npx tsx test/support/screenshot.ts`.

const names = ['edge-1', 'hub', 'prod-eu', 'prod-us'];
const fleet = await inMemory(
  {
    settings: { mayBeOffline: ['edge-1'] },
    credentials: {
      argo: deployer({ clusters: 'role!=hub', ttl: '12h', overlap: '2h' }),
      deployer: deployer({ ttl: '24h', overlap: '4h' }),
      metrics: deployer({ clusters: 'env=prod', ttl: '7d' }),
      backup: deployer({ clusters: ['prod-us'], serviceAccountToken: { namespace: 'default', name: 'backup' } }),
    },
    secrets: {
      argo: { from: 'argo', clusters: 'role=hub', format: 'argoCd', metadata: { name: 'cluster-{{sourceCluster}}' } },
    },
  },
  { names },
);
await labelCluster(fleet.context, 'hub', { role: 'hub' }, []);
for (const name of ['prod-eu', 'prod-us']) await labelCluster(fleet.context, name, { env: 'prod' }, []);
await fleet.run();
for (let hour = 1; hour <= 41; hour++) {
  if (hour === 36) fleet.clusters['edge-1'].down = true;
  if (hour === 40) await rotate(fleet.context, { credential: 'deployer', cluster: 'prod-eu' });
  await fleet.after('1h');
}

const browser = await launchBrowser();
const page = await browser.newPage({ viewport: { width: 1200, height: 1130 } });
await page.clock.setFixedTime(fleet.deps.clock.now());
await page.setContent(reportPage(await loadSnapshot(fleet.deps)));
await page.screenshot({ path: 'docs/report.png' });
await browser.close();
