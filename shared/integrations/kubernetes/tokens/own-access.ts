import * as z from 'zod';
import { formatKubeconfig } from '../../../model/formats/kubeconfig.ts';
import { accessAccount } from '../../../model/names.ts';
import type { RevocableMinter } from '../../../ports/source.ts';
import {
  findAnchor,
  identifyToken,
  listAnchors,
  mintingPermissions,
  mintToken,
  rehearseToken,
  revokeAnchor,
  signingKeyOf,
} from './anchors.ts';
import { verifyToken } from './bearer.ts';

/** tokenwheel's own way into a cluster. Its kubeconfig holds the address that we use, not the one that consumers get. */
export const ownAccess: RevocableMinter<object> = {
  kind: 'ownAccess',
  schema: z.object({}),
  fields: ['kubeconfig'],
  secretFields: ['kubeconfig'],

  permissions: (_spec, deployment, ttl) => mintingPermissions(accessAccount(deployment), ttl),

  async mint(context, { credential }, order) {
    const { token, ...granted } = await mintToken(context, credential, accessAccount(context.deployment), order);
    return {
      ...granted,
      fields: { kubeconfig: formatKubeconfig(context.cluster.name, { endpoint: context.endpoint, token }) },
    };
  },

  async list(context, { credential }) {
    const marks = await listAnchors(context, credential, accessAccount(context.deployment));
    // The first token is minted before there is a declaration, so it has no fingerprint to differ from one.
    return marks.map((mark) => ({ ...mark, fingerprint: mark.fingerprint || undefined }));
  },

  rehearse: (context, { credential }, order) =>
    rehearseToken(context, credential, accessAccount(context.deployment), order),
  find: (context, _slot, { generation }) => findAnchor(context, accessAccount(context.deployment), generation),
  verify: (context, _slot, fields) => verifyToken(context, fields, []),
  revoke: (context, _slot, mark) => revokeAnchor(context, accessAccount(context.deployment), mark),
  identify: identifyToken,
  signingKey: (context, _slot, generation) => signingKeyOf(context, accessAccount(context.deployment), generation),
};
