import { isDeepStrictEqual } from 'node:util';
import * as z from 'zod';
import { refText, type KubeObject } from '../../model/kube.ts';
import { isOurs, MARK } from '../../model/marks.ts';
import type { Deployment } from '../../model/names.ts';
import { isTree, type Journal, type Touch } from './dry-cluster.ts';
import type { KeyChanges, ObjectChange } from './result.ts';

// Says what a journal of dry runs would do to each object.

const NOT_CONTENT: readonly string[] = ['apiVersion', 'kind', 'metadata', 'status'];
const roleRefSchema = z.object({ kind: z.string(), name: z.string() });

/** Undefined if nothing differs. */
export function keyChanges(
  before: ReadonlyMap<string, unknown>,
  after: ReadonlyMap<string, unknown>,
): KeyChanges | undefined {
  const keys = [...new Set([...before.keys(), ...after.keys()])].sort();
  const added = keys.filter((key) => !before.has(key));
  const removed = keys.filter((key) => !after.has(key));
  const changed = keys.filter(
    (key) => before.has(key) && after.has(key) && !isDeepStrictEqual(before.get(key), after.get(key)),
  );
  return added.length + changed.length + removed.length > 0 ? { added, changed, removed } : undefined;
}

/** Our own marks change with every write, and would bury what the reader is looking for. */
function isMark(key: string): boolean {
  return key === MARK.managedBy || key.startsWith('tokenwheel.dev/');
}

/** An object's parts by path, two levels deep: `data.token`, `labels.team`, `subjects`. */
function partsOf(object: KubeObject, mapsOnly: boolean = false): Map<string, unknown> {
  const { labels, annotations } = object.metadata;
  const isHelper = labels?.['app.kubernetes.io/part-of'] === 'tokenwheel';
  const content = mapsOnly ? { data: object.data } : object;
  return new Map(
    Object.entries({ ...content, labels, annotations })
      .filter(([part, value]) => value !== undefined && !NOT_CONTENT.includes(part))
      .flatMap(([part, value]): [string, unknown][] =>
        isTree(value)
          ? Object.entries(value).flatMap(([key, inner]) =>
              isMark(key) || (isHelper && key.startsWith('app.kubernetes.io/'))
                ? []
                : [[`${part}.${key}`, inner] as [string, unknown]],
            )
          : [[part, value]],
      ),
  );
}

function changeOf(deployment: Deployment, { resource, before, after, deleted }: Touch): ObjectChange[] {
  const object = after ?? before;
  // Made and deleted again, as a spare is.
  if (!object) return [];
  const role = roleRefSchema.safeParse(object.roleRef).data;
  const about = { kind: resource.kind, name: refText(object.metadata), detail: role && `to ${role.kind} ${role.name}` };
  if (!after) return [{ action: 'delete', ...about }];
  if (!before) return [{ action: 'create', ...about, keys: keyChanges(new Map(), partsOf(after, true)) }];
  const [wasOurs, ours] = [isOurs(before, deployment), isOurs(after, deployment)];
  if (wasOurs && !ours) return [{ action: 'keep', ...about, detail: "tokenwheel's marks come off" }];
  const keys = keyChanges(partsOf(before), partsOf(after));
  if (keys?.changed.includes('spec.template')) return [{ action: 'restart', ...about }];
  const detail = deleted ? 'deleted and made anew' : about.detail;
  return [{ action: ours && !wasOurs ? 'take over' : 'update', ...about, detail, keys }];
}

export function changesIn(deployment: Deployment, journal: Journal): ObjectChange[] {
  return [...journal.values()].flatMap((touch) => changeOf(deployment, touch));
}
