import * as z from 'zod';
import { POD, refText, type KubeObject } from '../../../model/kube.ts';
import { parseAs, stringMap } from '../../../model/schema.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';

const expressionSchema = z.object({
  key: z.string(),
  operator: z.enum(['In', 'NotIn', 'Exists', 'DoesNotExist']),
  values: z.array(z.string()).default([]),
});
const selectingSchema = z.object({
  spec: z.object({
    selector: z
      .object({ matchLabels: stringMap.default({}), matchExpressions: z.array(expressionSchema).default([]) })
      .prefault({}),
  }),
});
const endedSchema = z.object({ status: z.object({ phase: z.enum(['Succeeded', 'Failed']) }) });

function termOf({ key, operator, values }: z.infer<typeof expressionSchema>): string {
  if (operator === 'Exists') return key;
  return operator === 'DoesNotExist' ? `!${key}` : `${key} ${operator.toLowerCase()} (${values.join()})`;
}

/** A workload's pods that were made by this time, and have not ended. */
export async function podsFrom(context: ClusterContext, workload: KubeObject, time: number): Promise<KubeObject[]> {
  const { selector } = parseAs(selectingSchema, workload, refText(workload.metadata)).spec;
  const labelSelector = [
    ...Object.entries(selector.matchLabels).map(([key, value]) => `${key}=${value}`),
    ...selector.matchExpressions.map(termOf),
  ].join();
  const pods = await context.kube.list(POD, {
    namespace: workload.metadata.namespace,
    labelSelector: labelSelector || undefined,
  });
  return pods.filter(
    (pod) => !endedSchema.safeParse(pod).success && Date.parse(pod.metadata.creationTimestamp ?? '') <= time,
  );
}
