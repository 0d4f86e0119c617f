import type { Inventory } from '../../shared/core/members/inventory.ts';
import type { Plan } from '../../shared/features/plan/plan.ts';
import { AWS_CLUSTER } from '../../shared/model/names.ts';

interface Line {
  cluster?: string | undefined;
  credential?: string | undefined;
  delivery?: string | undefined;
  reason: string;
}

/** The steps and warnings that concern one team. The totals, the margin and the cost stay those of the whole fleet. */
export function planOfTeam(plan: Plan, team: string, { config, clusters }: Inventory): Plan {
  const isOwn = (name: string | undefined): boolean => name?.startsWith(`${team}-`) === true;
  const picks = config.settings.teams.find(({ name }) => name === team)?.clusters;
  // A cluster that cannot be reached hides the team's own steps, so that must show.
  const isAboutItsCluster = ({ cluster, credential, delivery }: Line): boolean => {
    if (cluster === undefined || credential !== undefined || delivery !== undefined) return false;
    const known = clusters.get(cluster);
    return cluster === AWS_CLUSTER || !known || picks?.(known) === true;
  };
  const delivered = new Set(config.deliveries.flatMap(({ name, spec }) => (isOwn(name) ? (spec.from ?? []) : [])));
  const isInItsWay = (step: Plan['steps'][number]): boolean =>
    isAboutItsCluster(step)
      ? ['fail', 'wait', 'skip'].includes(step.action)
      : step.action === 'fail' && step.delivery === undefined && delivered.has(step.credential ?? '');
  // A warning may name its entry only in its text: `secrets.web-pull selects no cluster`.
  const isNamed = ({ reason }: Line): boolean => isOwn(/^\w+\.(\S+)/.exec(reason)?.[1]);
  return {
    ...plan,
    steps: plan.steps.filter((step) => isOwn(step.credential) || isOwn(step.delivery) || isInItsWay(step)),
    warnings: plan.warnings?.filter((line) => isOwn(line.credential) || isNamed(line) || isAboutItsCluster(line)),
  };
}
