import type { RemovalPreview } from '../../shared/features/plan/removal-preview.ts';
import { count } from '../../shared/lib/text.ts';
import { tableWithObjects } from './objects.ts';
import { paragraphs, when } from './style.ts';

const TITLES: Partial<Record<RemovalPreview['kind'], string>> = {
  support: 'former objects of',
  excess: 'objects over the limits of',
  link: 'link to',
};

/** What a change will make the sweep remove. No lines if there is nothing. */
export function removalLines(removals: readonly RemovalPreview[]): string[] {
  if (removals.length === 0) return [];
  const rows = tableWithObjects(removals, {
    'TO REMOVE': ({ kind }) => TITLES[kind] ?? kind,
    NAME: ({ name }) => name,
    CLUSTER: ({ cluster }) => cluster,
    'NOT BEFORE': ({ after }) => when(after),
  });
  const unconfirmed = removals.filter(({ hold }) => hold?.until === 'confirmed').length;
  const waiting = unconfirmed > 0 ? `, ${unconfirmed} only after \`tokenwheel sweep --confirm\`` : '';
  const swept = removals.filter(({ kind }) => kind !== 'excess').length;
  return paragraphs(rows, [
    ...(swept < removals.length
      ? ["What is over a team's limits goes in the next reconcile, with any token for an account that it has lost."]
      : []),
    ...(swept > 0
      ? [`The sweep will make ${count(swept, 'removal')}${waiting}. Until then, undoing the change cancels that.`]
      : []),
  ]);
}
