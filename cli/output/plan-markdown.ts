import type { Plan } from '../../shared/features/plan/plan.ts';
import type { PlanStep } from '../../shared/features/plan/result.ts';
import { count } from '../../shared/lib/text.ts';
import { printable } from '../../shared/model/errors.ts';
import { objectLine } from './objects.ts';
import { summaryOf } from './plan.ts';
import { paragraphs } from './style.ts';
import { NO_CLUSTERS } from './tables.ts';

// A plan as a pull request's comment. GitHub takes 65,536 characters.

const ROOM_FOR_STEPS = 45_000;
const ROOM_FOR_NOTES = 15_000;
const MOST_OBJECTS = 10;
/** What a reviewer must see comes first, so that it is never among what is left out. */
const URGENT: readonly string[] = ['fail', 'skip', 'remove', 'revoke'];

/** Names and reasons come from a team's file or a cluster. They must not add markup, or mention anyone. */
function escaped(text: string): string {
  return printable(text)
    .replace(/[\\`*_[\]<>|~&#$!]/g, '\\$&')
    .replaceAll('@', '@&#8203;');
}

function fitting(lines: readonly string[], room: number, noun: string): string[] {
  let used = 0;
  const shown = lines.filter((line) => (used += line.length + 1) <= room);
  const more = lines.length - shown.length;
  return more > 0 ? [...shown, '', `And ${count(more, `more ${noun}`)}. Run \`tokenwheel plan\` to see all.`] : shown;
}

function rowOf({ cluster, credential = '', delivery = '', action, reason, objects = [], hold }: PlanStep): string {
  const more = objects.length - MOST_OBJECTS;
  const changes = [...objects.slice(0, MOST_OBJECTS).map(objectLine), ...(more > 0 ? [`and ${more} more`] : [])];
  const held = hold ? [`held${hold.until === 'confirmed' ? ' for sweep --confirm' : ''}: ${hold.reason}`] : [];
  const cells = [
    URGENT.includes(action) ? `**${action}**` : escaped(action),
    ...[cluster, credential, delivery].map(escaped),
    ...[[reason, ...held], changes].map((lines) => lines.map(escaped).join('<br>')),
  ];
  return `| ${cells.join(' | ')} |`;
}

function heading(team: string | undefined): string[] {
  return [`### tokenwheel plan${team === undefined ? '' : ` for the team ${escaped(team)}`}`];
}

export interface Comment {
  team: string | undefined;
  /** Those about the files. */
  warnings: readonly string[];
  footer: string[];
}

export function planMarkdown(plan: Plan, { team, warnings, footer }: Comment): string[] {
  const rank = ({ action }: PlanStep): number => (URGENT.includes(action) ? URGENT.indexOf(action) : URGENT.length);
  const rows = plan.steps.toSorted((a, b) => rank(a) - rank(b)).map(rowOf);
  const head = ['| Step | Cluster | Credential | Delivery | Reason | Objects |', `|${' --- |'.repeat(6)}`];
  const notes = [
    ...warnings,
    ...(plan.warnings ?? []).map(({ cluster, reason }) => (cluster === undefined ? reason : `${cluster}: ${reason}`)),
    ...(plan.totals.clusters === 0 ? [NO_CLUSTERS] : []),
  ];
  const items = [...new Set(notes)].map((note) => `- Warning: ${escaped(note)}`);
  return paragraphs(
    heading(team),
    [`**${summaryOf(plan)}**`],
    rows.length > 0 ? [...head, ...fitting(rows, ROOM_FOR_STEPS, 'step')] : [],
    fitting(items, ROOM_FOR_NOTES, 'warning'),
    footer.map(escaped),
  );
}

/** For a configuration that was refused, so that the comment still says why. */
export function refusalMarkdown(team: string | undefined, errors: readonly string[]): string[] {
  const items = errors.map((error) => `- Error: ${escaped(error)}`);
  return paragraphs(heading(team), ['**The configuration is refused.**'], fitting(items, ROOM_FOR_STEPS, 'error'));
}
