import * as z from 'zod';
import {
  CERTIFICATE,
  certificateOf,
  MAP_ENTRY,
  reconciliationOf,
} from '../../../shared/integrations/config-connector/resources.ts';
import { SECRET, type KubeObject, type Resource } from '../../../shared/model/kube.ts';
import type { Kube } from '../../../shared/ports/services/kube.ts';

const FINALIZER = 'cnrm.cloud.google.com/finalizer';

const entrySchema = z.object({
  spec: z.object({ certificatesRefs: z.array(z.object({ name: z.string().optional() })) }),
  status: z.object({ state: z.string().optional() }).optional(),
});
const keyRefSchema = z.object({
  selfManaged: z.object({
    pemPrivateKey: z.object({ valueFrom: z.object({ secretKeyRef: z.object({ name: z.string() }) }) }),
  }),
});

function namesIn(entry: KubeObject): string[] {
  return entrySchema.parse(entry).spec.certificatesRefs.flatMap(({ name }) => name ?? []);
}

function isReconciled(object: KubeObject): boolean {
  const { waiting, failed } = reconciliationOf(object);
  return (waiting ?? failed) === undefined;
}

/**
 * A stand-in for Config Connector and the Certificate Manager behind it, in one namespace.
 * It moves only when stepped, so that a test decides what happens between which writes.
 */
export class ConfigConnector {
  /** By map entry: the certificates that Google serves for it. */
  readonly served = new Map<string, string[]>();
  /** What Google reports of managed certificates. */
  issuance: object = { state: 'ACTIVE' };
  private readonly kube: Kube;
  private readonly namespace: string;

  constructor(kube: Kube, namespace: string) {
    this.kube = kube;
    this.namespace = namespace;
  }

  /** Moves each object one stage on. */
  async step(): Promise<void> {
    const [certificates, entries] = await this.objects();
    for (const name of this.served.keys()) {
      if (!entries.some(({ metadata }) => metadata.name === name)) this.served.delete(name);
    }
    for (const entry of entries) await this.stepEntry(entry, certificates);
    for (const certificate of certificates) await this.stepCertificate(certificate);
  }

  /** Each certificate that an entry points at, or Google serves, and that is missing, going or unready. */
  async gaps(): Promise<string[]> {
    const [certificates, entries] = await this.objects();
    const usable = certificates
      .filter((certificate) => isReconciled(certificate) && !certificate.metadata.deletionTimestamp)
      .map(({ metadata }) => metadata.name);
    return entries.flatMap((entry) =>
      [...namesIn(entry), ...(this.served.get(entry.metadata.name) ?? [])]
        .filter((name) => !usable.includes(name))
        .map((name) => `${entry.metadata.name} -> ${name}`),
    );
  }

  private objects(): Promise<[certificates: KubeObject[], entries: KubeObject[]]> {
    const { kube, namespace } = this;
    return Promise.all([kube.list(CERTIFICATE, { namespace }), kube.list(MAP_ENTRY, { namespace })]);
  }

  private async report(resource: Resource, { metadata }: KubeObject, reason: string, more: object = {}): Promise<void> {
    const conditions = [{ type: 'Ready', status: reason === 'UpToDate' ? 'True' : 'False', reason }];
    const status = { conditions, observedGeneration: metadata.generation, ...more };
    await this.kube.patch(resource, metadata, { status }, 'status');
  }

  private async stepEntry(entry: KubeObject, certificates: readonly KubeObject[]): Promise<void> {
    const names = namesIn(entry);
    const ready = names.every((name) => certificates.some((one) => one.metadata.name === name && isReconciled(one)));
    if (!ready) return this.report(MAP_ENTRY, entry, 'DependencyNotReady');
    if (!isReconciled(entry)) return this.report(MAP_ENTRY, entry, 'UpToDate', { state: 'PENDING' });
    this.served.set(entry.metadata.name, names);
    if (entrySchema.parse(entry).status?.state !== 'ACTIVE') {
      await this.report(MAP_ENTRY, entry, 'UpToDate', { state: 'ACTIVE' });
    }
  }

  private async stepCertificate(certificate: KubeObject): Promise<void> {
    const { kube, namespace } = this;
    const { metadata } = certificate;
    if (metadata.deletionTimestamp) {
      if ([...this.served.values()].flat().includes(metadata.name)) {
        return this.report(CERTIFICATE, certificate, 'DeleteFailed');
      }
      return void (await kube.patch(CERTIFICATE, metadata, { metadata: { finalizers: null } }));
    }
    if (!metadata.finalizers) await kube.patch(CERTIFICATE, metadata, { metadata: { finalizers: [FINALIZER] } });
    const key = keyRefSchema.safeParse(certificate.spec).data?.selfManaged.pemPrivateKey.valueFrom.secretKeyRef;
    if (key && !(await kube.get(SECRET, { namespace, name: key.name }))) {
      return this.report(CERTIFICATE, certificate, 'DependencyNotFound');
    }
    if (certificateOf(certificate).managed) {
      const managed = { provisioningIssue: null, authorizationAttemptInfo: null, ...this.issuance };
      return this.report(CERTIFICATE, certificate, 'UpToDate', { observedState: { managed } });
    }
    if (!isReconciled(certificate)) await this.report(CERTIFICATE, certificate, 'UpToDate');
  }
}
