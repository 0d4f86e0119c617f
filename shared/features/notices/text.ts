import { namingDeployment } from '../../core/status/advice.ts';
import { redact } from '../../lib/redact.ts';
import { count } from '../../lib/text.ts';
import { formatDuration } from '../../model/duration.ts';
import { printable } from '../../model/errors.ts';
import { AWS_CLUSTER } from '../../model/names.ts';
import type { Entry, News } from './decide.ts';
import type { Trouble } from './troubles.ts';

const MOST_CAUSES = 5;
const LONGEST_LIST = 500;
const LONGEST_REASON = 700;
const ENDINGS = { recovered: 'Recovered', paused: 'Paused since', removed: 'No longer listed' } as const;

/** A sentence of ours, or a heading over lines that clusters may have had a hand in. */
export type Paragraph = string | { heading: string; where: string; lines: string[] };
export type Notice = readonly Paragraph[];

function listOf(names: readonly string[]): string {
  const all = [...new Set(names)].sort(new Intl.Collator('en', { numeric: true }).compare);
  let room = LONGEST_LIST;
  const shown = all.filter((name, index) => (room -= name.length + 2) > 0 || index === 0);
  return shown.join(', ') + (shown.length < all.length ? ` and ${all.length - shown.length} more` : '');
}

type Named = Pick<Entry, 'cluster' | 'subjects'>;

function section(heading: string, about: readonly Named[], more: readonly string[] = []): Paragraph {
  const clusters = [...new Set(about.flatMap(({ cluster }) => cluster ?? []))].filter((name) => name !== AWS_CLUSTER);
  const subjects = about.flatMap((each) => each.subjects);
  const lines = [
    ...(clusters.length > 0 ? [`Cluster: ${listOf(clusters)}`] : []),
    ...(subjects.length > 0 ? [`Affects: ${listOf(subjects)}`] : []),
    ...more,
  ];
  const where = clusters.length > 0 ? ` in ${count(clusters.length, 'cluster')}` : '';
  return { heading, where, lines: lines.map((line) => printable(redact(line))) };
}

function troubleSection(deployment: string, troubles: readonly Trouble[]): Paragraph {
  const { level, cluster, reason = '' } = troubles.find((each) => each.cluster !== AWS_CLUSTER) ?? troubles[0] ?? {};
  const text = reason.slice(0, LONGEST_REASON);
  const [, cause = text, fix = 'Run `tokenwheel status`, and `tokenwheel history --since 1h` for how it began.'] =
    /^(.*?)\. (?=[A-Z`])(.*)$/.exec(text) ?? [];
  const example =
    cluster !== AWS_CLUSTER && troubles.some((other) => other.reason !== reason) ? ` (as seen in ${cluster})` : '';
  return section(level === 'atRisk' ? 'At risk' : 'Failing', troubles, [
    `Cause:   ${namingDeployment(cause, deployment)}${example}`,
    `Next:    ${namingDeployment(fix, deployment)}`,
  ]);
}

/** One message for all the news. Undefined if there is none. */
export function noticeOf(deployment: string, { begun, ended, lasting }: News, round: number): Notice | undefined {
  if (begun.length + ended.length === 0) return undefined;
  const causes = begun.toSorted((a, b) => b.length - a.length);
  const rest = causes.slice(MOST_CAUSES);
  const endings = Object.entries(ENDINGS).flatMap(([how, heading]) => {
    const some = ended.filter(({ over }) => over?.how === how);
    return some.length > 0 ? section(heading, some) : [];
  });
  const status = `\`tokenwheel --name ${deployment} status\``;
  return [
    `tokenwheel, deployment \`${deployment}\``,
    ...causes.slice(0, MOST_CAUSES).map((troubles) => troubleSection(deployment, troubles)),
    ...(rest.length > 0 ? [section(count(rest.length, 'more cause'), rest.flat())] : []),
    ...endings,
    ...(lasting.length > 0 ? [section('Not yet recovered', lasting)] : []),
    ...(begun.length > 0
      ? [
          `Whatever else has the same cause within ${formatDuration(round)} is not posted again. ${status} lists it all.`,
        ]
      : []),
  ];
}

export function testNotice(deployment: string): Notice {
  return [
    `tokenwheel, deployment \`${deployment}\``,
    'This is a test notice from `tokenwheel selftest`. Nothing is wrong.',
  ];
}
