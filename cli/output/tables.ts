import { namingSlot, slotText } from '../../shared/core/status/advice.ts';
import type { Answer } from '../../shared/features/commands/request.ts';
import { heldText, slotReasonText, watchedText } from '../../shared/features/monitor/concerns.ts';
import { objectsOf, objectText, sumOf, totalOf } from '../../shared/features/monitor/counts.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { AWS_CLUSTER, slotId } from '../../shared/model/names.ts';
import type { ClusterStatus, DeliveryStatus, SlotStatus, Status } from '../../shared/model/status.ts';
import type { Result } from '../invocation.ts';
import { labelsText, paragraphs, table, when } from './style.ts';

export const NO_CLUSTERS = 'There are no clusters yet. Add one with `tokenwheel clusters add`.';

export function clusterTable(clusters: readonly ClusterStatus[]): string[] {
  return table(clusters, {
    CLUSTER: ({ name }) => name,
    STATE: ({ state }) => state,
    RIGHTS: ({ rights }) => rights,
    LABELS: ({ labels }) => labelsText(labels),
    CHECKED: ({ checkedAt }) => when(checkedAt),
    'ACCESS ENDS': ({ accessExpiresAt }) => when(accessExpiresAt),
    REASON: ({ reason, warning }) => reason ?? warning,
  });
}

export function slotTable(slots: readonly SlotStatus[]): string[] {
  return table(slots, {
    CREDENTIAL: ({ credential }) => credential,
    CLUSTER: ({ cluster }) => cluster,
    STATE: ({ state }) => state,
    GENERATION: ({ generation }) => generation,
    RENEWS: ({ renewAt, state }) => (state === 'paused' || state === 'removing' ? undefined : when(renewAt)),
    EXPIRES: ({ expiresAt }) => when(expiresAt),
    REASON: (slot) => slot.reason ?? slotReasonText(slot),
  });
}

export function deliveryTable(deliveries: readonly DeliveryStatus[]): string[] {
  return table(deliveries, {
    DELIVERY: ({ name }) => name,
    CLUSTER: ({ cluster }) => cluster,
    STATE: ({ state }) => state,
    OBJECT: objectText,
    GENERATION: ({ generation }) => generation,
    EXPIRES: ({ expiresAt }) => when(expiresAt),
    REASON: ({ reason, warning }) => reason ?? warning,
  });
}

function owedTable(owed: Status['owed']): string[] {
  return table(owed, {
    OWED: ({ credential }) => credential,
    CLUSTER: ({ cluster, former }) => former ?? cluster,
    STATE: ({ state }) => state,
    GENERATION: ({ generation }) => generation,
    SERVER: ({ former, server }) => former && server,
    EXPIRES: ({ expiresAt }) => when(expiresAt),
    REASON: ({ reason }) => reason,
  });
}

export function statusTables({ clusters, slots, deliveries, findings, owed, heldRemovals, aws }: Status): string[] {
  const watched = table(findings, {
    FOUND: ({ kind }) => kind,
    CLUSTER: ({ cluster }) => cluster,
    STATE: ({ state }) => state,
    OBJECT: watchedText,
    EXPIRES: ({ expiresAt }) => when(expiresAt),
    DETAILS: ({ details = {} }) =>
      Object.entries(details)
        .map(([key, value]) => `${key}=${typeof value === 'string' ? value : JSON.stringify(value)}`)
        .join(' '),
    REASON: ({ reason }) => reason,
  });
  return paragraphs(
    aws ? [printable(`The work outside clusters is failing: ${aws.reason}`)] : [],
    clusterTable(clusters),
    slotTable(slots),
    deliveryTable(deliveries),
    watched,
    owedTable(owed),
    heldRemovals > 0 ? [heldText(heldRemovals)] : [],
  );
}

/** A count of what is ready, and the tables of all that is not. */
export function summaryOf(status: Status): string[] {
  const ready = (list: readonly { state: string }[], noun: string): string =>
    `${list.filter(({ state }) => state === 'ready').length} of ${count(list.length, noun)}`;
  const delivered = sumOf(status.deliveries.map(objectsOf));
  const counts = [ready(status.clusters, 'cluster'), ready(status.slots, 'slot')];
  if (status.deliveries.length > 0)
    counts.push(`${delivered.ready ?? 0} of ${count(totalOf(delivered), 'delivery', 'deliveries')}`);
  const unready = <T extends { state: string; warning?: string | undefined }>(list: T[]): T[] =>
    list.filter(({ state, warning }) => state !== 'ready' || warning);
  const rest = {
    clusters: unready(status.clusters),
    slots: unready(status.slots),
    deliveries: unready(status.deliveries),
    findings: unready(status.findings),
  };
  return paragraphs(statusTables({ ...status, ...rest }), [`Ready: ${counts.join(', ')}.`]);
}

/** What became of the request in each slot, beside how the slot now stands. */
function outcomeTable({ outcomes, slots }: Answer): string[] {
  const bySlot = new Map(slots.map((slot) => [slotId(slot.cluster, slot.credential), slot]));
  const rows = outcomes.map((outcome) => ({
    ...outcome,
    slot: bySlot.get(slotId(outcome.cluster, outcome.credential)),
  }));
  return table(rows, {
    CREDENTIAL: ({ credential }) => credential,
    CLUSTER: ({ cluster }) => cluster,
    OUTCOME: ({ outcome }) => outcome,
    STATE: ({ slot }) => slot?.state,
    GENERATION: ({ slot }) => slot?.generation,
    EXPIRES: ({ slot }) => when(slot?.expiresAt),
    REASON: ({ reason, slot }) => reason ?? slot?.reason ?? slot?.warning,
  });
}

export function answerResult(answer: Answer): Result {
  const later = answer.unreached.map(({ cluster }) =>
    cluster === AWS_CLUSTER
      ? 'The work outside clusters is failing. This will be finished when that is mended.'
      : printable(`${cluster} is out of reach. This will be finished when it returns.`),
  );
  const left = (answer.stillRevoked ?? []).map((slot) =>
    printable(namingSlot(`${slotText(slot)} stays revoked. \`tokenwheel resume\` gives it a new value.`, slot)),
  );
  const idle = answer.stillRevoked && answer.outcomes.length === 0 ? ['Nothing was resumed.'] : [];
  const going =
    answer.state === 'pending'
      ? ['Not all of it is done yet. It goes on in later passes: see `tokenwheel status`.']
      : [];
  return {
    json: answer,
    text: paragraphs(outcomeTable(answer), deliveryTable(answer.deliveries), idle, left, later, going),
    failing: answer.state !== 'done',
  };
}
