import * as z from 'zod';
import { jsonOf, parseAs } from '../../model/schema.ts';
import type { Reader } from './result.ts';

// Whom a secret's resource policy lets read it. A condition is named and not judged, so a doubt leaves a reader in. Pure.

const READ = 'secretsmanager:GetSecretValue';
const ACCOUNT = /^(?:arn:[\w-]+:iam::(\d{12}):root|(\d{12}))$/;

function oneOrMany<T>(schema: z.ZodType<T>): z.ZodType<T[]> {
  return z.union([z.array(schema), schema.transform((item) => [item])]);
}

const patterns = oneOrMany(z.string()).optional();
const principals = z
  .union([z.literal('*').transform(() => ({ AWS: ['*'] })), z.record(z.string(), oneOrMany(z.string()))])
  .transform((byKind) => Object.entries(byKind).flatMap(([kind, all]) => all.map((subject) => ({ kind, subject }))))
  .optional();
const statementSchema = z.object({
  Sid: z.string().optional(),
  Effect: z.enum(['Allow', 'Deny']),
  Principal: principals,
  NotPrincipal: principals,
  Action: patterns,
  NotAction: patterns,
  Resource: patterns,
  NotResource: patterns,
  Condition: z.record(z.string(), z.record(z.string(), z.unknown())).optional(),
});
const policySchema = z.object({ Statement: oneOrMany(statementSchema) });

type Statement = z.infer<typeof statementSchema> & { title: string };
type Principal = Pick<Reader, 'kind' | 'subject'>;

/** IAM has `?` for one character beside `*`. One row of a table for each character keeps any pattern quick. */
function matches(pattern: string, text: string): boolean {
  let reached = Array.from({ length: text.length + 1 }, (_, at) => at === 0);
  for (const sign of pattern) {
    const first = reached.indexOf(true);
    if (first < 0) return false;
    reached = reached.map((_, at, was) =>
      sign === '*' ? at >= first : was[at - 1] === true && (sign === '?' || sign === text[at - 1]),
    );
  }
  return reached[text.length] === true;
}

function covers(
  named: string[] | undefined,
  excepted: string[] | undefined,
  test: (pattern: string) => boolean,
): boolean {
  return named ? named.some(test) : !excepted?.some(test);
}

function isAboutReading({ Action, NotAction, Resource, NotResource }: Statement, arn: string): boolean {
  return (
    covers(Action, NotAction, (pattern) => matches(pattern.toLowerCase(), READ.toLowerCase())) &&
    covers(Resource, NotResource, (pattern) => matches(pattern, arn))
  );
}

function accountNamedBy({ kind, subject }: Principal): string | undefined {
  const [, inArn, bare] = (kind === 'AWS' && ACCOUNT.exec(subject)) || [];
  return inArn ?? bare;
}

/** Whether every identity that `inner` stands for is among those of `outer`. */
function takesIn(outer: Principal, inner: Principal): boolean {
  if (outer.subject === '*' || (outer.kind === inner.kind && outer.subject === inner.subject)) return true;
  const account = accountNamedBy(outer);
  return account !== undefined && account === (accountNamedBy(inner) ?? inner.subject.split(':')[4]);
}

function conditionKeys({ Condition = {} }: Statement): string[] {
  return [...new Set(Object.values(Condition).flatMap((tests) => Object.keys(tests)))];
}

/** Undefined if the policy itself certainly denies it. */
function throughOf(allow: Statement, who: Principal, denials: readonly Statement[]): string | undefined {
  const certain = (deny: Statement): boolean =>
    conditionKeys(deny).length === 0 && (deny.Principal ?? []).some((denied) => takesIn(denied, who));
  if (denials.some(certain)) return undefined;
  const possible = denials.filter(
    ({ Principal }) => Principal?.some((denied) => takesIn(denied, who) || takesIn(who, denied)) ?? true,
  );
  const keys = conditionKeys(allow);
  return [
    `resource policy, ${allow.title}`,
    accountNamedBy(who) && 'for the identities in that account whose own policies allow it',
    allow.NotPrincipal && `except ${allow.NotPrincipal.map(({ subject }) => subject).join(' and ')}`,
    keys.length > 0 && `if its condition on ${keys.join(' and ')} holds`,
    possible.length > 0 && `unless denied by ${possible.map(({ title }) => title).join(' or ')}`,
  ]
    .filter(Boolean)
    .join(', ');
}

export function readersByPolicy(secret: { name: string; arn: string }, policy: string, cluster?: string): Reader[] {
  const statements = parseAs(policySchema, jsonOf(policy), 'its resource policy')
    .Statement.map((statement, index) => ({ ...statement, title: `statement ${statement.Sid || index + 1}` }))
    .filter((statement) => isAboutReading(statement, secret.arn));
  const denials = statements.filter(({ Effect }) => Effect === 'Deny');
  const grant = { can: 'read', cluster, verbs: [READ], on: `secret ${secret.name}` } satisfies Partial<Reader>;
  return statements
    .filter(({ Effect }) => Effect === 'Allow')
    .flatMap((allow) =>
      (allow.Principal ?? [{ kind: 'AWS', subject: '*' }]).flatMap((who): Reader[] => {
        const through = throughOf(allow, who, denials);
        return through === undefined ? [] : [{ via: 'iam', ...who, ...grant, through }];
      }),
    );
}
