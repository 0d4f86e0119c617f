// A cluster announces its next certificate authority before it uses it, and withdraws the last one afterwards.
import { loggedReason } from '../../model/bugs.ts';
import { endOfBundle } from '../../model/formats/authorities.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { addressOf, isSameAddress } from '../members/address.ts';
import { reach } from '../members/reach.ts';
import { readAnnouncement } from '../pass/announcement.ts';
import type { Pass } from '../pass/pass.ts';
import { earliest } from '../pass/progress.ts';
import type { PassReader } from '../pass/roles.ts';

/** A cluster could otherwise fill its record by announcing one bundle after another. */
const MOST_SUCCEEDED = 32;

/** From here on the pass connects with this bundle, and mints with it. */
async function take(pass: Pass, caCert: string): Promise<void> {
  const { deps, inventory, cluster, connection, state, signal } = pass;
  if (!cluster || !connection) return;
  const { server, authority } = addressOf(connection.endpoint);
  const { bundle: last } = state.record ?? {};
  const earlier = last && isSameAddress({ server }, { server: last.server }) ? last.succeeds : [];
  // The first may be that of a login which is never rewritten.
  const [first = authority, ...later] = new Set([...earlier, authority]);
  // Later than the login, by whichever clock that was timed.
  const at = Math.max(pass.now(), pass.seat.member.login?.since ?? 0);
  const bundle = { server, caCert, succeeds: [first, ...later.slice(-MOST_SUCCEEDED)], at };
  state.update({ bundle, ...addressOf({ server, caCert }) });
  await state.commit();
  pass.connection = await reach(deps, inventory, cluster, signal, state);
  pass.resync = true;
  pass.note({ actor: SCHEDULE_ACTOR, action: 'trusted', reason: 'it has announced other certificate authorities' });
}

/** Each refusal is a line in the cluster's audit log. */
export function asksForAuthorities({ state, agenda }: PassReader): boolean {
  return !state.record?.announcement?.refused || agenda.asksResync;
}

export async function followAuthorities(pass: Pass): Promise<void> {
  const { state, connection, deps, name } = pass;
  if (!connection) return;
  if (asksForAuthorities(pass)) {
    const announced = await readAnnouncement(pass).catch((error: unknown) => {
      deps.log.warn('its certificate authorities were not read', {
        cluster: name,
        reason: loggedReason(deps.log, error),
      });
      return null;
    });
    if (announced === null) return;
    const { next, ...announcement } = announced ?? { ids: [] };
    state.update({ announcement: announced && announcement });
    // Safeguard: an announced authority is taken.
    if (next !== undefined) await take(pass, next);
  }
  const { endpoint, published } = pass.context;
  state.update({
    trustEndsAt: earliest([endpoint, published].map(({ caCert = '' }) => endOfBundle(caCert))),
    loginOutdated: (pass.connection?.outdated && !pass.cluster?.managed) || undefined,
  });
}
