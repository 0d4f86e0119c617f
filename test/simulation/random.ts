/** A seeded stream of choices (splitmix32). Nothing in a simulation may draw chance from anywhere else. */
export class Random {
  private state: number;

  constructor(seed: number) {
    this.state = Math.imul(seed, 0x2c1b3c6d) ^ 0x5bd1e995;
  }

  private bits(): number {
    let mixed = (this.state = (this.state + 0x9e3779b9) | 0);
    mixed = Math.imul(mixed ^ (mixed >>> 16), 0x21f0aaad);
    mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
    return (mixed ^ (mixed >>> 15)) >>> 0;
  }

  /** From `least` to `most`, both included. */
  between(least: number, most: number): number {
    return least + Math.floor((this.bits() / 2 ** 32) * (most - least + 1));
  }

  chance(probability: number): boolean {
    return this.bits() / 2 ** 32 < probability;
  }

  maybe<T>(probability: number, value: T): T | undefined {
    return this.chance(probability) ? value : undefined;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)] as T;
  }

  weighted<T>(choices: readonly (readonly [weight: number, choice: T])[]): T {
    return this.pick(choices.flatMap(([weight, choice]) => Array<T>(weight).fill(choice)));
  }

  readonly id = (): string => this.bits().toString(16).padStart(8, '0') + this.bits().toString(16).padStart(8, '0');
}
