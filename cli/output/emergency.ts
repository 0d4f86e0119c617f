import { namingSlot } from '../../shared/core/status/advice.ts';
import type { Emergency } from '../../shared/features/leaks/emergency.ts';
import { count } from '../../shared/lib/text.ts';
import type { Result } from '../invocation.ts';
import { paragraphs, table } from './style.ts';
import { answerResult, deliveryTable } from './tables.ts';

function excuseTable(heading: string, excuses: Emergency['notYet']): string[] {
  return table(excuses, {
    [heading]: ({ credential }) => credential,
    CLUSTER: ({ cluster }) => cluster,
    REASON: ({ reason }) => reason,
  });
}

/** What still needs a person comes last, where a long list leaves it on the screen. */
export function emergencyResult(outcome: Emergency, revokeNow: boolean | undefined): Result {
  const notYet = outcome.notYet.map((slot) => ({ ...slot, reason: namingSlot(slot.reason, slot) }));
  const emergency = { ...outcome, notYet };
  const { dead, notOurs, notCovered, deliveries, state } = emergency;
  if (!revokeNow) return answerResult(emergency);
  const confirmed = table(dead, {
    'CONFIRMED DEAD': ({ credential }) => credential,
    CLUSTER: ({ cluster }) => cluster,
    GENERATIONS: ({ generations }) => generations.join(' '),
  });
  const beyond = notOurs.length > 0 ? ` ${notOurs.length} more cannot be revoked by tokenwheel.` : '';
  return {
    json: emergency,
    text: paragraphs(
      confirmed,
      deliveryTable(deliveries.filter((delivery) => delivery.state !== 'ready')),
      notCovered.length > 0
        ? ["If tokenwheel's own login has leaked, this does not cover:", ...notCovered.map((line) => `- ${line}`)]
        : [],
      excuseTable('NOT OURS TO REVOKE', notOurs),
      excuseTable('NOT YET DEAD', notYet),
      [`Earlier values are dead in ${dead.length} of ${count(dead.length + notYet.length, 'slot')}.${beyond}`],
    ),
    failing: state !== 'done',
  };
}
