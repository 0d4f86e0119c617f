import type { Clock } from '../../shared/lib/clock.ts';
import { MINUTE } from '../../shared/model/duration.ts';
import { envelopesFor, type Message } from '../../shared/model/messages/queue.ts';
import type { Queue } from '../../shared/ports/services/deps.ts';

const DEDUPLICATION_WINDOW = 5 * MINUTE;
const MAX_BATCH = 10;

export type QueueMessage = Message & {
  group: string;
  /** How many times it has been received. */
  receipts: number;
  hiddenUntil: number;
  sentAt: number;
};

/** The twin of the SQS adapter and its FIFO queue, with one message group for each cluster. */
export class MemoryQueue implements Queue {
  /** Oldest first, those in flight included. */
  readonly messages = new Set<QueueMessage>();
  private readonly groups = new Map<string, QueueMessage[]>();
  private readonly sentAt = new Map<string, number>();
  private readonly clock: Clock;
  private readonly visibilityTimeout: number;

  constructor(clock: Clock, visibilityTimeout: number = 6 * MINUTE) {
    this.clock = clock;
    this.visibilityTimeout = visibilityTimeout;
  }

  async send(keys: readonly string[], cause: string): Promise<void> {
    const now = this.clock.now();
    for (const [id, at] of this.sentAt) {
      if (now - at < DEDUPLICATION_WINDOW) break;
      this.sentAt.delete(id);
    }
    for (const { group, message: body } of envelopesFor(keys)) {
      const id = JSON.stringify([group, cause]);
      if (this.sentAt.has(id)) continue;
      this.sentAt.set(id, now);
      const message = { ...body, group, receipts: 0, hiddenUntil: now, sentAt: now };
      this.messages.add(message);
      this.groups.set(group, [...(this.groups.get(group) ?? []), message]);
    }
  }

  /**
   * Hides and gives a batch: as much of the oldest group as fits, then of the next. A group that has a message in
   * flight gives nothing. A message that is not deleted comes back.
   */
  receive(limit: number = MAX_BATCH): QueueMessage[] {
    const now = this.clock.now();
    const batch: QueueMessage[] = [];
    for (const { group: key } of this.messages) {
      const room = Math.min(limit, MAX_BATCH) - batch.length;
      if (room === 0) break;
      const group = this.groups.get(key) ?? [];
      if (group.some(({ hiddenUntil }) => hiddenUntil > now)) continue;
      for (const message of group.slice(0, room)) {
        message.receipts++;
        message.hiddenUntil = now + this.visibilityTimeout;
        batch.push(message);
      }
    }
    return batch;
  }

  delete(message: QueueMessage): void {
    this.messages.delete(message);
    this.groups.set(message.group, this.groups.get(message.group)?.filter((other) => other !== message) ?? []);
  }
}
