import { textIn, type Mirrored } from '../shared/features/credentials/read-mirror.ts';
import { SECOND } from '../shared/model/duration.ts';

/** The least time between two reads, so that a storm of 401s is no storm of calls. */
const BETWEEN_READS = SECOND;
/** How long a value that is still good is used after a read has failed. */
const AFTER_FAILURE = 10 * SECOND;

export interface MirrorValue {
  /** Such as `token` and `kubeconfig`. A mirror that keeps one field as plain text gives it as `value`. */
  readonly fields: Readonly<Record<string, string | Uint8Array>>;
  readonly generation: string;
  readonly expiresAt: Date | undefined;
  /** A field as text. Throws if there is none. */
  readonly text: (field: string) => string;
}

export interface MirrorReader {
  /** The value in force, never an expired one. While AWS cannot be reached, the last one that was read. */
  get: () => Promise<MirrorValue>;
  /** Reads the mirror now, as after a 401. Given the refused value, it reads only if none newer is at hand. */
  refresh: (refused?: MirrorValue) => Promise<MirrorValue>;
}

function expiryOf({ stored }: Mirrored): number {
  return stored.expiresAt === undefined ? Infinity : Date.parse(stored.expiresAt);
}

export function cachingReader(
  read: () => Promise<Mirrored>,
  maxAge: number,
  clock: { now: () => number; sleep: (milliseconds: number) => Promise<unknown> },
): MirrorReader {
  let held: Mirrored | undefined;
  let staleAt = 0;
  let readAt = -Infinity;
  let reading: Promise<Mirrored> | undefined;

  async function load(): Promise<Mirrored> {
    const wait = Math.min(readAt + BETWEEN_READS - clock.now(), BETWEEN_READS);
    if (wait > 0) await clock.sleep(wait);
    readAt = clock.now();
    const found = await read();
    // Secrets Manager can answer with a version that it has already replaced.
    held = held?.arn === found.arn && held.number > found.number ? held : found;
    staleAt = readAt + Math.min(maxAge, (expiryOf(held) - readAt) / 2);
    return held;
  }
  const reload = (): Promise<Mirrored> => (reading ??= load().finally(() => (reading = undefined)));

  function holdOver(error: unknown): Mirrored {
    if (!held || expiryOf(held) <= clock.now()) throw error;
    staleAt = Math.min(clock.now() + AFTER_FAILURE, expiryOf(held));
    return held;
  }

  function offer(value: Mirrored): MirrorValue {
    const { fields, generation, stored } = value;
    if (expiryOf(value) <= clock.now())
      throw new Error(`the value in ${value.arn} expired at ${stored.expiresAt ?? ''}. See \`tokenwheel status\`.`);
    const expiresAt = stored.expiresAt === undefined ? undefined : new Date(stored.expiresAt);
    return { fields, generation, expiresAt, text: (field) => textIn(value, field) };
  }

  return {
    get: async () => offer(held && clock.now() < staleAt ? held : await reload().catch(holdOver)),
    async refresh(refused) {
      const newer = refused && held?.generation !== refused.generation && clock.now() < staleAt ? held : undefined;
      return offer(newer ?? (await reload()));
    },
  };
}
