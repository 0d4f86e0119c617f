import * as z from 'zod';
import { pinned, type HubSecret } from '../../../model/cluster.ts';
import { nameSchema, namespaceSchema, objectNameSchema, secretKeySchema } from '../../../model/names.ts';
import type { Connector } from '../../../ports/connector.ts';
import { requireAllowedIdentity, requireAllowedLogin, secretLogin } from './secret-login.ts';

/** A login in a Secret of another cluster. It is checked at every use, since the Secret may have changed. */
export const hubConnector: Connector<HubSecret> = {
  kind: 'hub',
  key: 'kubeconfigSecret',
  description: 'a kubeconfig in a Secret of another cluster',
  schema: z.strictObject({
    cluster: nameSchema.describe('The cluster that holds the Secret.'),
    namespace: namespaceSchema.describe("The Secret's namespace."),
    name: objectNameSchema.describe("The Secret's name."),
    key: secretKeySchema.optional().describe("Omitted: `value` or `value.yaml`, or Argo CD's keys."),
  }),

  async login(context, ref) {
    const { cluster, settings } = context;
    const login = secretLogin(context.logins, await context.hubSecret(ref), ref.key, cluster.access.context);
    if (cluster.origin === 'discovered') requireAllowedLogin(login, settings, cluster);
    else requireAllowedIdentity(login, settings);
    return pinned(login, context.services);
  },
};
