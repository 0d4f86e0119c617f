import * as z from 'zod';
import { loadInventory } from '../../core/members/inventory.ts';
import { MAX_SECRET_BYTES } from '../../model/aws/secrets.ts';
import { InputError, reasonOf, Unreachable } from '../../model/errors.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import { rowsOf } from '../../model/grant.ts';
import { inboxKey, inboxSecretName } from '../../model/messages/inbox.ts';
import { Refusal } from '../../model/messages/route.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { rightsToJoin } from '../rights/wanted.ts';
import {
  authenticate,
  checkApplicant,
  labelsFor,
  nameTaken,
  offeredLogin,
  offerIdOf,
  proveIdentity,
  proxyFor,
} from './checks.ts';
import {
  badToken,
  joinEnquirySchema,
  joinRequestSchema,
  type Applicant,
  type JoinGrant,
  type JoinRequest,
  type JoinTerms,
  type JoinToken,
  type Offer,
} from './protocol.ts';
import { changeUses, changeWaiting, loadUses, loadWaiting, type Use, type Waiting } from './store.ts';

// `POST /v1/join`. It runs under the role that faces the internet, which can add to the inbox and do little else.

const MAX_WAITING_PER_NAME = 100;

const bodySchema = z.discriminatedUnion('dryRun', [joinRequestSchema, joinEnquirySchema]);

function parseBody(body: unknown): z.infer<typeof bodySchema> {
  const { data, error } = bodySchema.safeParse(body);
  if (data) return data;
  const faults = error.issues.slice(0, 3).map(({ path, message }) => `${path.join('.') || 'body'}: ${message}`);
  throw new InputError(`the request is malformed (${faults.join('; ')})`);
}

function requireUseLeft(deps: EngineDeps, token: JoinToken, uses: readonly Use[]): void {
  if (token.expiresAt <= deps.clock.now() || uses.length >= token.uses) throw badToken();
}

function requireNameFree(waiting: readonly Waiting[], { clusterName, clientID, server }: Applicant): void {
  if (waiting.some((other) => other.clientID !== clientID || other.server !== server)) throw nameTaken(clusterName);
}

async function checkAll(deps: EngineDeps, token: JoinToken, applicant: Applicant): Promise<void> {
  // In this order, since admission moves a name from the offers to the fleet.
  requireNameFree(await loadWaiting(deps, applicant.clusterName), applicant);
  await checkApplicant(deps, token, applicant);
}

/** Takes a use and the name, or neither. Safe to repeat. */
async function reserve(deps: EngineDeps, token: JoinToken, applicant: Applicant, offer: string): Promise<void> {
  const { clusterName, clientID, server } = applicant;
  const others = <T extends { offer: string }>(entries: T[]): T[] => entries.filter((entry) => entry.offer !== offer);
  await changeUses(deps, token, (uses) => {
    if (others(uses).length < uses.length) return undefined;
    requireUseLeft(deps, token, uses);
    return [...uses, { offer, clusterName, granted: false }];
  });
  try {
    await changeWaiting(deps, clusterName, (waiting) => {
      requireNameFree(waiting, applicant);
      if (waiting.length >= MAX_WAITING_PER_NAME)
        throw new Refusal(429, `too many joins of ${clusterName} are waiting. Try again in a minute.`);
      return [...others(waiting), { offer, token: token.id, clientID, server, at: deps.clock.now() }];
    });
    // Another cluster may have been admitted under the name while we were connecting.
    await checkApplicant(deps, token, applicant);
  } catch (error) {
    if (error instanceof Refusal) {
      await changeWaiting(deps, clusterName, others);
      await changeUses(deps, token, others);
    }
    throw error;
  }
}

async function storeOffer({ secrets, deployment }: EngineDeps, offer: string, text: string): Promise<void> {
  const name = inboxSecretName(deployment.name, offer);
  await secrets.create({ name, text, versionId: offer, tags: {} }).catch(async (error: unknown) => {
    // An earlier try of this join may have come this far.
    if (!(await secrets.describe(name))) throw error;
  });
}

async function receive(deps: EngineDeps, token: JoinToken, joinToken: string, request: JoinRequest): Promise<void> {
  const { clusterName, clientID } = request;
  const offer = offerIdOf(token, request);
  const uses = await loadUses(deps, token);
  const earlier = uses.find((use) => use.offer === offer);
  if (earlier && earlier.clusterName !== clusterName)
    throw new Refusal(409, `this clientRandom was used to join as "${earlier.clusterName}". Send a new one.`);
  if (earlier?.granted || token.admitted.some((entry) => entry.offer === offer)) return;
  if (!earlier) requireUseLeft(deps, token, uses);

  const login = offeredLogin(request);
  const stored: Offer = { ...request, kubeconfig: formatKubeconfig(clusterName, login), joinToken };
  const text = JSON.stringify(stored);
  if (Buffer.byteLength(text) > MAX_SECRET_BYTES)
    throw new Refusal(413, 'the kubeconfig is over the 64 KiB that Secrets Manager holds. Trim its certificates.');
  const applicant = { ...request, server: login.endpoint.server };
  await checkAll(deps, token, applicant);
  await proveIdentity(deps, { ...login, via: await proxyFor(deps, token, request) }, clientID).catch(
    (error: unknown) => {
      throw error instanceof Unreachable ? new InputError(`tokenwheel cannot reach it: ${reasonOf(error)}`) : error;
    },
  );

  // The row comes before the secret, so that no secret is ever out of the tick's sight.
  await reserve(deps, token, applicant, offer);
  await storeOffer(deps, offer, text);
  await changeUses(deps, token, (all) => all.map((use) => (use.offer === offer ? { ...use, granted: true } : use)));
  deps.log.info('a join was offered', { cluster: clusterName, joinToken: token.id });
  await deps.queue?.send([inboxKey(clusterName)], offer).catch((error: unknown) => {
    deps.log.warn('the offer waits for the next tick', { cluster: clusterName, reason: reasonOf(error) });
  });
}

/** Answers a join. A refusal is `Refusal` or `InputError`, and leaves nothing stored. */
export async function offerToJoin(deps: EngineDeps, joinToken: string, body: unknown): Promise<JoinGrant | JoinTerms> {
  const token = await authenticate(deps, joinToken);
  const request = parseBody(body);
  const { clusterName } = request;
  if (!request.dryRun) {
    await receive(deps, token, joinToken, request);
    return { clusterName, granted: true };
  }
  requireUseLeft(deps, token, await loadUses(deps, token));
  await checkAll(deps, token, request);
  // Before the cluster is touched, since a token may lack the label that its proxy needs.
  await proxyFor(deps, token, request);
  const { name, owner } = deps.deployment;
  const inventory = await loadInventory(deps);
  const { labels } = inventory.config.settings;
  const rights = rightsToJoin(deps, inventory, clusterName, labelsFor(token, request.clusterLabels));
  return {
    clusterName,
    granted: false,
    deployment: { name, owner },
    ...(Object.keys(labels).length > 0 && { labels }),
    ...(rights && { rights: rowsOf(rights) }),
  };
}
