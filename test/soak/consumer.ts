import { Agent, request } from 'node:https';
import { text } from 'node:stream/consumers';
import {
  GetSecretValueCommand,
  ResourceNotFoundException,
  SecretsManagerClient,
} from '@aws-sdk/client-secrets-manager';
import type { LabDeployment } from '../../lab/servers/deployment.ts';
import type { LabState } from '../../lab/servers/lab.ts';

// It shares no code with the product: the AWS SDK, and plain HTTPS.

type Cluster = LabState['clusters']['hub'];

export interface Slot {
  name: string;
  source: Cluster;
  target: Cluster;
}

const agent = new Agent({ keepAlive: true });

/** Undefined if the server is away. */
function call(
  { server, caCert: ca }: Cluster,
  token: string,
  path: string,
): Promise<{ status?: number; body: string } | undefined> {
  const options = { agent, ca, headers: { authorization: `Bearer ${token}` }, signal: AbortSignal.timeout(2000) };
  return new Promise((resolve) => {
    const away = (): void => resolve(undefined);
    request(server + path, options, (reply) =>
      text(reply).then((body) => resolve({ status: reply.statusCode, body }), away),
    )
      .on('error', away)
      .end();
  });
}

/** Undefined if the server gives no verdict. */
export async function accepts(cluster: Cluster, token: string): Promise<boolean | undefined> {
  const { status } = (await call(cluster, token, '/api')) ?? {};
  return status === 200 || (status === 401 ? false : undefined);
}

export class Consumer {
  uses = 0;
  readonly refusals: string[] = [];
  private readonly wheel: LabDeployment;
  private readonly secrets: SecretsManagerClient;

  constructor(wheel: LabDeployment) {
    this.wheel = wheel;
    this.secrets = new SecretsManagerClient(wheel.aws);
  }

  async mirrored({ name, source }: Slot): Promise<string | undefined> {
    const SecretId = `${this.wheel.name}/credentials/${name}/${source.name}`;
    try {
      return JSON.parse((await this.secrets.send(new GetSecretValueCommand({ SecretId }))).SecretString ?? '').token;
    } catch (error) {
      if (error instanceof ResourceNotFoundException) return undefined;
      throw error;
    }
  }

  async delivered({ name, target }: Slot): Promise<string | undefined> {
    const reply = await call(target, target.token, `/api/v1/namespaces/${this.wheel.namespace}/secrets/${name}`);
    return reply?.status === 200 ? atob(JSON.parse(reply.body).data.token) : undefined;
  }

  /** How many anchors a cluster holds. A token works only while its anchor exists. */
  async anchors(cluster: Cluster): Promise<number | undefined> {
    const path = `/api/v1/namespaces/${this.wheel.namespace}/secrets?fieldSelector=type%3Dtokenwheel.dev%2Fanchor`;
    const reply = await call(cluster, cluster.token, path);
    return reply?.status === 200 ? JSON.parse(reply.body).items.length : undefined;
  }

  /** Reads the slot's mirror and its delivered Secret, and logs in with each. `starting` says whether its server is. */
  async use(slot: Slot, starting: () => boolean): Promise<void> {
    for (const where of ['mirrored', 'delivered'] as const) {
      const token = await this[where](slot);
      const unready = starting();
      const verdict = token === undefined ? undefined : await accepts(slot.source, token);
      if (verdict === undefined || unready || starting()) continue;
      this.uses++;
      if (!verdict) this.refusals.push(`${new Date().toISOString()} ${slot.name}, ${where}`);
    }
  }
}
