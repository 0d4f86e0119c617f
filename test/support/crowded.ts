import { once } from 'node:events';
import { createServer } from 'node:https';
import { setTimeout as sleep } from 'node:timers/promises';
import { dial } from '../../shared/adapters/kube/client.ts';
import { Throttled } from '../../shared/model/errors.ts';
import { SECRET } from '../../shared/model/kube.ts';

// A program that reads from several clusters at once, all of them a server of its own, and keeps what it reads as a pass
// does. Each cluster is inside its own limits. It prints how each ended. Run it with a small heap.

const secret = (name, spec) =>
  `{"kind":"Secret","metadata":{"name":"${name}","uid":"u","resourceVersion":"1"},"spec":${spec}}`;
const page = (...specs) =>
  `{"kind":"SecretList","metadata":{},"items":[${specs.map((spec) => secret('x', spec)).join()}]}`;
const empties = (count) => `[${'{},'.repeat(count)}{}]`;

/** By namespace. One of `rich` takes 30 MiB once it is parsed, and so does one of `wide`, at two bytes a character. */
const replies = {
  rich: Buffer.from(page(empties(470_000))),
  wide: Buffer.from(page(`"€${'x'.repeat(15 * 2 ** 20)}"`)),
  single: Buffer.from(secret('x', empties(120_000))),
  small: Buffer.from(page('{}')),
};

const server = createServer(JSON.parse(process.env.KEY_PAIR), (request, response) => {
  const body = replies[/namespaces\/(\w+)/.exec(request.url)[1]];
  if (body) response.end(body);
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const login = { endpoint: { server: `https://127.0.0.1:${server.address().port}`, insecure: true }, token: 't' };
const forever = new AbortController().signal;

async function pass(namespace, reads, afterwards = async () => undefined) {
  const [kube, kept] = [await dial(login, forever), []];
  while (kept.length < reads)
    kept.push(
      await (namespace === 'single' ? kube.get(SECRET, { namespace, name: 'x' }) : kube.list(SECRET, { namespace })),
    );
  await afterwards(kube);
  return kept.length;
}

/** As the schedule does, it runs a pass again that had to give way. */
async function served(...args) {
  for (;;) {
    const ending = await pass(...args).catch((error) => (error instanceof Throttled ? undefined : error.message));
    if (ending !== undefined) return ending;
    await sleep(500);
  }
}

const three = (namespace, reads) => Promise.all([1, 2, 3].map(() => served(namespace, reads, () => sleep(1000))));

/** It takes some of the memory, and then answers no call for as long as it is asked. */
async function besideASlowOne(slowReads, otherReads) {
  const order = [];
  let others;
  const stall = async (kube) => {
    others = Promise.all([
      pass('small', 20).then(() => order.push('small')),
      served('rich', otherReads).then((reads) => order.push(`large: ${reads}`)),
    ]);
    while (order.length < 2) {
      await kube.list(SECRET, { namespace: 'silent' }).catch((error) => {
        if (error instanceof Throttled) throw error;
      });
    }
  };
  await pass('rich', slowReads, stall).catch((error) => order.push(error.message));
  await others;
  return order;
}

const endings = {
  lists: await three('rich', 3),
  wideText: await three('wide', 2),
  objects: await three('single', 12),
  justInside: await three('rich', 5),
  slowAndLarger: await besideASlowOne(3, 2),
  slowAndSmaller: await besideASlowOne(2, 3),
};
console.log(JSON.stringify(endings));
server.close().closeAllConnections();
