import { decodeText } from '../../lib/text.ts';
import { SECOND } from '../../model/duration.ts';
import { messageOf } from '../../model/errors.ts';
import { serverSchema } from '../../model/names.ts';
import type { Config } from '../../ports/config.ts';
import type { StoreDeps } from '../../ports/services/deps.ts';
import type { Http } from '../../ports/services/http.ts';
import type { SecretStore } from '../../ports/services/secrets.ts';
import { bodyOf } from './formats.ts';
import type { Notice } from './text.ts';

// A hook's URL is a secret value, its host included. So no error here quotes the URL, the client or the reply.

export type NoticePorts = StoreDeps & { secrets: Pick<SecretStore, 'read'>; http: Http };

export type Hook = Config['notify'][number];

const PATIENCE = 10 * SECOND;

const TEAMS_WORKFLOW = /\/workflows\/\w+\/triggers\/manual\/paths\/invoke/;

export async function readHookUrl({ secrets }: Pick<NoticePorts, 'secrets'>, secret: string): Promise<string> {
  const value = await secrets.read(secret);
  if (!value) throw new Error(`the secret ${secret} does not exist. Create it, with the webhook's URL as its text.`);
  const url = decodeText(value.bytes).trim();
  if (/^https:\/\/\S+$/i.test(url) && serverSchema.safeParse(url).success) return url;
  throw new Error(
    `the secret ${secret} does not hold an https URL. Store the webhook's URL as plain text, not as JSON.`,
  );
}

export async function postNotice(ports: NoticePorts, { secret, format }: Hook, notice: Notice): Promise<void> {
  const url = await readHookUrl(ports, secret);
  const hook = `the webhook in ${secret}`;
  const request = {
    url,
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(bodyOf(notice, format)),
  };
  const { status } = await ports
    .http({ method: 'POST', ...request, signal: ports.clock.timeout(PATIENCE) })
    .catch((error: unknown) => {
      throw new Error(
        messageOf(error).startsWith('TLS')
          ? `TLS to ${hook} failed. For a private authority, give the construct an extraCaFile.`
          : `${hook} did not answer. Check the URL, and the route to it.`,
      );
    });
  // Workflows answers before it reads the body, and then drops what is not a card.
  if (status === 202 && format !== 'teams' && TEAMS_WORKFLOW.test(url))
    throw new Error(`${hook} is a Microsoft Teams workflow, which posts only cards. Set format: teams.`);
  if (status < 300) return;
  if (status === 429) throw new Error(`${hook} is being sent too much (429). The notice is tried again later.`);
  if (status >= 500) throw new Error(`${hook} answered ${status}. The notice is tried again later.`);
  if (status < 400) throw new Error(`${hook} redirects (${status}), which is not followed. Store the final URL.`);
  throw new Error(`${hook} answered ${status}. Check that it has not been revoked, and that its channel exists.`);
}
