import { Throttled } from '../../model/errors.ts';
import type { Http } from '../../ports/services/http.ts';
import type { Verdict } from '../../ports/source.ts';
import { USERNAME } from './api.ts';

/** Logs in as `docker login` does. That proves the login, and no right to any repository. */
export async function logIn(http: Http, host: string, password: string): Promise<Verdict> {
  const authorization = `Basic ${Buffer.from(`${USERNAME}:${password}`).toString('base64')}`;
  const { status, body } = await http({ method: 'GET', url: `https://${host}/v2/`, headers: { authorization } });
  if (status === 200) return { accepted: true };
  if (status === 429) throw new Throttled(`the registry ${host} is throttling logins`);
  if (status === 403 && /\bexpired\b/.test(body)) return { accepted: false, reason: 'it has expired' };
  // A policy may deny it from here and allow it from elsewhere, so this does not show that it is dead.
  if (status === 403) return { accepted: false, reason: `the registry ${host} denies it (403)`, logsIn: true };
  // ECR answers 400 to a password that it cannot read, such as another region's.
  if (status === 400 || status === 401)
    return { accepted: false, reason: `the registry ${host} rejects it (${status})` };
  throw new Error(`the registry ${host} answered ${status} to a login, which is neither a yes nor a no`);
}
