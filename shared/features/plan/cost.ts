import type { Inventory } from '../../core/members/inventory.ts';
import { targetsOf } from '../../core/wanted/deliveries.ts';
import { expand } from '../../core/wanted/expand.ts';
import { isNamespaceFinder } from '../../core/wanted/namespaces.ts';
import { hostsOf } from '../../core/wanted/slots.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../model/duration.ts';
import type { SlotDeclaration } from '../../model/slot.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';

/** US dollars, us-east-1, on demand, with no free tier. */
const PRICES = {
  secretMonth: 0.4,
  secretCall: 0.05 / 10_000,
  tableWriteUnit: 0.625 / 1e6,
  tableReadUnit: 0.125 / 1e6,
  lambdaCall: 0.2 / 1e6,
  lambdaGigabyteSecond: 0.0000133334,
  queueCall: 0.5 / 1e6,
  /** Eleven metrics, nine alarms and the dashboard. */
  monitoringMonth: 11 * 0.3 + 9 * 0.1 + 3,
  /** The metric and the alarm that `notify` adds. */
  noticesMonth: 0.3 + 0.1,
} as const;

export interface Calls {
  secretCalls: number;
  writeUnits: number;
  readUnits: number;
  passes: number;
}

/** What each piece of work takes. A test holds the sum to what the engine really does. */
const WORK = {
  resync: { secretCalls: 2, writeUnits: 2, readUnits: 4, passes: 1 },
  slotInResync: { secretCalls: 0.01, writeUnits: 0, readUnits: 0.25, passes: 0 },
  namespaceCheck: { secretCalls: 1, writeUnits: 2, readUnits: 5, passes: 1 },
  sweep: { secretCalls: 2, writeUnits: 5, readUnits: 6, passes: 1 },
  slotInSweep: { secretCalls: 1, writeUnits: 0, readUnits: 0.5, passes: 0 },
  renewal: { secretCalls: 4, writeUnits: 9, readUnits: 6, passes: 1 },
  delivery: { secretCalls: 2, writeUnits: 7, readUnits: 7, passes: 1 },
} satisfies Record<string, Calls>;

const MONTH = 30 * DAY;
/** Assumed, not measured: it depends on the distance to the clusters. */
const GIGABYTE_SECONDS_PER_PASS = 0.5;
const GIGABYTE_SECONDS_PER_TICK = 0.05;
/** Send, receive, shorten its hiding, and delete. */
const QUEUE_CALLS_PER_PASS = 4;
/** Lambda's five pollers each ask every 20 s, also when the queue is empty. */
const QUEUE_POLLS = (5 * MONTH) / (20 * SECOND);

export interface Cost {
  dollarsPerMonth: number;
  parts: Record<'secrets' | 'secretCalls' | 'table' | 'functions' | 'monitoring', number>;
}

function renewalsPerMonth({ ttl, renewAt = { share: 0.66 } }: SlotDeclaration): number {
  return ttl === undefined ? 0 : MONTH / ('share' in renewAt ? renewAt.share * ttl : renewAt.after);
}

/** A month's calls for the configured slots, if each source grants the lifetime that is asked. */
export function monthlyCalls(deps: StoreDeps, inventory: Inventory): Calls & { secrets: number } {
  const { credentials, settings } = inventory.config;
  const total = { secretCalls: 0, writeUnits: 0, readUnits: 0, passes: 0, secrets: 0 };
  const add = (work: Calls, times: number): void => {
    for (const key of ['secretCalls', 'writeUnits', 'readUnits', 'passes'] as const) total[key] += work[key] * times;
  };
  const [resyncs, sweeps] = [MONTH / settings.resync, MONTH / HOUR];
  add(WORK.resync, inventory.names.length * Math.max(0, resyncs - sweeps / 2));
  add(WORK.sweep, inventory.names.length * sweeps);
  const fanning = inventory.names.filter((name) => expand(deps, inventory, name).finders.some(isNamespaceFinder));
  // The functions tick once a minute.
  add(WORK.namespaceCheck, fanning.length * Math.max(0, MONTH / Math.max(settings.namespaceResync, MINUTE) - resyncs));
  total.secrets += [...inventory.clusters.values()].filter(({ origin }) => origin === 'registered').length;
  for (const declaration of credentials.values()) {
    const hosts = hostsOf(inventory, declaration.name);
    const targets = hosts[0]
      ? targetsOf(inventory, { cluster: hosts[0].name, credential: declaration.name }).length
      : 0;
    total.secrets += hosts.length * (1 + (declaration.mirror?.replicas?.length ?? 0));
    add(WORK.slotInResync, hosts.length * (1 + targets) * resyncs);
    add(WORK.slotInSweep, hosts.length * sweeps);
    add(WORK.renewal, hosts.length * renewalsPerMonth(declaration));
    add(WORK.delivery, hosts.length * targets * renewalsPerMonth(declaration));
  }
  return total;
}

/** The monthly AWS bill, less logs, KMS, NAT gateways and adopted objects. */
export function estimateCost(deps: StoreDeps, inventory: Inventory): Cost {
  const { secrets, secretCalls, writeUnits, readUnits, passes } = monthlyCalls(deps, inventory);
  const ticks = MONTH / MINUTE;
  const seconds = passes * GIGABYTE_SECONDS_PER_PASS + ticks * GIGABYTE_SECONDS_PER_TICK;
  const cents = (dollars: number): number => Math.round(dollars * 100) / 100;
  const parts = {
    secrets: cents(secrets * PRICES.secretMonth),
    secretCalls: cents(secretCalls * PRICES.secretCall),
    // The index of what is due is written along with the schedule.
    table: cents((writeUnits + 4 * passes) * PRICES.tableWriteUnit + (readUnits + ticks) * PRICES.tableReadUnit),
    functions: cents(
      (passes + ticks) * PRICES.lambdaCall +
        seconds * PRICES.lambdaGigabyteSecond +
        (passes * QUEUE_CALLS_PER_PASS + QUEUE_POLLS) * PRICES.queueCall,
    ),
    monitoring: cents(PRICES.monitoringMonth + (inventory.config.notify.length > 0 ? PRICES.noticesMonth : 0)),
  };
  return { dollarsPerMonth: cents(Object.values(parts).reduce((sum, part) => sum + part)), parts };
}
