import pMap from 'p-map';
import { appendHistory, eventAt } from '../../core/history/history.ts';
import { loadInventory } from '../../core/members/inventory.ts';
import { accessGenerationOf } from '../../core/members/reach.ts';
import { openFleet } from '../../core/members/refresh.ts';
import type { Request } from '../../core/store/records.ts';
import { submitRequests } from '../../core/store/requests.ts';
import { digest } from '../../lib/hash.ts';
import { decodeText } from '../../lib/text.ts';
import { loggedReason } from '../../model/bugs.ts';
import { MINUTE } from '../../model/duration.ts';
import { InputError } from '../../model/errors.ts';
import { SCHEDULE_ACTOR } from '../../model/history.ts';
import { inboxSecretName } from '../../model/messages/inbox.ts';
import { Refusal } from '../../model/messages/route.ts';
import { ACCESS_CREDENTIAL } from '../../model/names.ts';
import { jsonAs } from '../../model/schema.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { enrol, type FirstAccess, mintAccess } from '../clusters/enrol.ts';
import { ownLogin } from '../clusters/make-login.ts';
import { checkRegistrable, register } from '../clusters/register.ts';
import { CLUSTERS_AT_ONCE } from '../commands/visit.ts';
import { rightsToJoin } from '../rights/wanted.ts';
import {
  authenticate,
  checkApplicant,
  chosenKeys,
  labelsFor,
  offeredLogin,
  offerIdOf,
  proveIdentity,
  proxyFor,
} from './checks.ts';
import { badToken, OFFER_LIFETIME, offerSchema, type JoinToken, type Offer } from './protocol.ts';
import { changeJoinToken, changeWaiting, loadAllWaiting, loadJoinToken, loadWaiting, type Waiting } from './store.ts';

// The inbox is written by the role that faces the internet, so nothing in it is believed until it has been checked here.

/** From an offer's row to its secret. */
const LONGEST_OFFERING = MINUTE;

/** An earlier try's row may land after the offer was admitted. Until `settle` has passed, a read may just be stale. */
async function wasAdmitted(deps: EngineDeps, { offer, token, at }: Waiting): Promise<boolean> {
  const [stored, { config }] = await Promise.all([loadJoinToken(deps, token), loadInventory(deps)]);
  const isSettled = deps.clock.now() > at + LONGEST_OFFERING + config.settings.settle;
  return isSettled && stored?.admitted.some((entry) => entry.offer === offer) === true;
}

async function readOffer(deps: EngineDeps, name: string, waiting: Waiting): Promise<Offer | undefined> {
  const value = await deps.secrets.read(inboxSecretName(deps.deployment.name, waiting.offer));
  if (!value && (await wasAdmitted(deps, waiting))) return undefined;
  if (!value) throw new Error('its offer is not in the inbox');
  const offer = jsonAs(offerSchema, decodeText(value.bytes));
  if (offer?.clusterName === name) return offer;
  throw new InputError('its offer is malformed');
}

/** Counts the use where the other role cannot uncount it. Safe to repeat. */
function spendUse(deps: EngineDeps, token: JoinToken, offer: Offer, server: string): Promise<void> {
  const entry = { offer: offerIdOf(token, offer), terms: digest([offer.clusterName, offer.clusterLabels, server]) };
  return changeJoinToken(deps, token.id, (stored) => {
    if (stored?.admitted.some((other) => digest(other) === digest(entry))) return undefined;
    if (!stored || stored.admitted.length >= stored.uses) throw badToken();
    return { ...stored, admitted: [...stored.admitted, entry] };
  });
}

/** Those before this one are still there only if they have had to wait. */
function overtakeEarlier(deps: EngineDeps, name: string, { offer }: Waiting, keys: readonly string[]): Promise<void> {
  return changeWaiting(deps, name, (all) => {
    const position = all.findIndex((other) => other.offer === offer);
    return all.map((other, index) =>
      index < position ? { ...other, overtaken: [...new Set([...(other.overtaken ?? []), ...keys])] } : other,
    );
  });
}

async function admit(deps: EngineDeps, name: string, waiting: Waiting): Promise<void> {
  const offer = await readOffer(deps, name, waiting);
  if (!offer) return;
  const token = await authenticate(deps, offer.joinToken);
  if (Math.max(waiting.at, deps.clock.now() - OFFER_LIFETIME) > token.expiresAt) throw badToken();
  const offered = { ...offeredLogin(offer), via: await proxyFor(deps, token, offer) };
  const { clientID } = offer;
  const { server } = offered.endpoint;
  const asked = labelsFor(token, offer.clusterLabels);
  const inventory = await openFleet(deps, { names: [name], listing: false });
  // After the inventory, since another worker may be admitting a later offer.
  const line = await loadWaiting(deps, name);
  const position = line.findIndex((each) => each.offer === waiting.offer);
  const { overtaken = [] } = line[position] ?? waiting;
  const labels = Object.fromEntries(Object.entries(asked).filter(([key]) => !overtaken.includes(key)));
  await checkApplicant(deps, token, { ...offer, server }, inventory);
  checkRegistrable(inventory, name, labels);
  await proveIdentity(deps, offered, clientID);
  await spendUse(deps, token, offer, server);
  const { accessTtl: ttl, labels: marks } = inventory.config.settings;
  const ours = accessGenerationOf(deps, offered);
  // `tokenwheel join` offers our own account. Any other identity is used once to set that up, as in `clusters add`.
  const terms = { ttl, labels: marks, rights: rightsToJoin(deps, inventory, name, labels), widenOnly: true };
  const mint = (generation: string): Promise<FirstAccess> =>
    (ours === undefined ? enrol : mintAccess)(deps, name, offered, { ...terms, generation });
  const application = {
    name,
    labels,
    chosen: chosenKeys(token, offer).filter((key) => !overtaken.includes(key)),
    endpoint: offered.endpoint,
    seen: { uid: clientID, access: undefined },
  };
  const actor = `join:${token.id}`;
  if (position > 0) await overtakeEarlier(deps, name, waiting, Object.keys(labels));
  await register({ deps, actor }, inventory, application, ownLogin(deps, name, mint));
  // Just this one: another join of the same cluster may be under way. What cut-off joins left goes after `settle`.
  const revocation: Request = {
    id: `joined-${waiting.offer}`,
    at: deps.clock.now(),
    actor,
    reason: 'it was offered in a join, and has been replaced',
    action: 'revokeGeneration',
    credentials: [ACCESS_CREDENTIAL],
    generation: ours,
  };
  if (ours !== undefined) await submitRequests(deps, new Map([[name, revocation]]));
}

/** False if the offer is to be tried again. */
async function judgeOffer(deps: EngineDeps, name: string, waiting: Waiting): Promise<boolean> {
  try {
    await admit(deps, name, waiting);
  } catch (error) {
    const reason = loggedReason(deps.log, error);
    const stale = Math.abs(deps.clock.now() - waiting.at) > OFFER_LIFETIME;
    const final = stale || error instanceof Refusal || error instanceof InputError;
    deps.log.warn(final ? 'a join was refused' : 'a join has to wait', { cluster: name, reason });
    if (!final) return false;
    const event = { actor: SCHEDULE_ACTOR, action: 'joinRefused', cluster: name, reason };
    await appendHistory(deps, [eventAt(deps.clock.now(), event)]);
  }
  await deps.secrets.destroy(inboxSecretName(deps.deployment.name, waiting.offer));
  return true;
}

async function admitUnder(deps: EngineDeps, name: string, offers: readonly Waiting[]): Promise<void> {
  const without = (judged?: Waiting): Promise<void> =>
    changeWaiting(deps, name, (all) => all.filter(({ offer }) => offer !== judged?.offer));
  // Writing the row puts off the next look at it, and deletes one that holds nothing.
  await without();
  for (const waiting of offers) {
    if (await judgeOffer(deps, name, waiting)) await without(waiting);
  }
}

/** An offer's row is written before its secret, so a secret with no row will never be admitted. */
async function clearInbox(deps: EngineDeps): Promise<void> {
  const prefix = inboxSecretName(deps.deployment.name, '');
  const listed = await deps.secrets.list({ prefix });
  if (listed.length === 0) return;
  const awaited = new Set([...(await loadAllWaiting(deps)).values()].flat().map(({ offer }) => prefix + offer));
  for (const { name } of listed) if (!awaited.has(name)) await deps.secrets.destroy(name);
}

/** Admits or refuses one cluster's offers, and leaves it due. With no name: everyone's, and what is stale goes. */
export async function admitOffers(deps: EngineDeps, clusterName?: string): Promise<void> {
  if (clusterName) return admitUnder(deps, clusterName, await loadWaiting(deps, clusterName));
  await pMap(await loadAllWaiting(deps), ([name, offers]) => admitUnder(deps, name, offers), {
    concurrency: CLUSTERS_AT_ONCE,
    stopOnError: false,
  });
  await clearInbox(deps);
}
