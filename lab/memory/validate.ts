import * as z from 'zod';
import { Refused } from '../../shared/model/errors.ts';
import { NAMESPACE, SECRET, type KubeObject, type Resource } from '../../shared/model/kube.ts';

// Written apart from the product's own patterns, so that a mistake there shows here.
const DNS_LABEL = /^(?=.{1,63}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const SUBDOMAIN = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const PATH_SEGMENT = /^(?!\.\.?$)[^/%]+$/;
const LABEL_PART = /^(?=.{1,63}$)[A-Za-z0-9]([-\w.]*[A-Za-z0-9])?$/;
const DATA_KEY = /^(?!\.$|\.\.)[-\w.]{1,253}$/;
const MAX_ANNOTATION_BYTES = 256 * 1024;
const MAX_SECRET_BYTES = 1024 * 1024;
const REQUIRED_KEYS: Readonly<Record<string, string[]>> = {
  'kubernetes.io/tls': ['tls.crt', 'tls.key'],
  'kubernetes.io/dockerconfigjson': ['.dockerconfigjson'],
};
const dataSchema = z.record(z.string(), z.base64());

function isQualifiedName(key: string): boolean {
  const slash = key.indexOf('/');
  return LABEL_PART.test(key.slice(slash + 1)) && (slash < 0 || SUBDOMAIN.test(key.slice(0, slash)));
}

function faultInMetadata(
  resource: Resource,
  { name, labels = {}, annotations = {} }: KubeObject['metadata'],
): string | undefined {
  const isRbac = resource.apiVersion.startsWith('rbac.');
  const pattern = isRbac ? PATH_SEGMENT : resource.plural === NAMESPACE.plural ? DNS_LABEL : SUBDOMAIN;
  if (!pattern.test(name)) return 'metadata.name';
  if (!Object.entries(labels).every(([key, value]) => isQualifiedName(key) && (!value || LABEL_PART.test(value))))
    return 'metadata.labels';
  const fit = Buffer.byteLength(Object.entries(annotations).flat().join('')) <= MAX_ANNOTATION_BYTES;
  return fit && Object.keys(annotations).every((key) => isQualifiedName(key.toLowerCase()))
    ? undefined
    : 'metadata.annotations';
}

function faultInSecret(secret: KubeObject): string | undefined {
  const data = dataSchema.safeParse(secret.data ?? {}).data;
  if (!data) throw new Refused(400, 'illegal base64 data');
  const bytes = Object.values(data).reduce((sum, value) => sum + Buffer.byteLength(value, 'base64'), 0);
  const complete = (REQUIRED_KEYS[String(secret.type)] ?? []).every((key) => key in data);
  return bytes <= MAX_SECRET_BYTES && complete && Object.keys(data).every((key) => DATA_KEY.test(key))
    ? undefined
    : 'data';
}

/** Refuses what an API server would not store. */
export function validate(resource: Resource, object: KubeObject): void {
  const field =
    faultInMetadata(resource, object.metadata) ??
    (resource.plural === SECRET.plural ? faultInSecret(object) : undefined);
  if (field) throw new Refused(422, `${resource.kind} "${object.metadata.name}" is invalid: ${field}: Invalid value`);
}
