import { printable } from '../../shared/model/errors.ts';
import { paint, paragraphs } from './style.ts';

const MOST_NAMES = 8;

export interface Problem {
  cluster?: string | undefined;
  /** The cause, and from its second sentence on, the fix. */
  reason: string;
  warning?: boolean | undefined;
}

function listOf(names: ReadonlySet<string>): string {
  const more = names.size > MOST_NAMES ? ` and ${names.size - MOST_NAMES} more` : '';
  return [...names].slice(0, MOST_NAMES).join(', ') + more;
}

/** A fix that differs only in the cluster that its commands name is one fix. */
function generalized(fix: string, cluster: string | undefined): string {
  return fix.replace(/`tokenwheel [^`]*`/g, (command) =>
    command.replace(/(?<=(?:clusters \w+|rbac|--cluster) )[^\s`]+/g, (word) => (word === cluster ? 'CLUSTER' : word)),
  );
}

interface Group {
  fixes: Set<string>;
  /** By line: the clusters in which it was seen. */
  causes: Map<string, Set<string>>;
}

/** Each cause once, with the clusters that have it, and each fix once, under all the causes that it mends. */
export function problemLines(problems: readonly Problem[]): string[] {
  const groups = new Map<string, Group>();
  for (const { cluster, reason, warning } of problems.toSorted(
    (a, b) => Number(a.warning ?? false) - Number(b.warning ?? false),
  )) {
    const [, cause = reason, fix = ''] = /^(.*?)\. (?=[A-Z`])(.*)$/.exec(reason) ?? [];
    const key = generalized(fix, cluster);
    const group: Group = groups.get(key) ?? { fixes: new Set(), causes: new Map() };
    const line = `${warning ? 'warning' : 'error'} ${cause}`;
    group.fixes.add(fix);
    group.causes.set(line, new Set([...(group.causes.get(line) ?? []), ...(cluster ? [cluster] : [])]));
    groups.set(key, group);
  }
  return paragraphs(
    ...[...groups].map(([general, { fixes, causes }]) => {
      const [only = ''] = fixes;
      const lines = [...causes].map(([line, clusters]) => {
        const [level = '', ...words] = line.split(' ');
        const where = clusters.size > 0 ? `${listOf(clusters)}: ` : '';
        return `${paint(level === 'error' ? 'red' : 'yellow', `${level}:`)} ${printable(where + words.join(' '))}`;
      });
      return general === '' ? lines : [...lines, `    ${printable(fixes.size > 1 ? general : only)}`];
    }),
  );
}
