import * as z from 'zod';
import { Refused } from '../../model/errors.ts';
import type { Resource } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import { errorOf, replyOf, statusAbout, stranger } from './errors.ts';
import { call, type Answer, type Line } from './line.ts';

// What a 404 means. Only the API server can say that something is not there.

const groupsSchema = z.object({
  groups: z.array(z.object({ versions: z.array(z.object({ groupVersion: z.string() })) })),
});
const resourcesSchema = z.object({ resources: z.array(z.object({ name: z.string() })).nullish() });

async function discover<T>(line: Line, path: string, kind: string, schema: z.ZodType<T>): Promise<T> {
  const answer = await call(line, { method: 'GET', path });
  if (answer.status === 404) throw stranger(answer);
  if (answer.status === 403) {
    throw new Error(
      `${answer.title} got 403, so a missing CRD cannot be told from a proxy's 404. Bind the ClusterRole system:discovery.`,
    );
  }
  return parseAs(schema, replyOf(answer, kind), `the reply to ${answer.title}`);
}

/** For a group that it does not serve, an API server answers Go's plain "404 page not found", just as a proxy may. */
async function isServed(line: Line, { apiVersion, plural }: Resource): Promise<boolean> {
  // A CRD's group has a dot. Those without are built in.
  if (!apiVersion.includes('.')) return true;
  const { groups } = await discover(line, '/apis', 'APIGroupList', groupsSchema);
  if (!groups.some(({ versions }) => versions.some(({ groupVersion }) => groupVersion === apiVersion))) return false;
  const { resources } = await discover(line, `/apis/${apiVersion}`, 'APIResourceList', resourcesSchema);
  return resources?.some(({ name }) => name === plural) ?? false;
}

/** The error for a 404. It is `Refused` only if the object of this name, or the whole resource, is truly not there. */
export async function absence(line: Line, answer: Answer, resource: Resource, name?: string): Promise<Error> {
  if (name !== undefined && statusAbout(answer, resource, name)?.reason === 'NotFound') return errorOf(answer);
  if (await isServed(line, resource)) return stranger(answer);
  return new Refused(404, `${answer.title} got 404: the cluster does not serve ${resource.plural}`);
}
