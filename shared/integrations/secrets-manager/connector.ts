import { decodeText } from '../../lib/text.ts';
import { pinned, type Login } from '../../model/cluster.ts';
import { InputError, messageOf, NoWayIn, Refused } from '../../model/errors.ts';
import { storedLogin } from '../../model/formats/kubeconfig.ts';
import { secretIdSchema } from '../../model/names.ts';
import type { Connector, ConnectorContext } from '../../ports/connector.ts';
import { requireAllowedEndpoint } from '../kubernetes/hub/secret-login.ts';

/** Where EKS cannot vouch for the address, only the configuration can: whoever wrote the kubeconfig would get the token. */
async function pinnedOrAllowed(login: Login, { services, settings }: ConnectorContext): Promise<Login> {
  return pinned(login, services).catch((error: unknown) => {
    const denied = error instanceof Refused && /AccessDenied/.test(error.message);
    if (!denied && !(error instanceof NoWayIn)) throw error;
    try {
      requireAllowedEndpoint(login.endpoint, settings);
      return login;
    } catch (refusal) {
      const unchecked = denied ? "The kubeconfig's address cannot be checked without that" : 'It may not be on EKS';
      throw new InputError(`${error.message} ${unchecked}, and ${messageOf(refusal)}`);
    }
  });
}

/** A kubeconfig in Secrets Manager. */
export const secretConnector: Connector<string> = {
  kind: 'secret',
  key: 'kubeconfigSecret',
  description: 'a kubeconfig in Secrets Manager (a name or an ARN)',
  schema: secretIdSchema,

  async login(context, secret) {
    const { cluster, secrets, versionId, logins } = context;
    const value = await secrets.read(secret, versionId);
    if (!value) {
      throw new NoWayIn(
        `the kubeconfig secret ${secret} is missing, empty or deleted. Create it in Secrets Manager, or correct its name.`,
      );
    }
    const { bytes, ...stored } = value;
    const login = storedLogin(decodeText(bytes), logins.plugins, cluster.access.context);
    return { ...(await pinnedOrAllowed(login, context)), stored };
  },
};
