import * as z from 'zod';
import { SELF_REVIEW, type KubeObject, type Manifest, type ObjectRef, type Resource } from '../../model/kube.ts';
import { parseAs } from '../../model/schema.ts';
import type { Http } from './http.ts';

export interface ListOptions {
  /** Omitted: every namespace. */
  namespace?: string | undefined;
  labelSelector?: string | undefined;
  fieldSelector?: string | undefined;
  /** For thousands of small objects, in few calls. The caller holds only one such list of a resource at a time. */
  bulk?: boolean | undefined;
}

/**
 * One cluster's API. An error status throws `Refused` (429: `Throttled`); silence throws `Unreachable`. A success, a 401,
 * a 404 or a 409 counts only if it is the API server's own answer: a proxy's is an error, and never `Refused`.
 */
export interface Kube {
  /** Undefined if there is no such object, or the cluster does not serve the resource. */
  get(resource: Resource, ref: ObjectRef): Promise<KubeObject | undefined>;
  /** Every page, or an error: never a part. A resource that the cluster does not serve gives 404. */
  list(resource: Resource, options?: ListOptions): Promise<KubeObject[]>;
  create(resource: Resource, manifest: Manifest): Promise<KubeObject>;
  /** Forced server-side apply. A `metadata.resourceVersion` makes it conditional. */
  apply(resource: Resource, manifest: Manifest & { metadata: ObjectRef }): Promise<KubeObject>;
  /** A JSON merge patch. A `metadata.resourceVersion` makes it conditional. */
  patch(resource: Resource, ref: ObjectRef, patch: object, subresource?: string): Promise<KubeObject>;
  /** Deletes just this incarnation. One that is gone, or was made anew, counts as deleted. 409 if it is past `resourceVersion`. */
  delete(resource: Resource, ref: ObjectRef & { uid: string }, resourceVersion?: string): Promise<void>;
  /** A POST that stores nothing: a review, or a subresource such as a service account's `token`. */
  ask(resource: Resource, body: object, on?: ObjectRef & { subresource: string }): Promise<unknown>;
  /** The ids of the keys whose service-account tokens it accepts. */
  signingKeys(): Promise<string[]>;
  /** The same server, seen with this bearer token and no other identity. */
  as(token: string): Kube;
  /** The same, with `dryRun=All` on every create, apply, patch and delete: authorized and admitted, and not stored. */
  dryRun(): Kube;
  /** HTTP to a pod's port, tunnelled through the API server. Only the path of a request's URL counts. */
  portForward(pod: ObjectRef, port: number): Http;
}

const selfSchema = z.object({ status: z.object({ userInfo: z.object({ username: z.string().max(1024) }) }) });

/** Whom the cluster takes us for. */
export async function whoIs(kube: Kube): Promise<string> {
  return parseAs(selfSchema, await kube.ask(SELF_REVIEW, {}), 'the reply to a SelfSubjectReview').status.userInfo
    .username;
}
