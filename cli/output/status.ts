import { marginText } from '../../shared/core/status/margin.ts';
import { needsAttention } from '../../shared/features/monitor/attention.ts';
import {
  affectsText,
  concernsOf,
  hostsOf,
  shortReason,
  type Concern,
  type Level,
} from '../../shared/features/monitor/concerns.ts';
import { countsText, talliesOf } from '../../shared/features/monitor/counts.ts';
import type { Snapshot } from '../../shared/features/monitor/snapshot.ts';
import { verdictOf } from '../../shared/features/monitor/verdict.ts';
import { count } from '../../shared/lib/text.ts';
import type { State, Status } from '../../shared/model/status.ts';
import type { Result } from '../invocation.ts';
import { paint, paragraphs, table } from './style.ts';
import { NO_CLUSTERS, statusTables } from './tables.ts';

/** With more than these, the summary would scroll off a terminal. */
const MOST_CONCERNS = 18;
const MOST_ROWS = 30;

const COLORS = { bad: 'red', warn: 'yellow', good: 'green', quiet: undefined } as const satisfies Record<
  Level,
  unknown
>;

function tallyLines(status: Status): string[] {
  const tallies = talliesOf(status);
  const width = Math.max(...tallies.map(({ many }) => many.length));
  return tallies.map(({ many, counts }) => `  ${many.padEnd(width)}  ${countsText(counts)}`);
}

function concernTable(concerns: readonly Concern[]): string[] {
  return table(concerns, {
    'NEEDS ATTENTION': ({ kind, name }) => (kind === 'aws' ? name : `${kind} ${name}`.trim()),
    CLUSTER: ({ cluster }) => cluster,
    STATE: ({ label }) => label,
    OBJECT: ({ object }) => object,
    AFFECTS: affectsText,
    REASON: ({ reason }) => reason,
  });
}

/** A cluster's reason is given on its own row, and not again for each thing in it. */
function withoutRepeats(status: Status): Status {
  const hosts = hostsOf(status);
  const short = <T extends { state: State }>(entry: T): T => {
    const reason = shortReason(entry, hosts);
    return reason === undefined ? entry : { ...entry, reason };
  };
  const { clusters, slots, deliveries, findings } = status;
  // What is held, and the work outside clusters, have been told among the concerns.
  return {
    ...status,
    clusters: clusters.map(short),
    slots: slots.map(short),
    deliveries: deliveries.map(short),
    findings: findings.map(short),
    heldRemovals: 0,
    aws: undefined,
  };
}

/** The verdict and the counts, then what needs attention, then every row. `brief` leaves out what would not fit. */
export function statusResult(snapshot: Snapshot, { filtered = false, brief = false } = {}): Result {
  const { status } = snapshot;
  const concerns = concernsOf(snapshot);
  const { level, headline, details } = verdictOf(snapshot, concerns);
  const urgent = concerns.filter((concern) => concern.level !== 'quiet');
  const { clusters, slots, deliveries, findings, owed } = status;
  const rows = clusters.length + slots.length + deliveries.length + findings.length + owed.length;
  const scope = filtered ? ['This counts only what passes the filters.'] : [];
  const margin = status.outageMargin ? [marginText(status.outageMargin)] : [];
  const summary = [paint(COLORS[level], headline), ...details, ...scope, ...tallyLines(status), ...margin];
  const empty = filtered
    ? rows === 0 && !status.aws && 'Nothing passes these filters.'
    : clusters.length === 0 && !snapshot.newTable && NO_CLUSTERS;
  const listed = brief ? urgent.slice(0, MOST_CONCERNS) : urgent;
  const more = listed.length < urgent.length ? [`... and ${urgent.length - listed.length} more`] : [];
  const rest =
    brief && rows > MOST_ROWS
      ? [`Add --all for all ${count(rows, 'row')}, or narrow them with --cluster, --credential, --team or --state.`]
      : statusTables(withoutRepeats(status));
  return {
    json: status,
    text: paragraphs(
      level === 'quiet' ? details : summary,
      [...concernTable(listed), ...more],
      rest,
      empty ? [empty] : [],
    ),
    failing: needsAttention(status),
  };
}
