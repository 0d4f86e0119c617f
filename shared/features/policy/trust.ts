import { InputError } from '../../model/errors.ts';
import type { FormatArn, IamStatement } from '../../ports/integration.ts';

// Which CI jobs may assume a role, by the subject of their OIDC token.

export interface Pipelines {
  /** `OWNER/REPO[:ENVIRONMENT]`, or `OWNER/REPO:refs/...`. */
  github?: string | undefined;
  /** `[https://HOST/]GROUP/PROJECT[:BRANCH]`, or `GROUP/PROJECT:refs/...`. The project's id may stand for its path. */
  gitlab?: string | undefined;
}

export interface Trust {
  /** The ARN of the issuer's identity provider in IAM. */
  provider: string;
  subject: string;
  conditions: NonNullable<IamStatement['conditions']>;
  /** What else must hold for this to let in the right jobs. */
  notes: string[];
}

type Claim = Pick<Trust, 'subject' | 'notes'> & { issuer: string };

const AUDIENCE = 'sts.amazonaws.com';
const DEFAULT_REF = 'refs/heads/main';
const GITHUB = /^(?<repo>[\w-]+(?<ids>@\d+)?\/[\w.-]+(?<repoId>@\d+)?)(?::(?<scope>.*))?$/;
const GITLAB = /^(?:https:\/\/(?<host>[a-z\d.-]+)\/)?(?<project>\d+|[\w.-]+(?:\/[\w.-]+)+)(?::(?<scope>.*))?$/;
/** No `$` or `?`, which IAM would read as a variable or a wildcard. */
const REF = /^refs\/(?<type>heads|tags)\/(?<name>[^\s\p{C}$?:~^[\\]+)$/u;
const ENVIRONMENT = /^[^\p{C}$?*]{1,255}$/u;

function refOf(ref: string): { type: string; name: string; notes: string[] } {
  const { type, name } = REF.exec(ref)?.groups ?? {};
  if (!type || !name)
    throw new InputError(`"${ref}" is not a branch or a tag. Write one such as refs/heads/main or refs/tags/v*.`);
  const what = type === 'heads' ? 'branch' : 'tag';
  return { type: what, name, notes: [`Whoever can push the ${what} ${name} gets this role, so protect it.`] };
}

function githubClaim(given: string): Claim {
  const { repo, ids, repoId, scope = DEFAULT_REF } = GITHUB.exec(given)?.groups ?? {};
  if (!repo || repo.endsWith('.git') || !ids !== !repoId) {
    throw new InputError(
      `"${given}" is not a GitHub repository. Write OWNER/REPO or OWNER@ID/REPO@ID, and then :ENVIRONMENT if the job has one.`,
    );
  }
  const issuer = 'token.actions.githubusercontent.com';
  const byName = ids
    ? []
    : ['If the repository has immutable subjects, as those made since July 2026 do, write it as OWNER@ID/REPO@ID.'];
  if (scope.startsWith('refs/'))
    return { issuer, subject: `repo:${repo}:ref:${scope}`, notes: [...refOf(scope).notes, ...byName] };
  if (scope === 'pull_request') {
    throw new InputError(
      'a pull_request job runs whatever its author wrote, so it gets no role. Name an environment that only your default branch may use.',
    );
  }
  if (!ENVIRONMENT.test(scope) || /^(environment|ref):/.test(scope))
    throw new InputError(`"${scope}" is not an environment. Write just its name, or a ref such as refs/heads/main.`);
  const limit = `Any job that names the environment ${scope} gets this role, so limit its deployment branches. GitHub Free cannot in a private repository: name a branch there instead.`;
  return { issuer, subject: `repo:${repo}:environment:${scope.replaceAll(':', '%3A')}`, notes: [limit, ...byName] };
}

function gitlabClaim(given: string): Claim {
  const { host = 'gitlab.com', project, scope = DEFAULT_REF } = GITLAB.exec(given)?.groups ?? {};
  if (!project || project.endsWith('.git')) {
    throw new InputError(
      `"${given}" is not a GitLab project. Write GROUP/PROJECT[:BRANCH] or ID[:BRANCH], after https://HOST/ if you host it yourself.`,
    );
  }
  const { type, name, notes } = refOf(scope.startsWith('refs/') ? scope : `refs/heads/${scope}`);
  const byId = 'ci_id_token_sub_claim_components to project_id, ref_type and ref';
  const [claim, note] = project.includes('/')
    ? [
        'project_path',
        `GitLab gives no ID token for a path that another project once had. Then set ${byId}, and give the project's id here.`,
      ]
    : ['project_id', `This takes the project's id as its subject, so set its ${byId}.`];
  return { issuer: host, subject: `${claim}:${project}:ref_type:${type}:ref:${name}`, notes: [...notes, note] };
}

/** One for each CI service that is named. A `*` can stand only in a branch or a tag, never in a repository. */
export function trustsOf(arn: FormatArn, { github, gitlab }: Pipelines): Trust[] {
  const claims = [
    ...(github === undefined ? [] : [githubClaim(github)]),
    ...(gitlab === undefined ? [] : [gitlabClaim(gitlab)]),
  ];
  return claims.map(({ issuer, subject, notes }) => {
    const [audience, who] = [{ [`${issuer}:aud`]: AUDIENCE }, { [`${issuer}:sub`]: subject }];
    const conditions: Trust['conditions'] = subject.includes('*')
      ? { StringEquals: audience, StringLike: who }
      : { StringEquals: { ...audience, ...who } };
    const provider = arn({ service: 'iam', region: '', resource: `oidc-provider/${issuer}` });
    return { provider, subject, conditions, notes };
  });
}
