import { once } from 'node:events';
import { createServer } from 'node:https';
import { send } from '../../shared/adapters/http/send.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { openGarage } from '../../shared/integrations/garage/api.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { SECRET } from '../../shared/model/kube.ts';
import { jsonOf } from '../../shared/model/schema.ts';

// A program that reads huge replies from a server of its own, and prints how each read ended. Run it with a small heap.

const MIB = 2 ** 20;
const empties = (count) => `[${'{},'.repeat(count)}{}]`;
const entries = (count) => `{${Array.from({ length: count }, (_, index) => `"${index}k":0`).join()}}`;
const secret = (metadata = '', rest = '') =>
  `{"kind":"Secret","metadata":{"name":"x","uid":"u","resourceVersion":"1"${metadata}}${rest}}`;
const times = (count, item) => `[${Array(count).fill(item).join()}]`;
const page = (items, next = '') => `{"kind":"SecretList","metadata":{"continue":"${next}"},"items":${items}}`;
const data = (bytes) => `,"data":{"k":"${'A'.repeat(bytes)}"}`;

let answer;
const server = createServer(JSON.parse(process.env.KEY_PAIR), (request, response) => {
  const { status = 200, body } = answer(new URL(request.url, 'http://server'));
  response.writeHead(status).end(body);
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const url = `https://127.0.0.1:${server.address().port}`;
const cluster = () => dial({ endpoint: { server: url, insecure: true }, token: 't' }, new AbortController().signal);

function always(text, status) {
  const body = Buffer.from(text);
  answer = () => ({ status, body });
}

/** Serves `total` of one item, in pages of the size that is asked for. */
function paged(total, item) {
  answer = ({ searchParams }) => {
    const start = Number(searchParams.get('continue'));
    const end = Math.min(start + Number(searchParams.get('limit')), total);
    return { body: page(times(end - start, item), end < total ? end : '') };
  };
}

const list = async () => (await (await cluster()).list(SECRET)).length;
const get = async () => (await cluster()).get(SECRET, { namespace: 'default', name: 'x' });
const garage = () => openGarage({ routes: [send], url, endpoint: url, adminToken: 't', adminTokenPlace: 'a Secret' });
const ending = (read) => read().catch((error) => error.message);
const ten = (read) => Promise.all(Array.from({ length: 10 }, () => ending(read)));
let pages = 0;

const cases = {
  list3MB: [() => always(page(empties(1e6))), list],
  list30MB: [() => always(page(empties(1e7))), list],
  tooManyItems: [() => always(page(empties(4e5))), list],
  badItems: [() => always(page(empties(4e4))), list],
  annotations: [() => always(page(`[${secret(`,"annotations":${entries(2e5)}`)}]`)), list],
  owners: [() => always(page(`[${secret(`,"ownerReferences":${empties(4.9e5)}`)}]`)), list],
  object: [() => always(secret('', `,"spec":${empties(1e6)}`)), get],
  error: [() => always(`{"message":"no","details":${empties(1e6)}}`, 500), list],
  garage: [() => always(empties(5e6)), garage],
  garageItems: [() => always(empties(4.9e5)), garage],
  embedded: [() => undefined, async () => typeof jsonOf(empties(1e7))],
  kubeconfig: [() => undefined, async () => parseKubeconfig(`users: ${empties(3e5)}`)],
  repeatedPage: [() => always(page('[]', 'again')), list],
  endlessPages: [() => (answer = () => ({ body: page('[]', ++pages) })), list],
  tenAtOnce: [() => paged(5e4, secret('', `,"spec":${empties(250)}`)), () => ten(list)],
  manyLists: [
    () => paged(2000, secret('', `,"spec":${empties(250)}`)),
    async () => {
      const [kube, kept] = [await cluster(), []];
      for (;;) kept.push(await kube.list(SECRET, { namespace: `n${kept.length}` }));
    },
  ],
  annotated: [() => paged(5000, secret(`,"annotations":{"a":"${'{,'.repeat(2048)}"}`)), list],
  largeSecrets: [() => paged(500, secret('', data(60_000))), list],
  largerSecrets: [() => paged(40, secret('', data(MIB))), list],
};

const endings = {};
for (const [name, [prepare, read]] of Object.entries(cases)) {
  prepare();
  endings[name] = await ending(read);
}
console.log(JSON.stringify(endings));
server.close().closeAllConnections();
