// Where a cluster's rights differ from what the planned configuration calls for.
import { grantAdvice } from '../../core/members/confinement.ts';
import { grantOf } from '../../core/pass/rights.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { holderOf } from '../../model/access.ts';
import { firstPhraseOf } from '../../model/right-phrases.ts';
import { beyond } from '../../model/rights.ts';
import { unconfinedText } from '../check/confinement.ts';
import { rightsFor } from '../rights/wanted.ts';
import type { Trial } from './trial.ts';

const WAITS = 'it waits for those rights';

/** What lacks a right that an administrator is yet to grant waits, and is no failure of the configuration's. */
export async function planRights(trial: Trial, states: ReadonlyMap<string, ReadonlyState>): Promise<void> {
  const { pass, steps, warnings, guard } = trial;
  const { deps, inventory, cluster, name, settings } = pass;
  if (!cluster || !trial.reached) return;
  const grant = await grantOf(pass);
  if (!grant) return void (settings.rights === 'minimal' && warnings.push({ reason: unconfinedText(pass, cluster) }));
  const wanted = rightsFor(deps, inventory, states, { name, holder: holderOf(grant.subject) });
  const [lacking, unneeded] = [beyond(grant.rights, wanted), beyond(wanted, grant.rights)];
  const advice = grantAdvice(cluster, grant);
  const next = guard ? `Apply this first. ${advice}` : advice;
  if (lacking.length === 0 && unneeded.length > 0 && settings.rights === 'minimal')
    warnings.push({ reason: `it no longer needs to ${firstPhraseOf(unneeded)}. ${next}` });
  if (lacking.length === 0) return;
  for (const step of steps.filter(({ action, reason }) => action === 'fail' && reason.includes(advice)))
    Object.assign(step, { action: 'wait', reason: WAITS });
  const bare = steps.findIndex(({ credential, delivery, reason }) => !credential && !delivery && reason === WAITS);
  if (bare >= 0) steps.splice(bare, 1);
  steps.unshift({ action: 'wait', reason: `it needs more rights: to ${firstPhraseOf(lacking)}. ${next}` });
}
