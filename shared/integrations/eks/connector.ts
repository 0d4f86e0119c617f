import type { Endpoint, Signer } from '../../model/cluster.ts';
import { NoWayIn, Unreachable } from '../../model/errors.ts';
import type { PluginCall } from '../../model/formats/kubeconfig.ts';
import type { Service, Services } from '../../model/service.ts';
import type { Connector } from '../../ports/connector.ts';
import { eksRefSchema, type Eks, type EksLogin, type EksRef } from './api.ts';
import { awsArguments, eksLoginOf } from './command.ts';

export const EKS: Service<Eks> = {
  name: 'eks',
  open: async (environment) => (await import('./client.ts')).eksClient(environment),
};

async function endpointOf(services: Services, login: EksLogin): Promise<Endpoint> {
  const eks = await services(EKS);
  const { name, region = eks.homeRegion } = login;
  const found = await eks.describe({ ...login, region });
  if (!found) throw new NoWayIn(`there is no EKS cluster ${name} in ${region}. Check its name, region and role.`);
  if (!found.endpoint) throw new Unreachable(`the EKS cluster ${name} is ${found.status}, and has no address yet`);
  return found.endpoint;
}

export function eksSigner(login: EksLogin): Signer {
  return {
    roleArn: login.roleArn,
    exec: { command: 'aws', args: awsArguments(login) },
    async token(services) {
      const eks = await services(EKS);
      return eks.token({ ...login, region: login.region ?? eks.homeRegion });
    },
    authority: async (services) => (await endpointOf(services, login)).caCert,
  };
}

export function eksPlugin(call: PluginCall, server: string): Signer | undefined {
  const login = eksLoginOf(call, server);
  return login && eksSigner(login);
}

export const eksConnector: Connector<EksRef> = {
  kind: 'eks',
  key: 'eks',
  description: 'IAM, with no secret, if it is an EKS cluster',
  schema: eksRefSchema,
  byGroup: true,
  login: async ({ services }, ref) => ({ endpoint: await endpointOf(services, ref), signer: eksSigner(ref) }),
};
