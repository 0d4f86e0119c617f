import type { Worker } from '../call.ts';
import { MAX_SKEW, REMOVE_AFTER } from '../history.ts';
import { Violation, type Facts } from './facts.ts';
import { twinOf } from './roster.ts';
import { ACCESS, isFanned, type Wishes } from './wishes.ts';

interface Spell {
  cluster: string;
  /** The names that it goes with: its cluster's, and for a delivery that of the cluster that fills it. */
  names: string[];
  since: number;
  /** Later than `since` if it has been wanted in between, and whether a pass has listed the namespaces after that. */
  unwantedAt: number;
  seen?: boolean;
  wantedAgainAt?: number | undefined;
  /** When a whole pass had seen it wanted again. */
  until: number;
  allowed: boolean;
  /** It became unwanted when its cluster was marked as leaving, and every such removal has asked to keep it. */
  kept?: boolean;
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
  /** What is wanted in the eyes of a pass that has listed the namespaces, and seen nothing else go. */
  byNamespacesAlone: Wishes | undefined;
  private readonly spells = new Map<string, Spell[]>();
  /** Adopted objects that are there to be swept: how many, and whether a sweep has had the right to. */
  private readonly spent: () => number;
  private spentAllowed = false;
  private readonly facts: Facts;

  constructor(facts: Facts, spent: () => number) {
    this.spent = spent;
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
      const names = before.flatMap(({ objects, certificates }) => {
        const filler = id.endsWith('/certificate') ? certificates.get(cluster) : undefined;
        return (
          objects.get(id)?.claims.flatMap(({ name, slot }) => [name, slot.cluster]) ?? [
            cluster,
            filler?.cluster ?? cluster,
          ]
        );
      });
      if (spell?.wantedAgainAt !== undefined)
        Object.assign(spell, { names, wantedAgainAt: undefined, unwantedAt: now, seen: false });
      if (!spell)
        this.spells.set(id, [
          ...(this.spells.get(id) ?? []),
          { cluster, names, since: now, unwantedAt: now, until: Infinity, allowed: atOnce },
        ]);
    }
    for (const id of wanted.keys()) {
      const spell = this.open(id);
      if (spell) spell.wantedAgainAt ??= now;
    }
  }

  /** What goes with a cluster that someone removes need not wait. With no name: with every cluster. */
  departing(name: string | undefined, isRemembered: boolean = true): void {
    for (const spell of [...this.spells.values()].flat()) {
      const concerned = name === undefined || spell.names.includes(name);
      if (!concerned || spell.until !== Infinity || spell.wantedAgainAt !== undefined) continue;
      const fresh = spell.since === this.facts.ground.now() && !spell.allowed;
      spell.kept = (spell.kept ?? fresh) && isRemembered && this.facts.isKept(name ?? spell.cluster);
      spell.allowed = true;
    }
  }

  /** The table was all that knew of a `--keep` that was cut off. */
  isKept(id: string): boolean {
    const { kept = false, since = 0, wantedAgainAt } = this.open(id) ?? {};
    return kept && wantedAgainAt === undefined && since > this.facts.tableLostAt;
  }

  /** A cluster that is back is under the configuration again, with all that it had kept. */
  staying(name: string): void {
    for (const spell of [...this.spells.values()].flat())
      if (spell.names[1] === name || (spell.names[0] === name && spell.wantedAgainAt !== undefined))
        spell.kept &&= false;
  }

  /** A removal that has begun to revoke goes through with that, though the slot is wanted again. */
  wasAllowedAfter(id: string, time: number): boolean {
    return (this.spells.get(id) ?? []).some(({ allowed, wantedAgainAt = Infinity }) => allowed && wantedAgainAt > time);
  }

  /** Whether it has been unwanted, and no pass has yet seen it wanted again. */
  eyes(id: string): boolean {
    return this.open(id) !== undefined;
  }

  requireSwept(id: string): void {
    if (!this.spentAllowed) throw new Violation('5: swept without a sweep that the brake let through', id);
  }

  /** `listed`: the pass had the whole list of namespaces, without which it knows nothing new of a fan-out. */
  passed(cluster: string, { startedAt }: Worker, listed: boolean): void {
    for (const [id, spells] of this.spells) {
      const spell = spells.find(({ until }) => until === Infinity);
      if (spell?.cluster !== twinOf(cluster) || (isFanned(id) && !listed)) continue;
      if ((spell.wantedAgainAt ?? Infinity) < startedAt) spell.until = this.facts.ground.now();
      else if (isFanned(id) && spell.wantedAgainAt === undefined && spell.unwantedAt < startedAt)
        spell.seen ||= !this.byNamespacesAlone?.objects.has(id);
    }
  }

  /** Whether the brake can be expected to count it: it exists, was made under this table, and no finder has to see it go first. */
  private counts(id: string): boolean {
    const { delivered, servedAt, tableLostAt, reigns } = this.facts;
    if (id.endsWith(ACCESS)) return false;
    if (!this.open(id)?.seen && reigns.slice(-1).some(({ unaware }) => thingsIn(unaware).has(id))) return false;
    return (delivered.get(id)?.writtenAt ?? servedAt.get(id) ?? 0) > tableLostAt;
  }

  sweeping({ confirm }: { confirm: boolean }): void {
    const { ground, wishes } = this.facts;
    const unwanted = [...this.spells.keys()].flatMap((id) => {
      const spell = this.open(id);
      return spell && spell.wantedAgainAt === undefined && !spell.allowed ? [{ id, spell }] : [];
    });
    // Until a pass has listed the namespaces, a sweep cannot know that one has its label back.
    const unseen = [...this.spells.keys()].filter(isFanned).flatMap((id) => this.open(id) ?? []);
    const counted = unwanted.filter(({ id }) => this.counts(id)).length;
    this.spentAllowed ||= confirm || counted + this.spent() <= wishes.maxRemovals;
    if (!confirm && counted > wishes.maxRemovals) return;
    for (const spell of [...unwanted.map((each) => each.spell), ...unseen])
      spell.allowed ||= ground.now() >= spell.since + REMOVE_AFTER - 2 * MAX_SKEW;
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
