import { styleText } from 'node:util';
import stringWidth from 'string-width';
import { DAY, HOUR, MINUTE, SECOND } from '../../shared/model/duration.ts';
import { printable } from '../../shared/model/errors.ts';
import type { Labels } from '../../shared/model/names.ts';

type Color = 'red' | 'green' | 'yellow' | 'dim' | 'bold';

const STATE_COLORS: Readonly<Record<string, Color>> = {
  ready: 'green',
  failing: 'red',
  expired: 'red',
  held: 'red',
  stopped: 'red',
  'at risk': 'yellow',
  warning: 'yellow',
  revoked: 'yellow',
  pending: 'yellow',
  offline: 'yellow',
  paused: 'dim',
  removing: 'dim',
};

export function paint(color: Color | undefined, text: string, stream: NodeJS.WriteStream = process.stdout): string {
  return color && stream.isTTY && stream.hasColors() ? styleText(color, text, { validateStream: false }) : text;
}

/** "in 3h" or "5m ago" on a terminal; RFC 3339 in a pipe. */
export function when(time: string | undefined): string | undefined {
  if (time === undefined || !process.stdout.isTTY) return time;
  const offset = Date.parse(time) - Date.now();
  const units = [
    [DAY, 'd'],
    [HOUR, 'h'],
    [MINUTE, 'm'],
  ] as const;
  const [size, unit] = units.find(([length]) => Math.abs(offset) >= 2 * length) ?? [SECOND, 's'];
  // Time left is never overstated.
  const amount = `${offset >= 0 ? Math.floor(offset / size) : Math.round(-offset / size)}${unit}`;
  return offset >= 0 ? `in ${amount}` : `${amount} ago`;
}

export function labelsText(labels: Labels): string {
  return Object.entries(labels)
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}

/** Aligned columns, by heading. A column with nothing in it is left out, and so is a table with no rows. */
export function table<T>(
  rows: readonly T[],
  columns: Readonly<Record<string, (row: T) => string | undefined>>,
): string[] {
  const filled = Object.entries(columns)
    .map(([heading, cell]) => ({ heading, cells: rows.map((row) => printable(cell(row) ?? '')) }))
    .filter(({ cells }) => cells.some(Boolean));
  const padded = filled.map(({ heading, cells }, index) => {
    const last = index === filled.length - 1;
    const texts = [heading, ...cells.map((text) => text || (last ? '' : '-'))];
    const widths = texts.map((text) => (last ? 0 : /^[ -~]*$/.test(text) ? text.length : stringWidth(text)));
    const widest = widths.reduce((most, width) => Math.max(most, width));
    return texts.map(
      (text, row) =>
        paint(row === 0 ? 'bold' : heading === 'STATE' ? STATE_COLORS[text] : undefined, text) +
        ' '.repeat(widest - (widths[row] ?? 0)),
    );
  });
  return (padded[0] ?? []).map((_, row) =>
    padded
      .map((column) => column[row])
      .join('  ')
      .trimEnd(),
  );
}

/** Blocks of lines, with a blank line between those that have any. */
export function paragraphs(...blocks: string[][]): string[] {
  return blocks.filter((block) => block.length > 0).flatMap((block, index) => (index === 0 ? block : ['', ...block]));
}
