import type { Plan } from '../../shared/features/plan/plan.ts';
import { count } from '../../shared/lib/text.ts';
import { tableWithObjects } from './objects.ts';
import { problemLines } from './problems.ts';
import { paragraphs } from './style.ts';
import { NO_CLUSTERS } from './tables.ts';

export function failuresIn({ steps }: Plan): Plan['steps'] {
  return steps.filter(({ action }) => action === 'fail');
}

export function summaryOf(plan: Plan): string {
  const failures = failuresIn(plan).length;
  if (plan.steps.length === 0) return 'Nothing would change.';
  const skipped = plan.steps.filter(({ action }) => action === 'skip').length;
  const notes = [failures > 0 && `${failures} would fail`, skipped > 0 && `${skipped} could not be tried`].filter(
    Boolean,
  );
  return `${count(plan.steps.length, 'step')}${notes.length > 0 ? `, of which ${notes.join(' and ')}` : ''}. Nothing was changed.`;
}

export function planLines(plan: Plan): string[] {
  const steps = tableWithObjects(plan.steps, {
    CLUSTER: ({ cluster }) => cluster,
    CREDENTIAL: ({ credential }) => credential,
    DELIVERY: ({ delivery }) => delivery,
    STEP: ({ action }) => action,
    GENERATION: ({ generation }) => generation,
    REASON: ({ reason }) => reason,
  });
  const warnings = problemLines((plan.warnings ?? []).map((warning) => ({ ...warning, warning: true })));
  return paragraphs(steps, warnings, plan.totals.clusters === 0 ? [NO_CLUSTERS] : [], [summaryOf(plan)]);
}
