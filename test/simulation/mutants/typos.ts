import { READ_KEY_PAIR } from '../scenery.ts';
import { APPLY, BOUND, copyIn, mistype, REGISTRY, registry, RESYNC, script, SWEEP, wait } from '../script.ts';
import type { Safeguard } from './safeguards.ts';

const LATER = [wait(22), SWEEP, wait(1)];
const bound = { credentials: { web: BOUND } };
const tls = { credentials: { tls: { clusters: ['hub'], kubernetesSecret: READ_KEY_PAIR } } };

/** Promise 12. */
export const TYPO_SAFEGUARDS: Record<string, Safeguard> = {
  'a binding stays until its successor is ready': {
    without: [['$a && $b &&', '$a &&']],
    shownBy: script(bound, APPLY, mistype('web', 'role'), ...LATER),
  },

  'a Secret stays until its successor is ready': {
    without: [['if ($a === $b || (', 'if (false && (']],
    shownBy: script(copyIn('hub'), APPLY, mistype('copy', 'namespace'), ...LATER),
  },
  'an unknown cluster holds its removals': {
    without: [[' || ($a.hold !== undefined && !$b)', '']],
    shownBy: script({}, APPLY, mistype('web', 'clusters'), ...LATER),
  },
  'an empty source is not published': {
    without: [['return $$a;', ';']],
    shownBy: script({ credentials: { registry } }, APPLY, { do: 'emptySource', ...REGISTRY }, RESYNC),
  },
  'an expired certificate is not published': {
    without: [['if (', 'if (false && ']],
    shownBy: script(tls, APPLY, { do: 'expireSource', credential: 'tls', cluster: 'hub' }, RESYNC),
  },
};
