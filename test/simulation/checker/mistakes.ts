import type { Worker } from '../call.ts';
import type { Typo } from '../history.ts';
import { Violation, type Facts } from './facts.ts';
import type { Removals } from './removals.ts';
import { SLACK } from './revocations.ts';
import { ACCESS, type ObjectWish, type SlotWish, type Wishes } from './wishes.ts';

/** Something that worked when a typo was applied. */
interface Working {
  /** The slot or the object that it belongs to. */
  id: string;
  slot: string;
  what: string;
  holds(): boolean;
  /** It has the very value that it is meant to have, and someone else had ended that. */
  hasOutsidersVictim?(): boolean;
}

/** Promise 12: while a typo stands, no write of the product breaks what worked before it. */
export class Mistakes {
  private typo: Typo | undefined;
  /** It is in a fan-out's choice of namespaces, which is a selector too. */
  private isOfFanOut = false;
  private since = 0;
  private working: Working[] = [];
  private readonly facts: Facts;
  private readonly removals: Removals;

  constructor(facts: Facts, removals: Removals) {
    this.facts = facts;
    this.removals = removals;
  }

  /** `meant`: what would be wanted but for the typo. Call this before the new wishes reign. */
  configured(typo: Typo | undefined, meant: Wishes): void {
    const { facts } = this;
    if (typo !== this.typo) {
      const { slots, objects } = facts.wishes;
      // Only what stood before the typo, as it is still meant to be, and that no removal has its eye on.
      const unchanged = (wish: SlotWish | ObjectWish): boolean =>
        JSON.stringify(wish) === JSON.stringify(meant.slots.get(wish.id) ?? meant.objects.get(wish.id));
      // A new table that gets the typo first knows nothing of the Secrets that it leaves out.
      const known = facts.configuredAt === Infinity ? [] : [...objects.values()];
      const working = [
        ...[...slots.values()].filter(unchanged).flatMap((slot) => this.partsOf(slot)),
        ...known.filter(unchanged).map((object) => this.contentOf(object)),
      ];
      this.working = typo && !this.typo ? working.filter((part) => part.holds() && !this.removals.eyes(part.id)) : [];
      this.isOfFanOut = [...objects.values()].some(({ fannedBy }) => fannedBy && fannedBy === typo?.name);
      [this.typo, this.since] = [typo, facts.ground.now()];
    }
    this.working = this.working.filter(({ id }) => meant.slots.has(id) || meant.objects.has(id));
  }

  /** Whoever confirms a removal that was held for a cluster's name or a selector has said that it is no typo. */
  confirmed(): void {
    if (this.typo?.in === 'clusters') this.working = [];
    if (this.typo?.in === 'namespace' && this.isOfFanOut) this.working = [];
  }

  /** Call this before a write lands, and what it gives after. */
  around(worker: Worker): () => void {
    const { facts } = this;
    const watched = worker.startedAt > this.since + SLACK && facts.tableLostAt < facts.configuredAt;
    const before = watched && facts.tableLostAt < this.since ? this.working.filter((part) => part.holds()) : [];
    return () => {
      const broken = before.find(
        (part) => !part.holds() && !part.hasOutsidersVictim?.() && !this.wasEndedOnPurpose(part),
      );
      if (broken) throw new Violation(`12: a typo broke ${broken.what}`, broken.id);
    };
  }

  private wasEndedOnPurpose({ id, slot }: Working): boolean {
    const { facts } = this;
    return (
      facts.moves.get(id.slice(0, id.indexOf('/')))?.some((at) => at >= this.since) ||
      facts.ordersFor(slot, 'revoke', 'revokeGeneration').length > 0 ||
      facts.ordersFor(slot, 'rotate').some(({ revokeNow, force }) => revokeNow || force) ||
      facts.wasHurried(slot, this.since)
    );
  }

  private partsOf(slot: SlotWish): Working[] {
    const { facts } = this;
    if (slot.credential === ACCESS) return [];
    const about = { id: slot.id, slot: slot.id };
    const mirror = { ...about, what: "a mirror's value", holds: () => facts.inForce(slot)?.works() ?? false };
    const bound = slot.declaration.serviceAccountToken?.bindings;
    return [mirror, ...(bound ? [{ ...about, what: 'a binding', holds: () => facts.isBound(slot) }] : [])];
  }

  private contentOf(object: ObjectWish): Working {
    const { facts } = this;
    // An immutable Secret is gone for a moment whenever it is replaced.
    const holds = (): boolean => {
      const live = facts.objectAt(object);
      return live ? facts.valueOf(live)?.works() === true : facts.spareOf(object) !== undefined;
    };
    const hasOutsidersVictim = (): boolean => {
      const [live, meant] = [facts.objectAt(object), facts.inForce(object.slot)];
      return live !== undefined && meant?.endedBy === 'outsider' && facts.valueOf(live) === meant;
    };
    return { id: object.id, slot: object.slot.id, what: 'a delivered Secret', holds, hasOutsidersVictim };
  }
}
