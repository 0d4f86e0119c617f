import { Sha256 } from '@aws-crypto/sha256-js';
import { DescribeClusterCommand, EKSClient, paginateListClusters } from '@aws-sdk/client-eks';
import { STSClient } from '@aws-sdk/client-sts';
import { SignatureV4 } from '@smithy/signature-v4';
import { awsError, clientConfig, isAwsError } from '../../model/aws/calls.ts';
import { credentialsOf } from '../../model/aws/roles.ts';
import type { ServiceEnvironment } from '../../model/service.ts';
import type { Eks, EksRef } from './api.ts';

/** In the AWS CLI's order, so that the two tokens can be compared byte for byte. */
const PARAMETERS: readonly string[] = [
  'Action',
  'Version',
  ...['Algorithm', 'Credential', 'Date', 'Expires', 'SignedHeaders', 'Security-Token', 'Signature'].map(
    (name) => `X-Amz-${name}`,
  ),
];

export function eksClient({ deployment, now, aws }: ServiceEnvironment): Eks {
  const clients = new Map<string, EKSClient>();
  const clientFor = ({ region, roleArn }: Omit<EksRef, 'name'>): EKSClient => {
    const config = { ...clientConfig(aws), region };
    const key = `${region} ${roleArn ?? ''}`;
    const client = clients.get(key) ?? new EKSClient({ ...config, credentials: credentialsOf(config, roleArn) });
    clients.set(key, client);
    return client;
  };

  return {
    homeRegion: deployment.region,

    async list(where) {
      const names: string[] = [];
      try {
        for await (const page of paginateListClusters({ client: clientFor(where) }, {}))
          names.push(...(page.clusters ?? []));
      } catch (error) {
        throw awsError(error, `ListClusters in ${where.region}`);
      }
      return names;
    },

    async describe(ref) {
      const reply = await clientFor(ref)
        .send(new DescribeClusterCommand({ name: ref.name }))
        .catch((error: unknown) => {
          if (!isAwsError(error, 'ResourceNotFoundException')) throw awsError(error, `DescribeCluster on ${ref.name}`);
        });
      if (!reply?.cluster) return undefined;
      const { status = '', tags = {}, endpoint: server, certificateAuthority } = reply.cluster;
      const caCert = Buffer.from(certificateAuthority?.data ?? '', 'base64').toString();
      return { name: ref.name, status, tags, endpoint: server && caCert ? { server, caCert } : undefined };
    },

    async token(ref) {
      const { region } = ref;
      const { hostname } = new STSClient({ region }).config.endpointProvider({ Region: region }).url;
      const signer = new SignatureV4({
        service: 'sts',
        region,
        sha256: Sha256,
        credentials: clientFor(ref).config.credentials,
      });
      const query = { Action: 'GetCallerIdentity', Version: '2011-06-15' };
      const request = {
        method: 'GET',
        protocol: 'https:',
        hostname,
        path: '/',
        query,
        headers: { host: hostname, 'x-k8s-aws-id': ref.name },
      };
      // EKS takes it for 15 minutes whatever this says.
      const signed = await signer
        .presign(request, { expiresIn: 60, signingDate: new Date(now()) })
        .catch((error: unknown) => {
          throw awsError(error, ref.roleArn ? `AssumeRole on ${ref.roleArn}` : `signing in to ${ref.name}`);
        });
      const parameters = PARAMETERS.flatMap((key) => {
        const value = signed.query?.[key];
        return typeof value === 'string' ? [`${key}=${encodeURIComponent(value)}`] : [];
      });
      const url = `https://${hostname}/?${parameters.join('&')}`;
      return `k8s-aws-v1.${Buffer.from(url).toString('base64url')}`;
    },
  };
}
