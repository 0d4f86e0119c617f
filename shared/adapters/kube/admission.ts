// What an API server says when admission stops a write, and what to do about it. No right of ours mends any of these.

const NAME = '([\\w.:-]{1,100})';
const QUOTA = new RegExp(`(?:exceeded quota|status unknown for quota): ${NAME}`);
const WEBHOOK_DENIAL = new RegExp(`admission webhook "${NAME}" denied`);
const WEBHOOK_FAILURE = new RegExp(`failed calling webhook "${NAME}"`);
const POLICY_DENIAL = new RegExp(`ValidatingAdmissionPolicy '${NAME}'.* denied request`);
const COMPLY = 'Meet its rule (settings.labels adds labels), or have its owner exempt tokenwheel';
const LIST_WEBHOOKS = '`kubectl get validatingwebhookconfigurations,mutatingwebhookconfigurations`';

export interface AdmissionRefusal {
  cause: string;
  next: string;
}

/** `message`: the request's path, and what the server said to it. */
export function admissionRefusalIn(message: string): AdmissionRefusal | undefined {
  const [webhook, broken, policy, quota] = [WEBHOOK_DENIAL, WEBHOOK_FAILURE, POLICY_DENIAL, QUOTA].map(
    (pattern) => pattern.exec(message)?.[1],
  );
  if (webhook) return { cause: 'an admission webhook refuses the write', next: `${COMPLY}.` };
  if (broken) {
    const next = `Bring its service back, or remove it: see ${LIST_WEBHOOKS}.`;
    return { cause: 'an admission webhook does not answer', next };
  }
  if (policy) {
    const next = `${COMPLY}: see \`kubectl get validatingadmissionpolicy ${policy} -o yaml\`.`;
    return { cause: 'an admission policy refuses the write', next };
  }
  if (!quota) return undefined;
  const namespace = /\/namespaces\/([a-z0-9-]+)\//.exec(message)?.[1];
  const look = `\`kubectl get resourcequota ${quota}${namespace ? ` -n ${namespace}` : ''}\``;
  return message.includes('exceeded quota')
    ? { cause: 'a ResourceQuota is used up', next: `Raise it, or delete what is not needed: see ${look}.` }
    : { cause: 'a ResourceQuota has no status yet', next: `Check that kube-controller-manager runs: see ${look}.` };
}
