import { poll } from '../../lib/retry.ts';
import { count } from '../../lib/text.ts';
import { formatDuration, HOUR, MINUTE, SECOND } from '../../model/duration.ts';
import { ALARMS, type MetricName } from '../../model/messages/metrics.ts';
import type { Config } from '../../ports/config.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { AlarmView, Monitoring } from '../../ports/services/monitoring.ts';
import { readHookUrl } from '../notices/hook.ts';
import { loadHead, swapHead } from '../notices/store.ts';
import { prove, type Check, type Proof } from './links.ts';

// Whether anyone would hear of a failure.

/** Metrics come by way of the logs, and a new one takes a while to show. */
const UNTIL_DATA = { every: 5 * SECOND, within: 3 * MINUTE };
const UNTIL_LOOKED = { every: SECOND, within: 150 * SECOND };
const RECENT = 10 * MINUTE;

async function proveData(deps: EngineDeps, monitoring: Monitoring, { settings }: Config): Promise<void> {
  // Not `Ticks`, which a first deploy records itself.
  const sources: [MetricName, string, number][] = [
    ['ClustersDue', 'dispatch', RECENT],
    ['Passes', 'reconcile', Math.min(settings.resync, HOUR) + RECENT],
  ];
  for (const [metric, from, span] of sources) {
    const look = async (): Promise<true | undefined> =>
      (await monitoring.hasData(metric, deps.clock.now() - span)) || undefined;
    if (await poll(deps.clock, UNTIL_DATA, look)) continue;
    throw new Error(
      `the metric ${metric} has no data for the last ${formatDuration(span)}, so alarms are blind. Check that the ${from} function runs, and that it may write to its log group.`,
    );
  }
}

async function proveSubscriber(monitoring: Monitoring, alarms: readonly AlarmView[]): Promise<Proof> {
  if (alarms.length === 0) return { skipped: 'it needs "alarms"' };
  const mute = alarms.filter(({ actions }) => actions.length === 0).map(({ name }) => name);
  if (mute.length > 0) {
    const which =
      mute.length === alarms.length
        ? 'the alarms tell'
        : `${mute.slice(0, 3).join(', ')} ${mute.length > 1 ? 'tell' : 'tells'}`;
    throw new Error(`${which} nobody. Give the construct an alarmTopic, and leave the alarms' actions enabled.`);
  }
  const topics = new Set(alarms.flatMap(({ actions }) => actions).filter((arn) => arn.split(':')[2] === 'sns'));
  if (topics.size === 0) return { skipped: "the alarms' actions are not SNS topics, so their audience cannot be seen" };
  let total = 0;
  for (const topic of topics) {
    const found = await monitoring.subscribers(topic);
    if (!found) throw new Error(`the alarms' topic ${topic} does not exist. Give the construct another alarmTopic.`);
    total += found.confirmed;
    if (found.confirmed > 0) continue;
    throw new Error(
      found.pending > 0
        ? `the subscription to ${topic} is not confirmed. Follow the link in the message from AWS.`
        : `nobody is subscribed to the alarms. Run \`aws sns subscribe --topic-arn ${topic} --protocol email --notification-endpoint ADDRESS\`, and confirm it.`,
    );
  }
  return `the alarms go to ${count(total, 'confirmed subscriber')}`;
}

export async function proveAlarms(deps: EngineDeps, monitoring: Monitoring, config: Config): Promise<Check[]> {
  const names = ALARMS.map((id) => `${deps.deployment.name}-${id}`);
  let alarms: AlarmView[] = [];
  const data = await prove('alarms', async () => {
    alarms = await monitoring.alarms([...names, `${deps.deployment.name}-UnsentNotices`]);
    const missing = names.filter((name) => !alarms.some((alarm) => alarm.name === name));
    if (missing.length > 0)
      throw new Error(
        `${count(missing.length, 'alarm is', 'alarms are')} missing, such as ${missing[0]}. Look at the stack's drift in CloudFormation, and restore what was deleted.`,
      );
    await proveData(deps, monitoring, config);
    const firing = alarms.filter((alarm) => alarm.firing).map(({ name }) => name);
    return `${alarms.length} alarms exist, and metrics arrive${firing.length > 0 ? `; in alarm now: ${firing.join(', ')}` : ''}`;
  });
  return [data, await prove('subscriber', () => proveSubscriber(monitoring, alarms))];
}

/** The notify function posts, since only it has the route and the rights that real notices depend on. */
export async function proveNotices(deps: EngineDeps, { notify }: Config): Promise<Proof> {
  if (notify.length === 0) return { skipped: 'the configuration has no `notify`' };
  for (const { secret } of notify) await readHookUrl(deps, secret);
  let asked = false;
  const head = await poll(deps.clock, UNTIL_LOOKED, async () => {
    const last = await loadHead(deps);
    // Another selftest's notice, asked for since, does as well.
    if (asked) return last.test?.failures && last;
    if (deps.clock.now() >= (last.leasedUntil ?? 0))
      asked = (await swapHead(deps, last, { test: {}, nextAt: 0 })) !== undefined;
    return undefined;
  });
  if (!head)
    throw new Error(
      "nothing has looked for notices to post lately. Deploy a configuration that has `notify`, check that the notify schedule is enabled, and read that function's log.",
    );
  const [failure] = head.test?.failures ?? [];
  if (failure !== undefined) throw new Error(`the test notice was not posted: ${failure}`);
  if (head.unsent > 0)
    throw new Error(
      `${count(head.unsent, 'webhook has', 'webhooks have')} not taken a notice. Look for "a notice was not posted" in the log of the notify function, or of serve.`,
    );
  return `${count(notify.length, 'webhook has', 'webhooks have')} taken a test notice; see that it is in the channel`;
}
