// Under `rights: minimal`: whether a cluster confines the login as it should, and no further.
import pMap from 'p-map';
import * as z from 'zod';
import { grantAdvice } from '../../core/members/confinement.ts';
import type { PassReader } from '../../core/pass/roles.ts';
import type { ReadonlyState } from '../../core/store/state.ts';
import { askable, deniedRights } from '../../core/wanted/rights.ts';
import { matchesGlob } from '../../lib/glob.ts';
import { isSameJson } from '../../lib/hash.ts';
import { accessRoleName, holderOf, homeNamespace } from '../../model/access.ts';
import type { Cluster } from '../../model/cluster.ts';
import { LacksRight } from '../../model/errors.ts';
import { placesIn, POLICY, POLICY_BINDING, type StoredGrant } from '../../model/grant.ts';
import { ACCESS_REVIEW, NAMESPACE, permission, type Resource, SECRET } from '../../model/kube.ts';
import { helperLabels } from '../../model/marks.ts';
import { firstPhraseOf, phrasesOf } from '../../model/right-phrases.ts';
import { beyond, distinct, inRbacTerms, isGlob, type Right, rightsOf } from '../../model/rights.ts';
import { parseAs } from '../../model/schema.ts';
import { accessObjects, ownRights } from '../rights/access-objects.ts';
import { rightsFor } from '../rights/wanted.ts';

const RULES_REVIEW: Resource = { ...ACCESS_REVIEW, kind: 'SelfSubjectRulesReview', plural: 'selfsubjectrulesreviews' };
/** Each is one call. */
const MOST_NAMESPACES = 200;

const list = z.array(z.string());
const ruleSchema = z.object({ verbs: list, apiGroups: list, resources: list, resourceNames: list.optional() });
const rulesSchema = z.object({ status: z.object({ resourceRules: z.array(ruleSchema).nullable() }) });

/** Clusters let everyone who is logged in ask about themselves, and read a few things that are no secret. */
function matters({ apiGroup, resource, verb }: Right): boolean {
  if (resource.startsWith('selfsubject') || apiGroup.endsWith('.openshift.io')) return false;
  return !['get', 'list', 'watch'].includes(verb) || resource === SECRET.plural || resource === '*';
}

async function namespacesToReview({ context, deps }: PassReader, grant: StoredGrant): Promise<string[]> {
  const places = placesIn(deps.deployment, grant);
  const listed = (await context.may(permission(NAMESPACE, ['list']))) ? await context.kube.list(NAMESPACE) : [];
  const usual = [homeNamespace(deps.deployment, holderOf(grant.subject)), 'kube-system', 'default'];
  const all = [...usual, ...places.filter((place) => !isGlob(place)), ...listed.map(({ metadata }) => metadata.name)];
  return [...new Set(all)].slice(0, MOST_NAMESPACES);
}

/** What other roles, or edits of ours, let it do. An authorizer besides RBAC lists no rules, so the worst is also asked. */
async function heldBeyond(pass: PassReader, grant: StoredGrant): Promise<Right[]> {
  const { context, deps } = pass;
  const granted = inRbacTerms([...grant.rights, ...ownRights(deps.deployment, grant)]);
  const heldIn = async (namespace: string): Promise<Right[]> => {
    const reply = await context.kube.ask(RULES_REVIEW, { spec: { namespace } });
    return (parseAs(rulesSchema, reply, 'the reply to a rules review').status.resourceRules ?? []).flatMap(
      ({ apiGroups, resources, ...rule }) =>
        rightsOf(
          apiGroups.flatMap((apiGroup) => resources.map((resource) => ({ ...rule, namespace, apiGroup, resource }))),
        ),
    );
  };
  const worst = beyond(granted, rightsOf([permission(SECRET, ['get', 'list']), permission(POLICY, ['delete'])]));
  const [listed, denied] = await Promise.all([
    pMap(await namespacesToReview(pass, grant), heldIn, { concurrency: 8 }),
    deniedRights(context, worst),
  ]);
  return distinct([
    ...worst.filter((right) => !denied.includes(right)),
    ...beyond(granted, listed.flat().filter(matters)),
  ]);
}

/** What is wrong with the policy, if anything. */
async function policyFault({ context, deps, settings }: PassReader, grant: StoredGrant): Promise<string | undefined> {
  const { guard } = accessObjects(deps, grant.subject, grant.rights);
  const { name } = grant.policy.metadata;
  const binding = await context.kube.get(POLICY_BINDING, { name }).catch((error: unknown) => {
    if (!(error instanceof LacksRight)) throw error;
    return null;
  });
  if (binding === null)
    return `the ${POLICY.kind} ${name} is left over beside other roles (under full rights, delete it)`;
  if (!binding) return `the ${POLICY_BINDING.kind} ${name} is gone`;
  if (
    !isSameJson(binding.spec, guard?.binding.manifest.spec) ||
    !isSameJson(grant.policy.spec, guard?.policy.manifest.spec)
  )
    return `the ${POLICY.kind} ${name} or its binding has been edited, or is from another version of tokenwheel`;
  const labels = helperLabels(deps.deployment, 'probe', settings.labels);
  const metadata = {
    namespace: homeNamespace(deps.deployment, holderOf(grant.subject)),
    name: `${name}-probe`,
    labels,
  };
  const type = 'kubernetes.io/service-account-token';
  const annotations = { 'kubernetes.io/service-account.name': metadata.name };
  return context.kube
    .dryRun()
    .create(SECRET, { metadata: { ...metadata, annotations }, type })
    .then(
      () => `the API server does not enforce the ${POLICY.kind} ${name}`,
      (error: unknown) => {
        if (!(error instanceof LacksRight)) throw error;
        return undefined;
      },
    );
}

export interface Verdicts {
  /** Each with its fix. */
  lacking: string[];
  excess: string[];
  /** How many rights were compared. */
  rights: number;
}

export async function judgeGrant(
  pass: PassReader,
  cluster: Cluster,
  grant: StoredGrant,
  states: ReadonlyMap<string, ReadonlyState>,
): Promise<Verdicts> {
  const { deps, inventory, name, context, settings } = pass;
  const holder = holderOf(grant.subject);
  const wanted = rightsFor(deps, inventory, states, { name, holder });
  const home = homeNamespace(deps.deployment, holder);
  const bound = grant.rights.filter(({ namespace = home }) => matchesGlob(home, namespace));
  const lacking = [...beyond(grant.rights, wanted), ...(await deniedRights(context, askable(bound)))];
  const advice = grantAdvice(cluster, grant);
  const verdicts = {
    lacking: phrasesOf(lacking).map((phrase) => `it may not ${phrase}. ${advice}`),
    rights: wanted.length,
  };
  const [fault, others] = await Promise.all([
    policyFault(pass, grant),
    settings.rights === 'minimal' ? heldBeyond(pass, grant) : [],
  ]);
  const unneeded = settings.rights === 'minimal' ? beyond(wanted, grant.rights) : [];
  const excess = [
    fault && `${fault}, so its login may do too much. ${advice}`,
    unneeded.length > 0 && `it may ${firstPhraseOf(unneeded)}, which the configuration does not need. ${advice}`,
    others.length > 0 &&
      `it may ${firstPhraseOf(others)}, which tokenwheel did not ask for. Delete the binding or access policy that gives that. If one of its own roles was edited: ${advice}`,
  ];
  return { ...verdicts, excess: excess.flatMap((text) => text || []) };
}

/** For a cluster that should have a grant, and has none. */
export function unconfinedText({ deps, connection }: PassReader, cluster: Cluster): string {
  const holder = connection?.confinement?.holder;
  const add = `\`tokenwheel clusters add ${cluster.name}\` with an administrator's kubeconfig`;
  if (holder)
    return `settings.rights is minimal, but there is no ${POLICY.kind} ${accessRoleName(deps.deployment, holder)} that it may read, so its login may do too much. Run ${add}, or apply what \`tokenwheel rbac ${cluster.name}\` prints.`;
  const fix = cluster.origin === 'configured' ? `Take it out of \`clusters\`, and run ${add}` : `Run ${add}`;
  return `settings.rights is minimal, but it is reached with an identity that is not tokenwheel's own, which nothing confines. ${fix}.`;
}
