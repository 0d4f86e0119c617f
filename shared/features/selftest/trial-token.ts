import { digest } from '../../lib/hash.ts';
import { poll } from '../../lib/retry.ts';
import { formatDuration, SECOND } from '../../model/duration.ts';
import { isRefused, reasonOf } from '../../model/errors.ts';
import { decodeMirror, encodeMirror, type Fields } from '../../model/fields.ts';
import { refText, SECRET, secretFields } from '../../model/kube.ts';
import { TRIAL_TTL } from '../../model/names.ts';
import type { EngineDeps } from '../../ports/services/deps.ts';
import { letsIn, SOURCE_CACHE } from '../../ports/source.ts';
import { prove, skipped, type Check, type Link } from './links.ts';
import { throwawayOf, type Throwaway, type TrialPlace } from './throwaway.ts';
import type { TrialMirror } from './trial-mirror.ts';

const UNTIL_REFUSED = { every: SECOND, within: 4 * SOURCE_CACHE };
export const TOKEN_LINKS = ['token', 'delivery', 'rotation', 'revocation'] as const satisfies Link[];

interface Value {
  number: number;
  generation: string;
  fields: Fields;
}

/** One token's life, through the same source and delivery as a configured one's. */
class TokenTrial {
  private readonly deps: EngineDeps;
  private readonly subject: Throwaway;
  private readonly mirror: TrialMirror | undefined;

  constructor(deps: EngineDeps, subject: Throwaway, mirror: TrialMirror | undefined) {
    this.deps = deps;
    this.subject = subject;
    this.mirror = mirror;
  }

  async mint(number: number): Promise<Value> {
    const { minter, slot, enter } = this.subject;
    const [context, generation] = [await enter(), this.deps.newId()];
    const minted = await minter.mint(context, slot, { generation, fingerprint: digest(slot), ttl: TRIAL_TTL });
    if ('pending' in minted) throw new Error(`no token was issued: ${minted.pending}`);
    const verdict = await minter.verify(context, slot, minted.fields);
    if (!verdict.accepted)
      throw new Error(
        `a new token does not work: ${verdict.reason}. Reach the API server itself, and not through a proxy that logs in for you.`,
      );
    const text = encodeMirror(minted.fields, { generation, expiresAt: minted.expiresAt });
    return { number, generation, fields: decodeMirror((await this.mirror?.publish(text)) ?? text) };
  }

  async deliver({ number, generation, fields }: Value): Promise<void> {
    const { kind, parcel, ref, enter } = this.subject;
    const context = await enter();
    const stamp = { arn: this.mirror?.arn ?? ref.name, number, generation };
    await kind.write(context, parcel, (await kind.inspect(context, parcel)).seen, { stamp, fields });
    const secret = await context.kube.get(SECRET, ref);
    if (!secret || secretFields(secret).token !== fields.token)
      throw new Error(
        `the Secret ${refText(ref)} does not hold what was written. Check the cluster's admission webhooks.`,
      );
  }

  /** Gives the milliseconds until it was refused. */
  async revoke(old: Value, current: Value): Promise<number> {
    const { minter, slot, enter } = this.subject;
    const { clock } = this.deps;
    const [context, started] = [await enter(), clock.now()];
    for (const mark of await minter.list(context, slot))
      if (mark.generation === old.generation) await minter.revoke(context, slot, mark);
    const works = async ({ fields }: Value): Promise<boolean> => letsIn(await minter.verify(context, slot, fields));
    if (!(await poll(clock, UNTIL_REFUSED, async () => !(await works(old)) || undefined))) {
      throw new Error(
        `the old token still works ${formatDuration(UNTIL_REFUSED.within)} after it was revoked. Look for a proxy that caches logins, or a finalizer on Secrets.`,
      );
    }
    // Otherwise the refusal might be of the account, and not of the one token.
    if (!(await works(current))) throw new Error('revoking the old token ended the new one too. Try again.');
    return clock.now() - started;
  }
}

function explained(error: unknown, { cluster, namespace }: TrialPlace): Error {
  const fix = isRefused(error, 403)
    ? ` selftest needs to create service accounts, their tokens and Secrets in ${namespace}: choose another --namespace or --cluster, or repeat \`tokenwheel clusters add ${cluster}\`.`
    : '';
  return new Error(`${cluster}: ${reasonOf(error).slice(0, fix ? 300 : undefined)}${fix}`, { cause: error });
}

/** `record` says, before and after the first write, whether the cluster may hold anything of the trial's. */
export async function tryToken(
  deps: EngineDeps,
  { id, place, mirror }: { id: string; place: TrialPlace; mirror: TrialMirror | undefined },
  record: (place: TrialPlace | undefined) => Promise<void>,
): Promise<Check[]> {
  const subject = throwawayOf(deps, id, place);
  const trial = new TokenTrial(deps, subject, mirror);
  const name = refText(subject.ref);
  let first: Value, second: Value;
  const steps: Record<(typeof TOKEN_LINKS)[number], () => Promise<string>> = {
    async token() {
      const context = await subject.enter();
      await record(place);
      await subject.minter.support?.repair(context, subject.slot).catch(async (error: unknown) => {
        if (isRefused(error, 403)) await record(undefined);
        throw error;
      });
      first = await trial.mint(1);
      return `${place.cluster} issued and accepted a token for ${name}`;
    },
    async delivery() {
      await trial.deliver(first);
      return 'a Secret of that name holds the token';
    },
    async rotation() {
      second = await trial.mint(2);
      await trial.deliver(second);
      return 'the Secret holds a second token';
    },
    async revocation() {
      const took = await trial.revoke(first, second);
      return `the first token was refused after ${Math.round(took / SECOND)}s, and the second still worked`;
    },
  };
  const checks: Check[] = [];
  for (const [index, link] of TOKEN_LINKS.entries()) {
    const check = await prove(link, () =>
      steps[link]().catch((error: unknown) => Promise.reject(explained(error, place))),
    );
    checks.push(check);
    if (check.state === 'failed') return [...checks, ...skipped(`it needs "${link}"`, ...TOKEN_LINKS.slice(index + 1))];
  }
  return checks;
}
