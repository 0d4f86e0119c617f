import { closest, distance } from 'fastest-levenshtein';
import type { Inventory } from '../../core/members/inventory.ts';
import { fanOutOf } from '../../core/wanted/fan-out.ts';
import { listingIn, namesExcepted } from '../../core/wanted/namespaces.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { PlanStep } from './result.ts';
import type { Trial } from './trial.ts';

/** Closer than other typos, since namespaces such as `dev` and `web` are told apart by little. */
function isNearMiss(name: string, other: string): boolean {
  const edits = distance(name, other);
  const isSwap = edits === 2 && name.split('').sort().join() === other.split('').sort().join();
  return isSwap || (edits < name.length / 2 && edits <= Math.max(2, name.length / 4));
}

/** Names to leave out that mean nothing anywhere in the fleet, and are close to a namespace that would get the Secret. */
export function mistypedExceptions(deps: StoreDeps, { config }: Inventory, trials: readonly Trial[]): PlanStep[] {
  const listed = trials.flatMap(({ pass }) => listingIn(pass.state.found.values())?.namespaces ?? []);
  const known = new Set(listed.flatMap(([name, labels]) => [name, ...Object.keys(labels)]));
  return config.deliveries.flatMap((declaration) => {
    const { section, name } = declaration;
    const unknown = namesExcepted(fanOutOf(deps.kinds, declaration)?.except).filter((word) => !known.has(word));
    return (unknown.length > 0 ? trials : []).flatMap(({ pass }) => {
      const receiving = [...pass.wanted.deliveries.values()]
        .filter((delivery) => delivery.fanned && delivery.name === name && delivery.kind.section === section)
        .map(({ place }) => place.namespace);
      return unknown.flatMap((word) => {
        const near = receiving.filter((namespace) => isNearMiss(word, namespace));
        if (near.length === 0) return [];
        const meant = closest(word, near);
        const reason = `exceptNamespaces has "${word}", which is no namespace, so ${meant} would get the Secret. Did you mean "${meant}"? For a namespace that is still to come, write ["${word}*"].`;
        return { cluster: pass.name, delivery: name, action: 'fail', reason };
      });
    });
  });
}
