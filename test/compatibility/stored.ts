import { createHmac } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MemoryGarage } from '../../lab/integrations/garage/memory.ts';
import { MemoryRancherFleet } from '../../lab/integrations/rancher-fleet/memory.ts';
import { BUILT_IN_ROLES } from '../../lab/memory/cluster.ts';
import { MemoryWorld } from '../../lab/memory/world.ts';
import { loadStatus } from '../../shared/core/status/load.ts';
import { getValue } from '../../shared/features/credentials/get.ts';
import { history } from '../../shared/features/history/history.ts';
import { listJoinTokens } from '../../shared/features/join/tokens.ts';
import { receiveWebhook } from '../../shared/features/webhooks/receive.ts';

// A whole in-memory deployment as files, and back. Its tokens are unsigned or made up, and work nowhere else.

const PARTS = ['table', 'secrets', 'clusters', 'garage', 'readings'];
const HOOK_KEY = Buffer.from('not a secret');

/** An empty world with one Garage. `hub` is to have Fleet. */
export function newStage(options = {}) {
  const deps = new MemoryWorld(options);
  const garage = new MemoryGarage(deps);
  deps.http = garage.http;
  const clusters = {};
  const addCluster = (name) => {
    clusters[name] = deps.addCluster(name);
    if (name === 'hub') new MemoryRancherFleet(clusters.hub, deps.clock);
    return clusters[name];
  };
  return { deps, garage, clusters, addCluster, context: { deps, actor: 'sample' } };
}

export function sendHook({ deps }, id, message) {
  const [time, body] = [String(Math.floor(deps.clock.now() / 1000)), JSON.stringify(message)];
  const signature = createHmac('sha256', HOOK_KEY).update(`${id}.${time}.${body}`).digest('base64');
  const headers = { 'webhook-id': id, 'webhook-timestamp': time, 'webhook-signature': `v1,${signature}` };
  const ports = { ...deps, signingKeys: async () => [HOOK_KEY.toString('base64')] };
  return receiveWebhook(ports, { parameters: { name: 'ci' }, headers, body: Buffer.from(body) });
}

function plain(value, replacer = undefined) {
  return JSON.parse(JSON.stringify(value, replacer));
}

/** What users can read of a deployment. Explanations are left out of the status, since their wording may change. */
export async function readingsOf({ deps }) {
  const status = plain(await loadStatus(deps), (key, value) =>
    ['reason', 'warning'].includes(key) ? undefined : value,
  );
  const values = {};
  for (const { credential, cluster } of status.slots) {
    values[`${credential} in ${cluster}`] = (await getValue(deps, { credential, cluster })).stored;
  }
  const [events, joinTokens] = [await history(deps, {}), await listJoinTokens(deps)];
  return plain({ now: deps.clock.now(), status, values, events, joinTokens });
}

/** A cluster's objects by resource, less what no deployment stored: its built-in roles, and shelves only looked at. */
function shelvesOf(objects) {
  const { clusterroles, ...rest } = Object.fromEntries(
    [...objects['byResource']]
      .filter(([, shelf]) => shelf.size > 0)
      .map(([plural, shelf]) => [plural, Object.fromEntries(shelf)]),
  );
  const added = Object.entries(clusterroles).filter(([name]) => !BUILT_IN_ROLES.includes(name));
  return added.length > 0 ? { ...rest, clusterroles: Object.fromEntries(added) } : rest;
}

/** Everything that is stored. Rows show their bodies as JSON, so that a change to one can be read. */
export function dump({ deps, garage, clusters }) {
  const rows = [...deps.table.partitions.values()].flatMap((partition) => [...partition.values()]);
  return plain({
    table: rows.map((row) => ({ ...row, body: JSON.parse(row.body) })),
    secrets: [...deps.secrets.secrets.values()].map((secret) => ({
      ...secret,
      values: Object.fromEntries(secret.values),
      stages: Object.fromEntries(secret.stages),
    })),
    clusters: Object.values(clusters).map(({ name, adminToken, down, tokens, objects }) => ({
      name,
      adminToken,
      down,
      tokens: [...tokens].map(
        ([
          token,
          {
            account: { namespace, name, uid },
            ...issued
          },
        ]) => ({ token, ...issued, account: { namespace, name, uid } }),
      ),
      objects: shelvesOf(objects),
    })),
    garage: { adminToken: garage.adminToken, tokens: [...garage.tokens.values()] },
  });
}

export async function save(stage, folder) {
  const parts = { ...dump(stage), readings: await readingsOf(stage) };
  for (const part of PARTS)
    writeFileSync(join(folder, `${part}.json`), `${JSON.stringify(parts[part], undefined, 1)}\n`);
}

/** A fresh world that holds what `save` wrote, at the same time of day. It draws other ids. */
export async function load(folder) {
  const saved = Object.fromEntries(
    PARTS.map((part) => [part, JSON.parse(readFileSync(join(folder, `${part}.json`), 'utf8'))]),
  );
  const stage = newStage({ seed: 1, start: saved.readings.now });
  const { deps, garage } = stage;
  for (const row of saved.table) await deps.table.put({ ...row, body: JSON.stringify(row.body) });
  for (const secret of structuredClone(saved.secrets)) {
    const [values, stages] = [secret.values, secret.stages].map((map) => new Map(Object.entries(map)));
    deps.secrets.secrets.set(secret.name, { ...secret, values, stages });
  }
  for (const { name, adminToken, down, tokens, objects } of plain(saved.clusters)) {
    const cluster = Object.assign(stage.addCluster(name), { adminToken, down });
    // JSON has no Infinity.
    for (const { token, ...issued } of tokens)
      cluster.tokens.set(token, { ...issued, expiresAt: issued.expiresAt ?? Infinity });
    for (const [plural, shelf] of Object.entries(objects)) {
      const builtIn = plural === 'clusterroles' ? cluster.objects['byResource'].get(plural) : [];
      cluster.objects['byResource'].set(plural, new Map([...builtIn, ...Object.entries(shelf)]));
      const versions = Object.values(shelf).map(({ metadata }) => Number(metadata.resourceVersion));
      cluster.objects['version'] = Math.max(cluster.objects['version'], ...versions);
    }
  }
  Object.assign(garage, { adminToken: saved.garage.adminToken });
  for (const token of saved.garage.tokens) garage.tokens.set(token.id, token);
  return { ...stage, saved };
}
