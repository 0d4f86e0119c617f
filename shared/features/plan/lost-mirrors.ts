import type { Inventory } from '../../core/members/inventory.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { hostsOf, slotOf } from '../../core/wanted/slots.ts';
import { isSameJson } from '../../lib/hash.ts';
import { count } from '../../lib/text.ts';
import { nameInArn } from '../../model/aws/secrets.ts';
import { AWS_CLUSTER, defaultMirrorName } from '../../model/names.ts';
import { reservedPrefixOf, teamOf } from '../../model/teams.ts';
import type { CredentialDeclaration } from '../../ports/config.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { PlanWarning } from './result.ts';

function howToKeep(deps: StoreDeps, before: CredentialDeclaration, heir: string, { config }: Inventory): string {
  const usual = defaultMirrorName(deps.deployment.name, before.name, before.picks ? '{{cluster}}' : AWS_CLUSTER);
  const template = before.mirror?.name?.replace(/\{\{\s*credential\s*\}\}/g, before.name) ?? usual;
  return teamOf(config, heir) !== undefined && reservedPrefixOf(deps.deployment, template)
    ? `A team cannot keep that name, so move the readers first, or keep ${before.name} until they have moved.`
    : `To keep the name, give ${heir} \`mirror: { name: '${template}' }\`.`;
}

/** Warns of each credential that goes on under another name, or with another mirror: its readers know nothing of that. */
export function lostMirrors(
  deps: StoreDeps,
  current: Inventory,
  next: Inventory,
  states: ReadonlyMap<string, ReadonlyState>,
): PlanWarning[] {
  const added = [...next.config.credentials.values()].filter(({ name }) => !current.config.credentials.has(name));
  const dropped = [...current.config.credentials.keys()].filter((name) => !next.config.credentials.has(name));
  const successorOf = (before: CredentialDeclaration): CredentialDeclaration | undefined =>
    next.config.credentials.get(before.name) ??
    added.find(({ source }) => isSameJson(source, before.source)) ??
    (dropped.length === 1 ? added.find(({ source }) => source.kind === before.source.kind) : undefined);
  return [...current.config.credentials.values()].flatMap((before) => {
    const heir = successorOf(before);
    if (!heir || (heir.name === before.name && heir.mirror?.name === before.mirror?.name)) return [];
    const [first, ...rest] = hostsOf(next, heir.name).flatMap((host) => {
      const arn = states.get(host.name)?.slots.get(before.name)?.current?.arn;
      return arn === undefined || nameInArn(arn) === slotOf(deps, next, heir, host).mirror ? [] : nameInArn(arn);
    });
    if (first === undefined) return [];
    const change =
      heir.name === before.name
        ? `${before.name} gets another mirror`
        : `${heir.name} takes the place of ${before.name}`;
    const mirrors = rest.length > 0 ? `${first} or ${count(rest.length, 'other mirror')}` : first;
    const reason = `${change}. Whatever reads ${mirrors} gets no new value, and breaks when the sweep deletes that. ${howToKeep(deps, before, heir.name, next)}`;
    return { credential: heir.name, reason };
  });
}
