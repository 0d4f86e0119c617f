import * as z from 'zod';
import { redact } from '../../lib/redact.ts';
import { LacksRight, NotLoggedIn, Refused, Throttled, Unreachable } from '../../model/errors.ts';
import type { Resource } from '../../model/kube.ts';
import { mapSchema } from '../../model/schema.ts';
import { admissionRefusalIn } from './admission.ts';
import type { Answer } from './line.ts';

const messageSchema = z.object({ message: z.string() });
const kindSchema = z.object({ kind: z.string() });
const statusSchema = z.object({
  kind: z.literal('Status'),
  status: z.string().optional(),
  code: z.number().optional(),
  reason: z.string().optional(),
  details: z.object({ name: z.string(), kind: z.string(), uid: z.string() }).partial().nullish(),
});
type Status = z.infer<typeof statusSchema>;
const sentSchema = z
  .object({
    data: mapSchema(z.string(), z.string().nullable()).optional(),
    spec: z.object({ token: z.string().optional() }).optional(),
  })
  .catch({});
const MAX_MESSAGE_LENGTH = 600;
/** A stored reason is cut at 600 characters, and the next step must fit behind this. */
const MAX_BEFORE_ADVICE = 350;
/** What a proxy answers for a cluster that is away. */
const GATEWAY_STATUSES: readonly number[] = [502, 503, 504];

const OUR_POLICY = /ValidatingAdmissionPolicy 'tokenwheel-[\da-f]{16}\S*' .* denied request: (.*)/;

/** An admission webhook or a hostile server may quote what it was sent. */
function secretsIn(body: unknown): (string | undefined)[] {
  const { data = {}, spec } = sentSchema.parse(body);
  const values = Object.values(data).flatMap((encoded) =>
    encoded ? [encoded, Buffer.from(encoded, 'base64').toString()] : [],
  );
  return [spec?.token, ...values.flatMap((value) => [value, JSON.stringify(value).slice(1, -1)])];
}

/** It never holds the reply's body, only the message of a Status. */
function describe({ title, status, ok, json, sent }: Answer): string {
  const said = ok ? undefined : messageSchema.safeParse(json).data?.message;
  const detail = said ? `: ${redact(said, [sent.token, ...secretsIn(sent.body)]).slice(0, MAX_MESSAGE_LENGTH)}` : '';
  return `${title} got ${status}${detail}`;
}

/** The Status in a reply, if it is one as an API server writes them. */
export function statusOf({ json, ok, status }: Answer): Status | undefined {
  const said = statusSchema.safeParse(json).data;
  return ok || said?.code === status ? said : undefined;
}

/** The same, if it is about this very object. */
export function statusAbout(answer: Answer, { kind, plural }: Resource, name: string): Status | undefined {
  const said = statusOf(answer);
  return said?.details?.name === name && [kind, plural].includes(said.details.kind ?? kind) ? said : undefined;
}

/** For a reply that is not the API server's answer to this call, and so says nothing of any object. */
export function stranger(answer: Answer): Error {
  return new Unreachable(
    `${describe(answer)}, which is not an API server's answer to it. Check the server's address and path, and any proxy.`,
  );
}

/** The error for a reply that is no success. */
export function errorOf(answer: Answer): Error {
  const { status } = answer;
  const message = describe(answer);
  if (status === 429) return new Throttled(message);
  // Callers take these for "the token is dead" and "the object has changed", which a proxy cannot know.
  if ((status === 401 || status === 409) && !statusOf(answer)) {
    return new Error(
      `${message}, from a proxy or the like. Check the login that it wants, or use an address that leads to the API server itself.`,
    );
  }
  const byOurPolicy = OUR_POLICY.exec(message)?.[1];
  if (status === 403 && byOurPolicy)
    return new LacksRight(`${answer.title} got 403 from tokenwheel's policy: ${byOurPolicy}`, true);
  const admission = admissionRefusalIn(message);
  if (admission) {
    const said = message.slice(0, MAX_BEFORE_ADVICE).replace(/[.\s]*$/, '.');
    return new Refused(status, `${admission.cause}: ${said} ${admission.next}`);
  }
  const told = message.replace(/\.?$/, '.');
  if (GATEWAY_STATUSES.includes(status))
    return new Unreachable(
      `${told} Check that the API server is ready (\`kubectl get --raw /readyz\`), and any proxy before it.`,
    );
  if (status >= 500)
    return new Refused(
      status,
      `${told} Check the cluster's admission webhooks, and \`kubectl get --raw /readyz\` for etcd.`,
    );
  if (status === 403 && /User "system:(unauthenticated|anonymous)"/.test(message)) return new NotLoggedIn(message);
  // Proxies and other admission plugins answer 403 too, and no right mends those.
  if (status === 403 && /User ".*" cannot \w+ (resource|path)|attempting to grant RBAC permissions/.test(message))
    return new LacksRight(message);
  return new Refused(
    status,
    status >= 300 && status < 400 ? `${message}, a redirect, which is never followed` : message,
  );
}

/** The body of a success, which must be of this kind. Throws for any other reply. */
export function replyOf(answer: Answer, kind: string): unknown {
  if (!answer.ok) throw errorOf(answer);
  if (kindSchema.safeParse(answer.json).data?.kind !== kind) throw stranger(answer);
  return answer.json;
}
