import * as z from 'zod';
import type { Login } from '../../model/cluster.ts';
import { InputError } from '../../model/errors.ts';
import { loginOf, type LoginPlugin } from '../../model/formats/kubeconfig.ts';
import type { KubeObject } from '../../model/kube.ts';
import { jsonAs, stringMap } from '../../model/schema.ts';
import { secretText } from '../kubernetes/hub/secret-login.ts';

const text = z.string().nullish();
const argoConfigSchema = z.object({
  bearerToken: text,
  username: text,
  proxyUrl: text,
  tlsClientConfig: z
    .object({ caData: text, certData: text, keyData: text, serverName: text, insecure: z.boolean().nullish() })
    .nullish(),
  awsAuthConfig: z.object({ clusterName: text, roleARN: text }).nullish(),
  execProviderConfig: z
    .object({ command: z.string(), args: z.array(z.string()).nullish(), env: stringMap.nullish() })
    .nullish(),
});

export const TYPE_LABEL = 'argocd.argoproj.io/secret-type';
/** How Argo CD names the cluster that it runs in, which is the hub. */
export const IN_CLUSTER = /^https:\/\/kubernetes\.default\.svc\/?$/;

export function argoConfigOf(source: string): z.infer<typeof argoConfigSchema> {
  const config = jsonAs(argoConfigSchema, source);
  if (config) return config;
  throw new InputError('its `config` is not the JSON of an Argo CD cluster. Check it with `argocd cluster get`.');
}

/** The login in an Argo CD cluster Secret. */
export function argoLogin(secret: KubeObject, plugins: readonly LoginPlugin[]): Login | undefined {
  const [server, source] = ['server', 'config'].map((key) => secretText(secret, key));
  if (!server || !source) return undefined;
  const config = argoConfigOf(source);
  const { tlsClientConfig: tls, awsAuthConfig: aws, execProviderConfig: plugin } = config;
  const cluster = {
    server,
    'certificate-authority-data': tls?.caData,
    'tls-server-name': tls?.serverName,
    'insecure-skip-tls-verify': tls?.insecure,
    'proxy-url': config.proxyUrl,
  };
  // Argo CD itself turns awsAuthConfig into this call.
  const exec = aws
    ? {
        command: 'argocd-k8s-auth',
        args: ['aws', `--cluster-name=${aws.clusterName ?? ''}`, ...(aws.roleARN ? [`--role-arn=${aws.roleARN}`] : [])],
      }
    : plugin && { ...plugin, env: Object.entries(plugin.env ?? {}).map(([name, value]) => ({ name, value })) };
  const identity = {
    token: config.bearerToken,
    'client-certificate-data': tls?.certData,
    'client-key-data': tls?.keyData,
  };
  return loginOf({ cluster, user: { ...(exec ? { exec } : identity), username: config.username } }, plugins);
}
