/**
 * Lets callers share one piece of work. Those that come while all `lanes` are busy are served together by the next, so
 * each caller's starts after its call, and sees all that came before.
 */
export function together<Item, Result>(
  work: (items: Item[]) => Promise<Result>,
  lanes: number = 1,
): (item: Item) => Promise<Result> {
  const running = new Set<Promise<unknown>>();
  let next: { items: Item[]; result: Promise<Result> } | undefined;
  const start = (items: Item[]): Promise<Result> => {
    next = undefined;
    const result = work(items);
    const free = (): boolean => running.delete(lane);
    const lane: Promise<unknown> = result.then(free, free);
    running.add(lane);
    return result;
  };
  return (item) => {
    if (!next && running.size < lanes) return start([item]);
    const items: Item[] = [];
    next ??= { items, result: Promise.race(running).then(() => start(items)) };
    next.items.push(item);
    return next.result;
  };
}
