export const EVENT_SOURCE = 'tokenwheel';

/** The detail type under which an action of the history is published. Whatever puts a value in force is `rotated`. */
export const DETAIL_TYPES: ReadonlyMap<string, string> = new Map([
  ['minted', 'rotated'],
  ['rotated', 'rotated'],
  ['rolledBack', 'rotated'],
  ['revoked', 'revoked'],
  ['failing', 'failing'],
  ['recovered', 'recovered'],
]);
