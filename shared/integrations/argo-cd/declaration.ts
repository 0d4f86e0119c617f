import * as z from 'zod';
import type { KubeObject } from '../../model/kube.ts';
import { jsonAs } from '../../model/schema.ts';
import { placeholdersOf } from '../../model/template.ts';
import { secretText } from '../kubernetes/hub/secret-login.ts';
import { pickKeys } from '../kubernetes/objects/maps.ts';
import { isMark } from '../kubernetes/objects/metadata.ts';
import { TYPE_LABEL } from './login.ts';

// The entry that imports a cluster Secret and can make it again. It goes into Git, so it has no secret value. What it
// leaves out stays in the Secret as it is.

/** By these a tool knows what to prune, so people must be able to take them off. */
const TRACKING_LABEL = /^(app\.kubernetes\.io\/instance$|argocd\.argoproj\.io\/instance$|\w+\.toolkit\.fluxcd\.io\/)/;

/** Anything else could hold a password. */
const addressSchema = z.string().regex(/^(https?|socks5):\/\/[^@?#\s]+$/);

function ifValid<T>(schema: z.ZodType<T>): z.ZodType<T | undefined> {
  return schema.optional().catch(undefined);
}

const connectionSchema = z.object({
  tlsClientConfig: z
    .object({
      insecure: ifValid(z.boolean()),
      serverName: ifValid(z.string()),
      caData: z
        .string()
        .nullish()
        .transform((text) => text?.replace(/[\r\n]/g, '')),
    })
    .nullish()
    .transform((tls) => tls ?? {}),
  proxyUrl: ifValid(addressSchema),
  disableCompression: ifValid(z.boolean()),
});

export function declarationOf(secret: KubeObject): object {
  const { namespace, name } = secret.metadata;
  const literal = (key: string): string | undefined => {
    const text = secretText(secret, key);
    return text && placeholdersOf(text).length === 0 ? text : undefined;
  };
  const labels = pickKeys(
    secret.metadata.labels,
    (key) => key !== TYPE_LABEL && !isMark(key) && !TRACKING_LABEL.test(key),
  );
  return {
    metadata: { namespace, name, labels: Object.keys(labels).length > 0 ? labels : undefined },
    format: 'argoCd',
    import: true,
    argoCd: {
      name: literal('name'),
      server: addressSchema.safeParse(literal('server')).data,
      project: literal('project'),
      namespaces: literal('namespaces')?.split(','),
      clusterResources: z
        .stringbool({ truthy: ['true'], falsy: ['false'], case: 'sensitive' })
        .safeParse(literal('clusterResources')).data,
      config: jsonAs(connectionSchema, secretText(secret, 'config')),
    },
  };
}
