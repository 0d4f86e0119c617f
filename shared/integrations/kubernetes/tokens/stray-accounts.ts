// Anchors, accounts and bindings that bear our mark and that no slot answers for.
import pMap from 'p-map';
import * as z from 'zod';
import { groupBy } from '../../../lib/group.ts';
import {
  CLUSTER_ROLE,
  CLUSTER_ROLE_BINDING,
  type KubeObject,
  refText,
  type Resource,
  ROLE_BINDING,
  SECRET,
  SERVICE_ACCOUNT,
} from '../../../model/kube.ts';
import { ANCHOR_TYPE, MARK, ownerSelector, slotsMarkedOn } from '../../../model/marks.ts';
import { isAccessNamespace } from '../../../model/teams.ts';
import type { ClusterContext } from '../../../ports/cluster-context.ts';
import type { SlotRef } from '../../../ports/source.ts';
import { type AccountSetup, bindingsOf, subjectsSchema } from './account-objects.ts';
import type { Account } from './anchors.ts';

const roleRefSchema = z.object({ kind: z.string(), name: z.string() });

/** An anchor is owned by its account. */
function accountOf({ metadata: { namespace = '', ownerReferences } }: KubeObject): Account {
  return { namespace, name: ownerReferences?.find(({ kind }) => kind === SERVICE_ACCOUNT.kind)?.name ?? '' };
}

/** A binding as a declaration would have asked for it. */
function declaredAs(binding: KubeObject): { account: Account; declared: object }[] {
  const [subject] = subjectsSchema.safeParse(binding.subjects).data ?? [];
  const role = roleRefSchema.safeParse(binding.roleRef).data;
  const { namespace } = binding.metadata;
  if (!subject || !role) return [];
  const granted = role.kind === CLUSTER_ROLE.kind ? { clusterRole: role.name } : { role: role.name };
  return [
    {
      account: { namespace: subject.namespace, name: subject.name },
      declared: { ...granted, ...(namespace ? { namespaces: [namespace] } : { clusterWide: true }) },
    },
  ];
}

export async function strayAccounts(
  context: ClusterContext,
  known: readonly SlotRef<AccountSetup>[],
  confined: boolean,
): Promise<SlotRef[]> {
  const { kube, deployment, cluster } = context;
  const labelSelector = ownerSelector(deployment);
  const ours = async (resource: Resource, otherwise: string[] = [], fieldSelector?: string): Promise<KubeObject[]> => {
    const namespaces = confined ? ((await context.listable(resource)) ?? otherwise) : [undefined];
    const list = (namespace?: string): Promise<KubeObject[]> =>
      kube.list(resource, { namespace, labelSelector, fieldSelector });
    return (await pMap(namespaces, list, { concurrency: 16 })).flat();
  };
  const [anchors, accounts, ...bindings] = await Promise.all([
    ours(SECRET, [...new Set(known.map(({ spec }) => spec.namespace))], `type=${ANCHOR_TYPE}`),
    ours(SERVICE_ACCOUNT),
    ours(ROLE_BINDING),
    ours(CLUSTER_ROLE_BINDING),
  ]);
  const tokens = slotsMarkedOn(cluster.name, anchors, accountOf, known).map(({ credential, spec }) => ({
    credential,
    account: { namespace: '', name: '', ...spec },
  }));
  // What another name has minted for, or was told to keep, is not this name's to judge.
  const others = new Set(
    anchors
      .filter(({ metadata }) => metadata.annotations?.[MARK.cluster] !== cluster.name)
      .map((anchor) => refText(accountOf(anchor))),
  );
  const [named, bound] = [
    new Set(known.map(({ spec }) => refText(spec))),
    new Set(known.flatMap(({ spec }) => bindingsOf(context, spec).map(refText))),
  ];
  const parts: { account: Account; credential?: string; create?: true; declared?: object }[] = [
    ...tokens,
    ...[
      ...accounts
        .map(({ metadata: { namespace = '', name } }) => ({ account: { namespace, name }, create: true as const }))
        .filter(({ account }) => !named.has(refText(account))),
      ...bindings
        .flat()
        .filter(({ metadata }) => !bound.has(refText(metadata)))
        .flatMap(declaredAs),
    ].filter(({ account }) => !others.has(refText(account))),
  ];
  return [
    ...groupBy(
      parts.filter(({ account }) => !isAccessNamespace(account.namespace)),
      ({ account }) => refText(account),
    ),
  ].flatMap(([ref, own]) => {
    const spec = {
      ...own[0].account,
      create: own.some(({ create }) => create),
      bindings: own.flatMap(({ declared }) => declared ?? []),
    };
    const credentials = own.flatMap(({ credential }) => credential ?? []);
    return (credentials.length > 0 ? credentials : [`${SERVICE_ACCOUNT.kind}/${ref}`]).map((credential) => ({
      credential,
      spec,
    }));
  });
}
