import type { DeliveryStatus, State } from '../../model/status.ts';

const WORST_FIRST: readonly State[] = ['failing', 'offline', 'pending', 'paused', 'removing', 'ready'];

function standingOf({ state, reason = '' }: DeliveryStatus): string {
  return `${state} ${reason}`;
}

/** How most of them stand. */
function usualAmong(members: readonly DeliveryStatus[]): string | undefined {
  const tally = new Map<string, number>();
  for (const standing of members.map(standingOf)) tally.set(standing, (tally.get(standing) ?? 0) + 1);
  const [usual, times = 0] = [...tally].sort(([, a], [, b]) => b - a)[0] ?? [];
  return times > 1 ? usual : undefined;
}

/** A namespace that is on its way out gets no new value, so its expiry is not the fan-out's. */
function firstExpiryAmong(members: readonly DeliveryStatus[]): string | undefined {
  let first: string | undefined;
  for (const { state, expiresAt } of members) {
    if (state === 'removing' || expiresAt === undefined || expiresAt === first) continue;
    if (first === undefined || Date.parse(expiresAt) < Date.parse(first)) first = expiresAt;
  }
  return first;
}

/** One entry with counts, and then the namespaces that are not ready and stand otherwise than most. */
export function summarize(head: DeliveryStatus, members: readonly DeliveryStatus[]): DeliveryStatus[] {
  const inState = (...states: State[]): DeliveryStatus[] => members.filter(({ state }) => states.includes(state));
  const namespaces = {
    total: members.length,
    ready: inState('ready').length,
    pending: inState('pending', 'offline', 'paused').length,
    failing: inState('failing').length,
    removing: inState('removing').length,
    atRisk: members.filter(({ atRisk }) => atRisk).length || undefined,
  };
  const worst = WORST_FIRST.map((state) => inState(state)).find((some) => some.length > 0) ?? [];
  const [first] = worst;
  if (!first) return [{ ...head, namespaces }];
  const usual = usualAmong(members);
  const told = worst.find((member) => standingOf(member) === usual) ?? first;
  const alike = worst.filter((member) => standingOf(member) === standingOf(told)).length;
  const where = alike === 1 ? (told.namespace ?? '') : `${alike} namespaces`;
  const generations = new Set(members.map(({ generation }) => generation));
  return [
    {
      ...head,
      state: told.state,
      reason: told.reason && (alike === members.length && alike > 1 ? told.reason : `in ${where}: ${told.reason}`),
      stale: told.stale,
      lastReason: members.find(({ lastReason }) => lastReason)?.lastReason ?? head.lastReason,
      namespaces,
      generation: generations.size === 1 ? first.generation : undefined,
      expiresAt: firstExpiryAmong(members),
      atRisk: namespaces.atRisk !== undefined || undefined,
      warning: members.find(({ warning }) => warning)?.warning ?? head.warning,
    },
    ...members.filter((member) => member.state !== 'ready' && standingOf(member) !== usual),
  ];
}
