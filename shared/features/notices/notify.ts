import pMap from 'p-map';
import { loadHistory } from '../../core/history/history.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { backoff } from '../../core/pass/backoff.ts';
import { earliest } from '../../core/pass/progress.ts';
import { loadStatus } from '../../core/status/load.ts';
import { digest, isSameJson } from '../../lib/hash.ts';
import { loggedReason } from '../../model/bugs.ts';
import { HOUR, SECOND } from '../../model/duration.ts';
import type { Status } from '../../model/status.ts';
import { teamOf } from '../../model/teams.ts';
import type { Config } from '../../ports/config.ts';
import { causesIn } from './causes.ts';
import { decideNews, nextNewsAt, timingOf } from './decide.ts';
import { type Hook, type NoticePorts, postNotice } from './hook.ts';
import { loadHead, loadHookStates, saveLook, swapHead, type Head, type HookState } from './store.ts';
import { noticeOf, testNotice } from './text.ts';
import { sightingOf } from './troubles.ts';

/** A pass writes its history a moment before its records, and by another clock. */
const HISTORY_OVERLAP = 15 * SECOND;
const HOOKS_AT_ONCE = 25;

/** Reading the whole status costs what a resync of the fleet reads, so between resyncs there must be a reason. */
async function isWorthALook(ports: NoticePorts, head: Head, hooks: string): Promise<boolean> {
  const now = ports.clock.now();
  if (now < (head.leasedUntil ?? 0)) return false;
  if (now >= head.nextAt || head.hooks !== hooks) return true;
  const events = await loadHistory(ports, head.lookedAt - HISTORY_OVERLAP);
  return events.some(({ action }) => action === 'failing' || action === 'recovered');
}

async function tell(
  ports: NoticePorts,
  config: Config,
  status: Status,
  hook: Hook,
  { entries, failure }: HookState = { entries: [] },
): Promise<HookState> {
  const { secret, team } = hook;
  const now = ports.clock.now();
  const timing = timingOf(config.settings);
  const sighting = sightingOf(status, team === undefined ? undefined : (name) => teamOf(config, name) === team);
  const { news, unposted, posted } = decideNews(entries, sighting, causesIn(status), timing, now);
  const notice = noticeOf(ports.deployment.name, news, timing.round);
  if (!notice) return { entries: unposted };
  if (failure && now < failure.retryAt) return { entries: unposted, failure };
  try {
    await postNotice(ports, hook, notice);
    ports.log.info('a notice was posted', { secret, team, causes: news.begun.length, ended: news.ended.length });
    return { entries: posted };
  } catch (error) {
    ports.log.warn('a notice was not posted', { secret, team, reason: loggedReason(ports.log, error) });
    const count = (failure?.count ?? 0) + 1;
    return { entries: unposted, failure: { count, retryAt: now + backoff(count) } };
  }
}

async function postTests(ports: NoticePorts, hooks: readonly Hook[], { test }: Head): Promise<Head['test']> {
  if (!test || test.failures) return test;
  const post = (hook: Hook): Promise<string[]> =>
    postNotice(ports, hook, testNotice(ports.deployment.name)).then(
      () => [],
      (error: unknown) => [loggedReason(ports.log, error)],
    );
  const distinct = new Map(hooks.map((hook) => [hook.secret, hook])).values();
  return { failures: (await pMap(distinct, post, { concurrency: HOOKS_AT_ONCE })).flat() };
}

/**
 * Posts what has begun or ended since each hook was last told. It shares nothing with the passes but the table, so it
 * holds none of them up, and sees when they stop. Gives the number of hooks that have not taken their notice.
 */
export async function notify(ports: NoticePorts, deadline: number): Promise<number> {
  const { config } = await loadInventory(ports);
  if (config.notify.length === 0) return 0;
  const hooks = digest([config.notify, config.teams]);
  const last = await loadHead(ports);
  const lookedAt = ports.clock.now();
  const head = (await isWorthALook(ports, last, hooks)) && (await swapHead(ports, last, { leasedUntil: deadline }));
  if (!head) return last.unsent;

  const [status, before, test] = await Promise.all([
    loadStatus(ports),
    loadHookStates(ports, head),
    postTests(ports, config.notify, head),
  ]);
  const states = await pMap(
    new Map(config.notify.map((hook) => [`${hook.secret} ${hook.team ?? ''}`, hook])),
    async ([key, hook]) => [key, await tell(ports, config, status, hook, before[key])] as const,
    { concurrency: HOOKS_AT_ONCE },
  );
  const timing = timingOf(config.settings);
  const turns = states.map(([, { entries, failure }]) => failure?.retryAt ?? nextNewsAt(entries, timing));
  // What is at risk, or has gone unchecked, comes about with no event.
  const nextAt = Math.min(earliest(turns) ?? Infinity, lookedAt + Math.min(config.settings.resync, HOUR));
  const unsent = states.filter(([, { failure }]) => failure).length;
  const after = Object.fromEntries(states);
  const next = { lookedAt, nextAt, hooks, unsent, test, leasedUntil: undefined };
  await saveLook(ports, head, next, isSameJson(before, after) ? undefined : after);
  return unsent;
}
