import type { Worker } from '../call.ts';
import { MAX_SKEW, REMOVE_AFTER } from '../history.ts';
import { Violation, type Facts } from './facts.ts';
import type { Wishes } from './wishes.ts';

interface Spell {
  cluster: string;
  since: number;
  wantedAgainAt?: number | undefined;
  /** When a whole pass had seen it wanted again. */
  until: number;
  allowed: boolean;
}

/** By id, with its cluster: every slot, mirror and object. */
function thingsIn({ slots, objects, certificates }: Wishes): Map<string, string> {
  return new Map([
    ...[...certificates.keys()].map((cluster) => [`${cluster}/certificate`, cluster] as const),
    ...[...slots.values(), ...objects.values()].map(({ id, cluster }) => [id, cluster] as const),
    ...[...slots.values()].map(({ mirror, cluster }) => [mirror, cluster] as const),
  ]);
}

/** Promise 5: what has been unwanted since when, and which of it a sweep has had the right to remove. */
export class Removals {
  private readonly spells = new Map<string, Spell[]>();
  private readonly facts: Facts;

  constructor(facts: Facts) {
    this.facts = facts;
  }

  private open(id: string): Spell | undefined {
    return this.spells.get(id)?.find(({ until }) => until === Infinity);
  }

  /** `atOnce`: the change is the deletion of an adopted object, which need not wait. */
  configured(before: Wishes[], after: Wishes, atOnce: boolean): void {
    const now = this.facts.ground.now();
    const wanted = thingsIn(after);
    for (const [id, cluster] of before.flatMap((wishes) => [...thingsIn(wishes)])) {
      if (wanted.has(id)) continue;
      const spell = this.open(id);
      if (spell) spell.wantedAgainAt = undefined;
      else
        this.spells.set(id, [
          ...(this.spells.get(id) ?? []),
          { cluster, since: now, until: Infinity, allowed: atOnce },
        ]);
    }
    for (const id of wanted.keys()) {
      const spell = this.open(id);
      if (spell) spell.wantedAgainAt ??= now;
    }
  }

  passed(cluster: string, { startedAt }: Worker): void {
    for (const spell of [...this.spells.values()].flat()) {
      if (spell.cluster !== cluster || spell.until !== Infinity) continue;
      if ((spell.wantedAgainAt ?? Infinity) < startedAt) spell.until = this.facts.ground.now();
    }
  }

  /** Whether the brake can be expected to count it: it exists, was made under this table, and no finder has to see it go first. */
  private counts(id: string): boolean {
    const { delivered, servedAt, tableLostAt, reigns } = this.facts;
    if (reigns.slice(-1).some(({ unaware }) => thingsIn(unaware).has(id))) return false;
    return (delivered.get(id)?.writtenAt ?? servedAt.get(id) ?? 0) > tableLostAt;
  }

  sweeping({ confirm }: { confirm: boolean }): void {
    const { ground, wishes } = this.facts;
    const unwanted = [...this.spells.keys()].flatMap((id) => {
      const spell = this.open(id);
      return spell && spell.wantedAgainAt === undefined && !spell.allowed ? [{ id, spell }] : [];
    });
    if (!confirm && unwanted.filter(({ id }) => this.counts(id)).length > wishes.maxRemovals) return;
    for (const { spell } of unwanted) spell.allowed = ground.now() >= spell.since + REMOVE_AFTER - 2 * MAX_SKEW;
  }

  /** A worker cannot know of an edit that was made after it started. */
  allows(id: string, { startedAt }: Worker): boolean {
    return (this.spells.get(id) ?? []).some(
      ({ allowed, wantedAgainAt = Infinity }) => allowed && wantedAgainAt >= startedAt,
    );
  }

  require(id: string, worker: Worker): void {
    if (this.allows(id, worker)) return;
    const spell = this.open(id);
    if (!spell || spell.wantedAgainAt !== undefined) throw new Violation('5: removed while wanted', id);
    const ripe = this.facts.ground.now() >= spell.since + REMOVE_AFTER;
    throw new Violation(
      ripe ? '5: removed without a sweep that the brake let through' : '5: removed before removeAfter',
      id,
    );
  }
}
