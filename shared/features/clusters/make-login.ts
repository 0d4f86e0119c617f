// The two kinds of login that an add stores: tokenwheel's own, and one that was given.
import { tearDownAccess } from '../../core/cleanup/end-access.ts';
import { accessInUse } from '../../core/members/access-in-use.ts';
import { type Inventory, loadInventory } from '../../core/members/inventory.ts';
import { createLogin, type Note } from '../../core/members/login-secret.ts';
import type { LoginRef } from '../../core/store/membership-record.ts';
import { withRetries } from '../../lib/retry.ts';
import { CURRENT_STAGE, MAX_SECRET_BYTES, nameInArn, STAGED_STAGE } from '../../model/aws/secrets.ts';
import type { Login } from '../../model/cluster.ts';
import { SECOND } from '../../model/duration.ts';
import { InputError, messageOf } from '../../model/errors.ts';
import { chosenTags, labelTags, revisionTags } from '../../model/marks.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import type { FirstAccess } from './enrol.ts';
import { type LoginMaker, type Stored, overtaken } from './register.ts';
import { dialBriefly } from './survey.ts';

export function checkStorable(kubeconfig: string): void {
  if (Buffer.byteLength(kubeconfig) > MAX_SECRET_BYTES)
    throw new InputError('the kubeconfig is over the 64 KiB that Secrets Manager holds. Trim its certificates.');
}

/** Exit code 2 says that nothing has changed, which is no longer so. */
function afterChanges(error: unknown): never {
  // Safeguard: a context is measured before anything is made.
  throw error instanceof InputError ? new Error(messageOf(error), { cause: error }) : error;
}

/** `admin`: who takes the access down again if the add fails. */
export function ownLogin(
  deps: EngineDeps,
  name: string,
  mint: (generation: string) => Promise<FirstAccess>,
  admin?: Login,
): LoginMaker {
  let minted: FirstAccess | undefined;
  const undo = async (login: Login, { secret }: LoginRef, generation: string): Promise<boolean> => {
    if (!minted) return true;
    await tearDownAccess(
      await dialBriefly(deps, login),
      deps.deployment,
      { name, generations: [generation] },
      (others) => accessInUse(deps, name, others),
    );
    await deps.secrets.destroy(secret);
    return true;
  };
  return {
    own: true,
    mint: async (generation) => void (minted = await mint(generation)),

    store: async ({ secret, version = '' }, note) => ({
      login: await createLogin(deps, name, { secret, version, text: minted?.kubeconfig ?? '' }, note).catch(
        afterChanges,
      ),
    }),
    ...(admin && { undo: (pending, generation) => undo(admin, pending, generation) }),
  };
}

/** Secrets Manager frees the name of a secret that is deleted at once only after a moment. */
const UNTIL_FREE = 30 * SECOND;

/** A secret that was deleted is never restored: it has the labels and the login of a cluster that was removed. */
export function givenLogin(deps: EngineDeps, inventory: Inventory, name: string, text: string): LoginMaker {
  const { secrets, clock } = deps;
  const members = inventory.seats.get(name)?.entry.members ?? [];
  let made: string | undefined;
  let written = false;
  async function store({ secret, version: versionId = '' }: LoginRef, note: Note): Promise<Stored> {
    const head = await secrets.describe(secret);
    // What is there may be the login of an add that has overtaken this one.
    if (head && (await loadInventory(deps)).seats.get(name)?.entry.adding?.login.version !== versionId)
      throw overtaken(name);
    const isSpent =
      members.some(({ spent }) => spent?.some((login) => login.secret === secret && !login.own)) &&
      !members.some(({ login }) => login?.secret === secret);
    const login = (arn: string): LoginRef => ({ secret, arn, version: versionId, since: clock.now() });
    written = true;
    if (head && !head.deleted && !isSpent) {
      await secrets.put(head.arn, {
        text,
        versionId,
        stage: head.currentVersion === undefined ? CURRENT_STAGE : STAGED_STAGE,
      });
      // By compare-and-swap, or an add that was held up would overwrite a later one.
      if (head.currentVersion !== undefined) await secrets.promote(head.arn, versionId, head.currentVersion);
      return { login: login(head.arn), tags: head.tags };
    }
    if (head) await secrets.destroy(head.arn);
    const tags = { ...labelTags(note.labels), ...chosenTags(note), ...revisionTags(note.rev) };
    const deadline = clock.now() + UNTIL_FREE;
    made = await withRetries(
      clock,
      () => secrets.create({ name: secret, text, versionId, tags }),
      (error) => (/scheduled for deletion/.test(messageOf(error)) && clock.now() < deadline ? SECOND : undefined),
    );
    return { login: login(made) };
  }
  return {
    own: false,
    store: (pending, note) => store(pending, note).catch(afterChanges),
    async undo() {
      const { entry } = (await loadInventory(deps)).seats.get(name) ?? {};
      // A later add may have taken the secret up.
      const holders = [entry?.adding, ...(entry?.members ?? [])];
      if (made === undefined || holders.some((holder) => holder?.login?.secret === nameInArn(made ?? '')))
        return !written;
      await secrets.destroy(made);
      return true;
    },
  };
}
