import { nameBehind } from '../../model/names.ts';
import type { Service } from '../../model/service.ts';
import type { Connector } from '../../ports/connector.ts';
import { awsIdentitySchema, type AwsIdentity, type WebIdentity } from './api.ts';

export const WEB_IDENTITY: Service<WebIdentity> = {
  name: 'webIdentity',
  open: async (environment) => (await import('./client.ts')).webIdentityClient(environment),
};

export function audienceOf({ audience }: AwsIdentity, cluster: string): string {
  return audience ?? nameBehind(cluster) ?? cluster;
}

export const awsIdentityConnector: Connector<AwsIdentity> = {
  kind: 'awsIdentity',
  key: 'awsIdentity',
  description: 'a short-lived JWT from STS, with no secret, if its API server trusts those',
  schema: awsIdentitySchema,
  federation: { userPrefix: 'aws:', audienceOf, serverOf: ({ server }) => server },

  async login({ cluster }, spec) {
    const { server, caCert, tlsServerName, roleArn } = spec;
    return {
      endpoint: { server, caCert, tlsServerName },
      signer: {
        roleArn,
        token: async (services) => (await services(WEB_IDENTITY)).token(audienceOf(spec, cluster.name), roleArn),
      },
    };
  },
};
