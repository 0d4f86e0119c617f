import { hash } from 'node:crypto';

function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Sixteen hex digits that are equal for equal JSON, whatever the order of its keys. */
export function digest(value: unknown): string {
  return hash('sha256', JSON.stringify(value, sortKeys)).slice(0, 16);
}

const texts = new WeakMap<object, string>();

/** `digest([shared, ...rest])`, for an object that never changes and is digested beside thousands of others. */
export function digestBeside(shared: object, ...rest: [unknown, ...unknown[]]): string {
  const text = texts.get(shared) ?? JSON.stringify(shared, sortKeys);
  texts.set(shared, text);
  return hash('sha256', `[${text},${JSON.stringify(rest, sortKeys).slice(1)}`).slice(0, 16);
}

/** A steady number in [0, 1), to spread things out without chance. */
export function fraction(seed: string): number {
  return Number.parseInt(hash('sha256', seed).slice(0, 8), 16) / 2 ** 32;
}

/** As comparing digests, and several times quicker. */
export function isSameJson(a: unknown, b: unknown): boolean {
  if (a === b || typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return a === b;
  if (Array.isArray(a) !== Array.isArray(b)) return false;
  return Object.keys({ ...a, ...b }).every((key) => isSameJson(Reflect.get(a, key), Reflect.get(b, key)));
}
