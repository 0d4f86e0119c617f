import type { Inventory } from '../../core/members/inventory.ts';
import { doubtsAbout, type Doubt } from '../../core/wanted/doubts.ts';
import { count } from '../../lib/text.ts';
import { typoHint } from '../../model/typo.ts';
import type { PendingRemoval } from './pending-removals.ts';
import type { PlanStep, PlanWarning } from './result.ts';

function isCausedBy(inventory: Inventory, doubt: Doubt, { kind, name, cluster, hold }: PendingRemoval): boolean {
  if (hold?.reason.includes(doubt.reason)) return true;
  // What was in a cluster that has left goes whatever the declaration says.
  if (!inventory.clusters.has(cluster)) return false;
  if (doubt.section === 'adopt') return name.startsWith(`${doubt.name}/`);
  return name === doubt.name && kind === (doubt.section === 'credentials' ? 'slot' : 'delivery');
}

/** A cluster may be configured before it is added, so an unknown name fails only if it looks like a typo or does harm. */
export function judgeDoubts(
  inventory: Inventory,
  removals: readonly PendingRemoval[],
): { steps: PlanStep[]; warnings: PlanWarning[] } {
  const steps: PlanStep[] = [];
  const warnings: PlanWarning[] = [];
  const known = [...inventory.clusters.keys()];
  for (const doubt of doubtsAbout(inventory)) {
    const { section, name, unknown } = doubt;
    const typo = unknown.find((cluster) => typoHint(cluster, known));
    const lost = new Set(
      removals.filter((removal) => isCausedBy(inventory, doubt, removal)).map(({ cluster }) => cluster),
    ).size;
    if (typo === undefined && lost === 0) {
      warnings.push({ reason: doubt.reason });
      continue;
    }
    // The doubt's own reason names only the first.
    const other = typo === undefined || typo === unknown[0] ? [] : [`Nor is "${typo}".`, typoHint(typo, known)];
    const harm = lost > 0 ? [`As written, what it has in ${count(lost, 'cluster')} would be removed.`] : [];
    const isDelivery = inventory.config.deliveries.some((delivery) => delivery.section === section);
    steps.push({
      cluster: typo ?? unknown[0] ?? '',
      credential: section === 'credentials' ? name : undefined,
      delivery: isDelivery ? name : undefined,
      action: 'fail',
      reason: [doubt.reason, ...other, ...harm].join(' '),
    });
  }
  return { steps, warnings };
}
