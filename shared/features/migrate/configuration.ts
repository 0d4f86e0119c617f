import { OUTAGE_PROOF } from '../../model/slot.ts';
import { digest } from '../../lib/hash.ts';
import { refText } from '../../model/kube.ts';
import { teamOf } from '../../model/teams.ts';
import type { Observed } from './next-step.ts';
import type { Survey } from './survey.ts';

/** By section, and then by name. */
export type Additions = Record<string, Record<string, object>>;

/** Leaves room in a name of 63 characters for a suffix. */
const LONGEST_STEM = 54;

/** A credential and a delivery for each Secret that is ready for them, under names that are free. */
export function additionsFor({ inventory: { config }, keeper, hub }: Survey, all: readonly Observed[]): Additions {
  const additions: Additions = {};
  const taken = new Set([...config.credentials.keys(), ...config.deliveries.map(({ name }) => name)]);
  for (const { secret, step } of all) {
    if (step.next !== 'configure') continue;
    // A name that starts with a team's and a dash is that team's.
    const start = teamOf(config, `${keeper.name}-`) ? `${keeper.name.replaceAll('-', '.')}.` : `${keeper.name}-`;
    const stem = (start + step.cluster).slice(0, LONGEST_STEM).replace(/[._-]+$/, '');
    const name = taken.has(stem) ? `${stem}.${digest([hub, refText(secret.metadata)]).slice(0, 8)}` : stem;
    taken.add(name);
    const [namespace, account] = step.account.split('/');
    const serviceAccountToken = { namespace, name: account };
    (additions.credentials ??= {})[name] = { clusters: [step.cluster], serviceAccountToken, ...OUTAGE_PROOF };
    const { section, spec } = keeper.deliveryFor(secret);
    (additions[section] ??= {})[name] = { from: name, clusters: [hub], ...spec };
  }
  return additions;
}
