import { MINUTE } from '../../shared/model/duration.ts';
import type { Clock, Queue } from '../../shared/model/world.ts';

const DEDUPLICATION_WINDOW = 5 * MINUTE;
const MAX_BATCH = 10;

export interface QueueMessage {
  cluster: string;
  /** How many times it has been received. */
  receipts: number;
  hiddenUntil: number;
}

/** The twin of the SQS adapter and its FIFO queue, with one message group for each cluster. */
export class MemoryQueue implements Queue {
  /** Oldest first, those in flight included. */
  readonly messages = new Set<QueueMessage>();
  private readonly sentAt = new Map<string, number>();
  private readonly clock: Clock;
  private readonly visibilityTimeout: number;

  constructor(clock: Clock, visibilityTimeout: number = 6 * MINUTE) {
    this.clock = clock;
    this.visibilityTimeout = visibilityTimeout;
  }

  async send(clusters: readonly string[], cause: string): Promise<void> {
    const now = this.clock.now();
    for (const [id, at] of this.sentAt) {
      if (now - at < DEDUPLICATION_WINDOW) break;
      this.sentAt.delete(id);
    }
    for (const cluster of clusters) {
      const id = JSON.stringify([cluster, cause]);
      if (this.sentAt.has(id)) continue;
      this.sentAt.set(id, now);
      this.messages.add({ cluster, receipts: 0, hiddenUntil: now });
    }
  }

  /** Hides and gives a batch, with nothing from a group that has a message in flight. One not deleted comes back. */
  receive(limit: number = MAX_BATCH): QueueMessage[] {
    const now = this.clock.now();
    const all = [...this.messages];
    const busy = new Set(all.filter(({ hiddenUntil }) => hiddenUntil > now).map(({ cluster }) => cluster));
    const batch = all.filter(({ cluster }) => !busy.has(cluster)).slice(0, Math.min(limit, MAX_BATCH));
    for (const message of batch) {
      message.receipts++;
      message.hiddenUntil = now + this.visibilityTimeout;
    }
    return batch;
  }

  delete(message: QueueMessage): void {
    this.messages.delete(message);
  }
}
