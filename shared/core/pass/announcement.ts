// What a cluster announces of its certificate authorities, and whether that can be followed. It only reads.
import * as z from 'zod';
import { isRefused, isRejectedLogin, reasonOf, Refused } from '../../model/errors.ts';
import { followedBundle, idOfAuthority, shareAnAuthority } from '../../model/formats/authorities.ts';
import { chainOf } from '../../model/formats/certificate.ts';
import { CONFIG_MAP, type KubeObject, NAMESPACE, ROOT_CA } from '../../model/kube.ts';
import type { Connection } from '../../ports/connector.ts';
import { grantAdvice } from '../members/confinement.ts';
import type { ClusterRecord } from '../store/records.ts';
import type { PassReader } from './roles.ts';

/** A mirror holds the bundle twice, within 64 KiB. */
const LONGEST_BUNDLE = 16 * 1024;

const announcedSchema = z.object({ data: z.object({ 'ca.crt': z.string() }) });

export type Announcement = NonNullable<ClusterRecord['announcement']> & {
  /** The bundle to trust from now on, if that is another. */
  next?: string | undefined;
};

/** Any answer of the API server will do, since it comes after TLS. */
async function whyUnusable({ context }: PassReader, { endpoint, via }: Connection, caCert: string): Promise<unknown> {
  const kube = await context.dial({ endpoint: { ...endpoint, caCert }, via });
  return kube.get(NAMESPACE, { name: ROOT_CA.namespace }).then(
    () => undefined,
    (error: unknown) => (error instanceof Refused || isRejectedLogin(error) ? undefined : error),
  );
}

function trustedBy({ connection }: PassReader): string | undefined {
  return connection?.endpoint.insecure ? undefined : connection?.endpoint.caCert;
}

/** Null if the login may not read it. */
export function rootCaOf(pass: PassReader): Promise<KubeObject | undefined | null> {
  const { confinement, kube } = (trustedBy(pass) && pass.connection) || {};
  return pass.context.once('root CA', async () =>
    (confinement?.bare ?? kube)?.get(CONFIG_MAP, ROOT_CA).catch((error: unknown) => {
      if (isRefused(error, 403)) return null;
      throw error;
    }),
  );
}

/** Undefined for a cluster that is trusted by the system's roots, or not checked at all. */
export async function readAnnouncement(pass: PassReader): Promise<Announcement | undefined> {
  const { connection, cluster, state } = pass;
  const trusted = trustedBy(pass);
  if (!connection || !cluster || !trusted) return undefined;
  const known = state.record?.announcement?.ids ?? [];
  const found = await rootCaOf(pass);
  const place = `the ConfigMap ${ROOT_CA.name}`;
  if (found === null) {
    const advice = grantAdvice(cluster, await connection.confinement?.grant(false));
    return { ids: known, refused: true, obstacle: `tokenwheel may not read ${place}. ${advice}` };
  }
  const announced = announcedSchema.safeParse(found).data?.data['ca.crt'] ?? '';
  if (!shareAnAuthority(trusted, announced))
    return { ids: known, obstacle: `${place} does not hold it, as when a proxy is in between.` };
  const ids = chainOf(announced).map(idOfAuthority);
  // One that the cluster never announced is someone's own addition.
  const next = followedBundle(trusted, announced, (authority) => known.includes(idOfAuthority(authority)));
  if (Math.max(next.length, announced.length) > LONGEST_BUNDLE)
    return { ids: known, obstacle: `${place} holds more than a mirror has room for.` };
  if (next === trusted) return { ids };
  const fault = await whyUnusable(pass, connection, next);
  return fault ? { ids: known, obstacle: `what ${place} now holds does not work: ${reasonOf(fault)}` } : { ids, next };
}
