import { z } from 'zod';
import { Refused, Throttled, Unreachable } from '../model/errors.ts';
import type { HttpReply } from '../model/http.ts';
import { redact } from '../model/redact.ts';
import { jsonOf } from '../model/schema.ts';

const statusSchema = z.object({ message: z.string() });
const sentSchema = z
  .object({
    data: z.record(z.string(), z.string().nullable()).optional(),
    spec: z.object({ token: z.string().optional() }).optional(),
  })
  .catch({});
/** What an API server answers for a group that it does not serve. */
const UNSERVED = '404 page not found\n';
const MAX_MESSAGE_LENGTH = 400;
/** What a proxy answers for a cluster that is away. */
const GATEWAY_STATUSES: readonly number[] = [502, 503, 504];

/** An admission webhook or a hostile server may quote what it was sent. */
function secretsIn(body: unknown): (string | undefined)[] {
  const { data = {}, spec } = sentSchema.parse(body);
  const values = Object.values(data).flatMap((encoded) =>
    encoded ? [encoded, Buffer.from(encoded, 'base64').toString()] : [],
  );
  return [spec?.token, ...values.flatMap((value) => [value, JSON.stringify(value).slice(1, -1)])];
}

/** The error for a reply that is no success. It never holds the reply's body, only the message of a Status. */
export function errorOf(
  { status, body }: HttpReply,
  call: string,
  sent: { token?: string | undefined; body?: unknown },
): Error {
  const said = statusSchema.safeParse(jsonOf(body)).data?.message;
  const detail = said ? `: ${redact(said, [sent.token, ...secretsIn(sent.body)]).slice(0, MAX_MESSAGE_LENGTH)}` : '';
  const message = `${call} got ${status}${detail}`;
  if (status === 429) return new Throttled(message);
  // Only the API server's own 404 says that something is gone. A proxy's says that the cluster is.
  if (status === 404 && said === undefined && body !== UNSERVED)
    return new Unreachable(`${message} from something that is not an API server. Check the server's address and path.`);
  if (GATEWAY_STATUSES.includes(status)) return new Unreachable(message);
  if (status === 403) return new Refused(status, `${message}. \`tokenwheel rbac\` prints the rights that it needs.`);
  return new Refused(
    status,
    status >= 300 && status < 400 ? `${message}, a redirect, which is never followed` : message,
  );
}
