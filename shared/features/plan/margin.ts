import { Inventory } from '../../core/members/inventory.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import { renewalTime } from '../../core/slots/renewal.ts';
import type { Trial } from './trial.ts';
import { leastMargin, type Runway } from '../../core/status/margin.ts';
import { expand } from '../../core/wanted/expand.ts';
import { MINUTE } from '../../model/duration.ts';
import type { OutageMargin } from '../../model/status.ts';
import { isMinter } from '../../ports/source.ts';

/** The longest that this cluster lets a token live, if it has been seen to grant less than was asked. EKS grants a day. */
function capIn({ deps, name, state }: PassReader, current: Inventory): number {
  const granted = [...expand(deps, current, name, state.found.values()).slots.values()].map((slot) => {
    const { declared, current: value } = state.slots.get(slot.credential) ?? {};
    if (declared !== slot.declared || value?.signedBy === undefined || slot.declaration.endsAt !== undefined)
      return Infinity;
    const lifetime = (value.expiresAt ?? Infinity) - value.issuedAt;
    return lifetime < (slot.declaration.ttl ?? 0) - MINUTE ? lifetime : Infinity;
  });
  return granted.reduce((least, lifetime) => Math.min(least, lifetime), Infinity);
}

function runwaysIn(pass: PassReader, current: Inventory): Runway[] {
  const [now, cap] = [pass.now(), capIn(pass, current)];
  return [...pass.wanted.slots.values()].flatMap(({ credential, cluster, declaration, source }) => {
    if (!isMinter(source) || declaration.ttl === undefined || pass.state.slots.get(credential)?.paused) return [];
    const expiresAt = now + Math.min(declaration.ttl, source.signingKey ? cap : Infinity);
    const renewAt = renewalTime(declaration, { issuedAt: now, publishedAt: now, expiresAt }, pass.settings, now);
    return renewAt === undefined ? [] : { credential, cluster, renewAt, expiresAt };
  });
}

/** As if every value were minted now, under the planned configuration. */
export function plannedMargin(trials: readonly Trial[], current: Inventory): OutageMargin | undefined {
  return leastMargin(trials.flatMap(({ pass }) => runwaysIn(pass, current)));
}
