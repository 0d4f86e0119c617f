import { hash, randomBytes } from 'node:crypto';
import * as z from 'zod';
import { GARAGE_ADMIN_TOKEN, OPERATOR_FINALIZER } from '../../../shared/integrations/garage/resources.ts';
import { textField } from '../../../shared/model/fields.ts';
import { SECRET, secretFields, type KubeObject, type Resource } from '../../../shared/model/kube.ts';
import type { Kube } from '../../../shared/ports/services/kube.ts';
import { ownedBy, startController, type Controller } from '../../stand-ins/controller.ts';

// A stand-in for garage-operator's GarageAdminToken controller. Like the real one it never calls Garage. Unlike it, it
// does not wait for the GarageCluster, and lets v1beta1 objects expire, as releases before 0.7 did.

const tokenSchema = z.object({
  spec: z.object({
    clusterRef: z.object({ name: z.string() }),
    expiration: z.string().optional(),
    expiresAt: z.string().optional(),
    secretTemplate: z.object({ name: z.string().optional(), tokenKey: z.string().default('admin-token') }).prefault({}),
  }),
  status: z.object({ observedGeneration: z.number().optional(), phase: z.string().optional() }).optional(),
});

async function serve(kube: Kube, resource: Resource, object: KubeObject): Promise<void> {
  const { namespace = '', name, generation, finalizers = [], resourceVersion, deletionTimestamp } = object.metadata;
  const { spec, status } = tokenSchema.parse(object);
  const secretRef = { namespace, name: spec.secretTemplate.name ?? name };
  const others = finalizers.filter((finalizer) => finalizer !== OPERATOR_FINALIZER);
  const expired = Date.parse(spec.expiration ?? spec.expiresAt ?? '') <= Date.now();
  const phase = expired ? 'Expired' : 'Ready';
  if (!deletionTimestamp && status?.phase === phase && status.observedGeneration === generation) return;

  const before = await kube.get(SECRET, secretRef);
  if (deletionTimestamp) {
    if (before?.metadata.ownerReferences?.some(({ uid }) => uid === object.metadata.uid))
      await kube.delete(SECRET, before.metadata);
    return void (await kube.patch(resource, object.metadata, { metadata: { resourceVersion, finalizers: others } }));
  }
  await kube.patch(resource, object.metadata, {
    metadata: { resourceVersion, finalizers: [...others, OPERATOR_FINALIZER] },
  });
  const { tokenKey } = spec.secretTemplate;
  const token = (before && textField(secretFields(before), tokenKey)) ?? randomBytes(32).toString('hex');
  const labels = { 'app.kubernetes.io/managed-by': 'garage-operator', 'garage.rajsingh.info/admintoken': name };
  await kube.apply(SECRET, {
    metadata: { ...secretRef, labels, ownerReferences: ownedBy(resource, object) },
    stringData: {
      [tokenKey]: token,
      'admin-endpoint': `http://${spec.clusterRef.name}.${namespace}.svc.cluster.local:3903`,
    },
  });
  // The first version shows the start of the token itself, and never resets `expired`.
  const ofVersion =
    resource.apiVersion === GARAGE_ADMIN_TOKEN.apiVersion
      ? { tokenId: `${token.slice(0, 8)}...`, ...(expired && { expired }) }
      : { tokenId: `sha256:${hash('sha256', token).slice(0, 12)}` };
  const served = { ...ofVersion, phase, secretRef, observedGeneration: generation };
  await kube.patch(resource, object.metadata, { status: served }, 'status');
}

/** `resource` is the version of GarageAdminToken that the cluster serves. */
export function startGarageOperator(kube: Kube, namespace: string, resource: Resource): Controller {
  return startController(async () => {
    for (const object of await kube.list(resource, { namespace })) await serve(kube, resource, object);
  });
}
