import { randomBytes, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:https';
import { json } from 'node:stream/consumers';
import { issueCertificate } from '../../lab/servers/certificates.ts';
import { lab } from './lab.ts';

/** Where each service listens, what it answers, and what it posts of a body. Teams drops all but a card, with a 202. */
const SERVICES = {
  slack: { pathOf: (key) => `/services/${key}`, status: 200, postOf: ({ text }) => text },
  teams: {
    pathOf: (key) => `/workflows/0a1b/triggers/manual/paths/invoke?sig=${key}`,
    status: 202,
    postOf: ({ attachments }) => attachments && JSON.stringify(attachments[0].content.body),
  },
};

/** A stand-in for a chat's incoming webhook, on loopback, with its URL in this secret. `env` makes a process trust it. */
export async function startChatHook(wheel, secret: string, service = 'slack') {
  const { pathOf, status, postOf } = SERVICES[service];
  const { bin, publicCa } = lab();
  const path = pathOf(randomBytes(12).toString('hex'));
  const posts: string[] = [];
  const limit = { reached: false };
  const pair = await issueCertificate(bin, { name: 'chat', altNames: ['IP:127.0.0.1'] }, publicCa);
  const server = createServer(pair, async (request, response) => {
    const post = postOf(await json(request));
    if (limit.reached) return void response.writeHead(429, { 'retry-after': '1' }).end('rate_limited');
    const taken = request.url === path && request.headers['content-type'] === 'application/json';
    if (taken && post) posts.push(post);
    response.writeHead(taken ? status : 404).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const text = `https://127.0.0.1:${server.address().port}${path}`;
  await wheel.deps.secrets.create({ name: secret, text, versionId: randomUUID(), tags: {} });
  const env = { NODE_EXTRA_CA_CERTS: wheel.file('chat-ca.pem', publicCa.cert) };
  return { path, posts, limit, env, close: () => server.close().closeAllConnections() };
}
