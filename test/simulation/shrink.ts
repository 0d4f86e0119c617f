import { edited, type History } from './history.ts';
import { play } from './play.ts';

function without<T extends object>(value: T, key: string): T {
  return { ...value, [key]: undefined };
}

/** Histories that are a little simpler than this one. */
function* simpler(history: History): Generator<History> {
  const { steps, document, clusters } = history;
  for (const [index, { after }] of [...steps.entries()].reverse()) {
    const rest = steps.toSpliced(index, 1);
    yield { ...history, steps: rest };
    const next = rest[index];
    if (next && after > 0) yield { ...history, steps: rest.with(index, { ...next, after: next.after + after }) };
  }
  for (const key of ['staysDown', 'epilogue', 'spent', 'careless', 'climate'] as const)
    if (history[key]) yield without(history, key);
  for (const index of history.adopted.keys()) yield { ...history, adopted: history.adopted.toSpliced(index, 1) };
  for (const [index, { name, access, labels }] of clusters.entries()) {
    if (index > 0) yield { ...history, clusters: clusters.toSpliced(index, 1) };
    if (access !== 'asIs') yield { ...history, clusters: clusters.with(index, { name, labels, access: 'asIs' }) };
  }
  for (const section of ['secrets', 'credentials'] as const) {
    for (const name of Object.keys(document[section]))
      yield { ...history, document: edited(document, { do: 'edit', section, name, value: null }) };
  }
  for (const [name, credential] of Object.entries(document.credentials)) {
    const value = without(credential, 'mirror');
    if (credential.mirror)
      yield { ...history, document: edited(document, { do: 'edit', section: 'credentials', name, value }) };
  }
}

/** Cuts a failing history down until nothing more can go and it still break the same rule. */
export async function shrink(history: History, rule: string): Promise<History> {
  for (const candidate of simpler(history)) {
    if ((await play(candidate)).violation?.rule === rule) return shrink(candidate, rule);
  }
  return history;
}
