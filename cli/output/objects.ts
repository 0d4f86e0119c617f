import type { ObjectChange, PlanStep } from '../../shared/features/plan/result.ts';
import { printable } from '../../shared/model/errors.ts';
import { table } from './style.ts';

const MOST_KEYS = 12;

export function objectLine({ action, kind, name, detail, keys }: ObjectChange): string {
  const { added = [], changed = [], removed = [] } = keys ?? {};
  // What would be lost comes first, so that it is never among those left out.
  const all = [
    ...removed.map((key) => `-${key}`),
    ...changed.map((key) => `~${key}`),
    ...added.map((key) => `+${key}`),
  ];
  const shown = all.length > MOST_KEYS ? [...all.slice(0, MOST_KEYS), `and ${all.length - MOST_KEYS} more`] : all;
  return printable(
    `${action} ${kind} ${name}${detail ? ` (${detail})` : ''}${shown.length > 0 ? `: ${shown.join(' ')}` : ''}`,
  );
}

/** A table with, under each row, what holds it and what it does to each object. */
export function tableWithObjects<T extends { objects?: ObjectChange[] | undefined; hold?: PlanStep['hold'] }>(
  rows: readonly T[],
  columns: Parameters<typeof table<T>>[1],
): string[] {
  return table(rows, columns).flatMap((line, index) => {
    const { objects = [], hold } = rows[index - 1] ?? {};
    const below = [
      ...objects.map(objectLine),
      ...(hold ? [printable(`held${hold.until === 'confirmed' ? ' for `sweep --confirm`' : ''}: ${hold.reason}`)] : []),
    ];
    return [line, ...below.map((text) => `    ${text}`)];
  });
}
