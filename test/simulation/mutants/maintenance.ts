import type { Action, Member, Renewable } from '../history.ts';
import { APPLY, order, script, wait, web } from '../script.ts';
import type { Safeguard } from './safeguards.ts';

const HUB: Member[] = [{ name: 'hub', access: 'own', private: true }];

function begin(what: Renewable): Action {
  return { do: 'renew', what, phase: 'begin', cluster: 'hub' };
}

export const MAINTENANCE: Record<string, Safeguard> = {
  'an announced authority is taken': {
    without: [['if (', 'if (false && ']],
    shownBy: script({ clusters: HUB }, APPLY, wait(1), begin('authority')),
  },
  'a token is replaced once another key signs': {
    without: [['if (', 'if (true || ']],
    shownBy: script({ clusters: HUB }, APPLY, wait(1), begin('signingKey')),
  },
  'what a restore brings back is revoked again': {
    without: [['if (', 'if (false && ']],
    // After a lost table, it would otherwise pass for a value that was published and has no overlap.
    shownBy: script(
      { credentials: { web: web({ overlap: undefined }) } },
      APPLY,
      wait(1),
      { do: 'backUp', cluster: 'hub' },
      { do: 'loseTable' },
      APPLY,
      wait(12),
      order('revokeNow'),
      wait(3),
      { do: 'restore', what: 'etcd', cluster: 'hub' },
    ),
  },
};
