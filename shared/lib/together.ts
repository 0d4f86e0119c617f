/**
 * Lets callers share one piece of work. Those that come while it is under way are served together by the next, so each
 * caller's starts after its call, and sees all that came before.
 */
export function together<Item, Result>(work: (items: Item[]) => Promise<Result>): (item: Item) => Promise<Result> {
  let busy: Promise<unknown> | undefined;
  let next: { items: Item[]; result: Promise<Result> } | undefined;
  const start = (items: Item[]): Promise<Result> => {
    next = undefined;
    const result = work(items);
    const free = (): void => {
      if (!next) busy = undefined;
    };
    busy = result.then(free, free);
    return result;
  };
  return (item) => {
    if (!busy) return start([item]);
    const items: Item[] = [];
    next ??= { items, result: busy.then(() => start(items)) };
    next.items.push(item);
    return next.result;
  };
}
