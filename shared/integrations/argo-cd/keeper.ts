import { InputError } from '../../model/errors.ts';
import type { LoginKeeper } from '../../ports/login-keeper.ts';
import { requireAllowedLogin, secretText } from '../kubernetes/hub/secret-login.ts';
import { declarationOf } from './declaration.ts';
import { argoConfigOf, argoLogin, IN_CLUSTER, TYPE_LABEL } from './login.ts';

function incomplete(): InputError {
  return new InputError('it has no `server` or no `config`. Check it with `argocd cluster list`.');
}

export const argoCdKeeper: LoginKeeper = {
  name: 'argo-cd',
  title: 'Argo CD',
  namespace: 'argocd',
  label: { key: TYPE_LABEL, value: 'cluster' },

  read(secret) {
    const server = secretText(secret, 'server')?.trim();
    if (!server) throw incomplete();
    const config = argoConfigOf(secretText(secret, 'config') || '{}');
    // Each of these comes before a token, which is then not what Argo CD logs in with.
    const other = config.awsAuthConfig ?? config.execProviderConfig ?? config.tlsClientConfig?.certData;
    return {
      name: secretText(secret, 'name') || undefined,
      server,
      local: IN_CLUSTER.test(server),
      token: other ? undefined : config.bearerToken?.trim() || undefined,
    };
  },

  allowedLogin(secret, { plugins }, settings) {
    const login = argoLogin(secret, plugins);
    if (!login) throw incomplete();
    requireAllowedLogin(login, settings, { name: secret.metadata.name, labels: {}, origin: 'discovered', access: {} });
    return login;
  },

  deliveryFor: (secret) => ({ section: 'secrets', spec: declarationOf(secret) }),
};
