import { randomBytes } from 'node:crypto';
import { mkdtempSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import * as z from 'zod';
import { jsonOf } from '../../../shared/model/schema.ts';
import type { Ground } from '../../servers/kubernetes.ts';
import { freePort, startServer } from '../../servers/process.ts';

const statusSchema = z.object({ nodes: z.tuple([z.object({ id: z.string() })]) });
const tokensSchema = z.array(
  z.object({
    id: z.string().nullable(),
    name: z.string(),
    expiration: z.string().nullable(),
    expired: z.boolean(),
    scope: z.array(z.string()),
  }),
);

export interface LabGarage {
  /** Of the admin API. */
  url: string;
  port: number;
  adminToken: string;
  /** One call with the admin token: a POST if it has a body. Throws on an error status. */
  admin: (endpoint: string, body?: object) => Promise<unknown>;
  /** The status that a GET with this token gets. */
  statusOf: (token: string, endpoint?: string) => Promise<number>;
  tokens: () => Promise<z.infer<typeof tokensSchema>>;
  stop: () => Promise<void>;
}

/** A real Garage of one node, with a layout: without one, it answers 500. */
export async function startGarage({ bin, folder: parent }: Ground): Promise<LabGarage> {
  const folder = mkdtempSync(join(parent, 'garage-'));
  const [port, rpcPort, s3Port] = [await freePort(), await freePort(), await freePort()];
  const url = `http://127.0.0.1:${port}`;
  const adminToken = randomBytes(32).toString('hex');
  const config = join(folder, 'garage.toml');
  const lines = [
    `metadata_dir = ${JSON.stringify(join(folder, 'metadata'))}`,
    `data_dir = ${JSON.stringify(join(folder, 'data'))}`,
    'db_engine = "sqlite"',
    'replication_factor = 1',
    `rpc_bind_addr = "127.0.0.1:${rpcPort}"`,
    `rpc_public_addr = "127.0.0.1:${rpcPort}"`,
    `rpc_secret = "${randomBytes(32).toString('hex')}"`,
    '[s3_api]',
    's3_region = "garage"',
    `api_bind_addr = "127.0.0.1:${s3Port}"`,
    '[admin]',
    `api_bind_addr = "127.0.0.1:${port}"`,
    `admin_token = "${adminToken}"`,
  ];
  writeFileSync(config, lines.join('\n'), { mode: 0o600 });

  const call = async (token: string, endpoint: string, body?: object): Promise<{ status: number; text: string }> => {
    const reply = await fetch(`${url}/v2/${endpoint}`, {
      method: body ? 'POST' : 'GET',
      headers: { authorization: `Bearer ${token}`, connection: 'close' },
      body: body && JSON.stringify(body),
    });
    return { status: reply.status, text: await reply.text() };
  };
  const admin: LabGarage['admin'] = async (endpoint, body) => {
    const { status, text } = await call(adminToken, endpoint, body);
    if (status !== 200) throw new Error(`Garage answered ${status} to ${endpoint}: ${text}`);
    return jsonOf(text);
  };

  const ready = async (): Promise<boolean> => statusSchema.safeParse(await admin('GetClusterStatus')).success;
  const { stop } = await startServer(join(bin, 'garage'), ['-c', config, 'server'], { folder, ready });
  const [{ id }] = statusSchema.parse(await admin('GetClusterStatus')).nodes;
  await admin('UpdateClusterLayout', { roles: [{ id, zone: 'lab', capacity: 2 ** 30, tags: [] }] });
  await admin('ApplyClusterLayout', { version: 1 });
  return {
    url,
    port,
    adminToken,
    admin,
    stop,
    statusOf: async (token, endpoint = 'ListBuckets') => (await call(token, endpoint)).status,
    tokens: async () => tokensSchema.parse(await admin('ListAdminTokens')),
  };
}
