import { Throttled } from '../../model/errors.ts';

interface Holder {
  bytes: number;
  evict: () => void;
}

/**
 * Memory that all reads under way in this process share, since a worker reads from many clusters at once. When it is
 * full the largest read gives way, so a small one neither waits nor fails for another's sake.
 */
export class Room {
  private readonly size: number;
  private readonly holders = new Set<Holder>();
  private used = 0;

  constructor(size: number) {
    this.size = size;
  }

  /** Gives the pieces that `read` kept. Throws `Throttled` if they had to make way. */
  async gather<T>(what: string, read: (keep: (piece: T, bytes: number) => void) => Promise<void>): Promise<T[]> {
    let pieces: T[] | undefined = [];
    const holder: Holder = { bytes: 0, evict: () => (pieces = undefined) };
    const kept = (): T[] => {
      if (pieces) return pieces;
      throw new Throttled(`${what} was the largest of too many large replies at once. It will be asked for again.`);
    };
    this.holders.add(holder);
    try {
      await read((piece, bytes) => {
        kept().push(piece);
        holder.bytes += bytes;
        this.used += bytes;
        while (this.used > this.size) this.release([...this.holders].reduce((a, b) => (b.bytes > a.bytes ? b : a)));
        kept();
      });
      return kept();
    } finally {
      this.release(holder);
    }
  }

  private release(holder: Holder): void {
    if (this.holders.delete(holder)) this.used -= holder.bytes;
    holder.evict();
  }
}
