import { type Adopted, CREW_LIMITS, GARAGE, KUBECONFIGS, MAP_ENTRY } from './scenery.ts';
import { asTyped } from './typos.ts';

// A history is plain data: all that is needed to play it again, and what shrinking cuts down.

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;

export const REMOVE_AFTER = 20 * MINUTE;
/** A killed `clusters add` is called off after this long. */
export const LONGEST_ADD = 15 * MINUTE;
export const MAX_SKEW = 30 * SECOND;
export const MAX_LATENESS = MINUTE;

/** What a history's deployment is set to, and how often each lasting fault strikes a call. */
export interface Climate {
  settle: number;
  resync: number;
  stale: number;
  throttled: number;
  flaky: number;
}

export const USUAL_CLIMATE: Climate = {
  settle: 5 * MINUTE,
  resync: 30 * MINUTE,
  stale: 0.6,
  throttled: 0.12,
  flaky: 0.06,
};

/** The design assumes that two clocks apart, a late write and a stale read add up to no more than `settle`. */
export function stalenessOf({ settle }: Climate): number {
  return settle - 2 * MAX_SKEW - MAX_LATENESS;
}

export type Selector = '*' | `env=${string}` | string[];
export type Labels = Readonly<Record<string, string>>;

export interface Credential {
  clusters?: Selector;
  serviceAccountToken?: {
    namespace: string;
    name: string;
    create: true;
    bindings?: { clusterRole: string; namespaces: string[] }[];
    audiences?: string[];
  };
  garageAdminToken?: object;
  fleetRegistrationToken?: { namespace: string };
  bootstrapToken?: object;
  ecrLogin?: { region: string; roleArn: string };
  kubernetesSecret?: { namespace: string; name: string };
  secretsManager?: { name: string };
  ttl?: string;
  renewAt?: string;
  /** Always in minutes. */
  overlap?: string;
  mirror?: {
    name?: string;
    field?: string;
    tags?: Record<string, string>;
    replicas?: { region: string }[];
    import?: boolean;
  };
}

export interface Delivery {
  from: string;
  clusters?: Selector;
  metadata: { namespace?: string; name: string };
  /** Instead of a namespace: a label's key, or a glob that matches every team's namespace. */
  namespaces?: string | string[];
  immutable?: boolean;
  restart?: string[];
  import?: boolean;
}

/** A slip in one declaration. In `clusters` it is in a cluster's name or in a label's value. */
export interface Typo {
  name: string;
  in: 'role' | 'namespace' | 'clusters';
}

/** The part of the configuration language that histories use. */
export interface Document {
  maxRemovals: number;
  credentials: Record<string, Credential>;
  secrets: Record<string, Delivery>;
  /** Where the credential `tls` becomes a certificate, if it is declared. */
  certificateIn?: string | undefined;
  /** The clusters of the team `crew`, whose entries are those named after it. */
  crew?: Selector | undefined;
  rights?: 'minimal' | undefined;
  /** The rest says what was meant. */
  typo?: Typo | undefined;
}

export type Effect =
  | 'crashBefore'
  | 'crashAfter'
  | 'stallBefore'
  | 'stallAfter'
  | 'lostRequest'
  | 'lostReply'
  | 'lateLanding'
  | 'throttle';

/** Springs once, on a call to come. */
export interface Trap {
  do: 'trap';
  /** A call's name or the start of one, such as `secrets.promote` or `kube`; or `write`. */
  on: string;
  /** A text that its arguments must hold. */
  holding?: string | undefined;
  /** The command that makes the call. */
  by?: string | undefined;
  /** How many such calls pass first. */
  skip: number;
  effect: Effect;
  lasts?: number;
}

export type Weather = 'staleReads' | 'skew' | 'badQueue' | 'throttling' | 'flakyNetwork' | 'shortLists' | 'noSchedule';
export type Ailment = 'down' | 'slow' | 'issuingDuds' | 'readOnly' | 'fleetStalled';

export interface SlotName {
  credential: string;
  cluster: string;
}

export type Command = 'rotate' | 'force' | 'revokeNow' | 'rollback' | 'revoke' | 'pause' | 'resume';
export type SlotTampering =
  | 'deleteMark'
  | 'invalidateValue'
  | 'deleteAccount'
  | 'replaceAccount'
  | 'changeSource'
  | 'emptySource'
  | 'expireSource'
  | 'deleteMirror'
  | 'destroyMirror'
  | 'overwriteMirror'
  | 'squatMirror';
export type Renewable = 'authority' | 'signingKey';
export type ObjectTampering = 'deleteObject' | 'editObject' | 'squatObject';

export type FleetAction =
  /** `elsewhere`: the name goes to its second twin. `oversized`: the context is too large to store. `many`: by `--all-contexts`. */
  | {
      do: 'add';
      cluster: string;
      asIs: boolean;
      labels: Labels;
      elsewhere?: boolean;
      oversized?: boolean;
      many?: boolean;
    }
  | { do: 'join'; cluster: string; labels: Labels }
  | { do: 'label'; cluster: string; set: Labels; unset: string[] }
  /** `formerOnly`: just the cluster that the name has moved away from. */
  | { do: 'remove'; cluster: string; how?: 'keep' | 'abandon'; formerOnly?: boolean }
  | { do: 'uninstall'; how?: 'keep' | 'abandon' };

/** Another tool edits a kubeconfig secret. `register` also points one that exists at a twin. */
export type RegistrationEdit =
  | { do: 'register'; cluster: string; labels: Labels; elsewhere?: boolean }
  | { do: 'retag'; cluster: string; set: Labels; unset: string[] }
  | { do: 'deregister'; cluster: string };

export type Action =
  | Trap
  | FleetAction
  | RegistrationEdit
  /** The team is given other clusters. */
  | { do: 'limit'; clusters: Selector }
  /** `repeat`: each change to the fleet that has not been seen to end is tried again. */
  | { do: 'apply' | 'loseTable' | 'resync' | 'run' | 'emergency' | 'repeat' }
  /** The same configuration is applied with this typo, or with none. */
  | { do: 'type'; typo: Typo | undefined }
  /** tokenwheel's own role loses its rights over a resource. */
  | { do: 'withhold'; cluster: string; resource: string; lasts: number }
  | { do: 'wait'; lasts?: number }
  | { do: 'sweep'; confirm: boolean }
  | { do: 'weather'; kind: Weather; lasts: number }
  | { do: 'ail'; kind: Ailment; cluster: string; lasts: number }
  /** `steal`: someone mints by hand with tokenwheel's stored login. */
  | { do: 'rebuild' | 'rotateAccess' | 'depart' | 'steal'; cluster: string }
  /** `begin`: both the old and the new count. `finish`: only the new does. Whatever has begun is finished once all has converged. */
  | { do: 'renew'; what: Renewable; phase: 'begin' | 'finish'; cluster: string }
  | { do: 'backUp'; cluster: string }
  /** From the last backup: the namespace `apps`, with new UIDs, or all of etcd. */
  | { do: 'restore'; what: 'namespace' | 'etcd'; cluster: string }
  /** In every cluster, a team's namespace comes to exist with its label or without, or (null) is deleted. */
  | { do: 'namespace'; name: string; to: boolean | null }
  | { do: 'deleteAdopted'; adopted: Adopted }
  | { do: 'edit'; section: 'credentials'; name: string; value: Credential | null }
  | { do: 'edit'; section: 'secrets'; name: string; value: Delivery | null }
  /** `local`: the command does the passes itself, as the command line does. Otherwise it leaves them to the functions. */
  | (SlotName & { do: Command; local: boolean })
  | (SlotName & { do: SlotTampering })
  /** `message`: the same number again is a sender's retry. */
  | (SlotName & { do: 'webhook'; revokeNow: boolean; message: number })
  /** What `trace --revoke` asks for: the end of one published value, counted back from the latest. */
  | (SlotName & { do: 'revokeOne'; back: number })
  | { do: ObjectTampering; nth: number };

/** `after`: the time since the step before. */
export type Step = Action & { after: number };

export const FINDERS = ['clusterApi', 'fleet', 'argoCd', 'eks'] as const;

export interface Member {
  name: string;
  /** Registered with someone's identity or with tokenwheel's own; in the configuration; or else discovered. */
  access: 'asIs' | 'own' | 'configured' | 'keyless' | (typeof FINDERS)[number];
  labels?: Labels | undefined;

  leaving?: boolean | undefined;
  /** It has a certificate authority of its own. */
  private?: boolean | undefined;
}

export function isRegistered({ access }: Member): boolean {
  return access === 'own' || access === 'asIs';
}

export function isDiscovered({ access }: Member): boolean {
  return FINDERS.some((kind) => kind === access);
}

/** What finders can find. */
export interface Census {
  clusters: Member[];
  adopted: Adopted[];
  /** How many of Fleet's registrations in the hub are there to be swept. */
  spent?: number | undefined;
  /** The teams' namespaces that exist, and whether each has its label. */
  teams?: Readonly<Record<string, boolean>> | undefined;
  /** An uninstall is under way. */
  closing?: boolean | undefined;
}

export interface History extends Census {
  seed: number;
  document: Document;
  steps: Step[];
  climate?: Climate | undefined;
  /** Nobody repeats a change to the fleet that failed, unless a step says so. */
  careless?: boolean | undefined;
  /** A cluster that never comes back, which must not keep the others from converging. */
  staysDown?: string | undefined;
  /** What is tried once all has converged. */
  epilogue?: 'idle' | 'loseTable' | undefined;
}

export function edited(document: Document, edit: Extract<Action, { do: 'edit' }>): Document {
  const entries = Object.entries({ ...document[edit.section], [edit.name]: edit.value });
  const next = {
    ...document,
    typo: undefined,
    [edit.section]: Object.fromEntries(entries.filter(([, value]) => value)),
  };
  const filled = Object.entries(next.secrets).filter(([, { from, clusters }]) => {
    const source = next.credentials[from];
    return source && (clusters ?? source.clusters);
  });
  return { ...next, secrets: Object.fromEntries(filled) };
}

/** As `apply` takes it. */
export function configurationOf(
  document: Document,
  { clusters, adopted, spent, climate = USUAL_CLIMATE }: History,
): object {
  const { maxRemovals, certificateIn, crew, rights, ...sections } = asTyped(document);
  const settings = {
    resync: `${climate.resync}ms`,
    // At its default, these checks would be most of each history.
    namespaceResync: `${climate.resync / 2}ms`,
    join: true,
    settle: `${climate.settle}ms`,
    minInterval: '6m',
    accessTtl: '8h',
    removeAfter: `${REMOVE_AFTER}ms`,
    maxRemovals,
    rights,
    allowedServers: ['https://*.invalid'],
  };
  const discover = [...new Set(clusters.filter(isDiscovered).map(({ access }) => access))].map((kind) =>
    kind === 'eks' ? { kind, regions: ['us-east-1'] } : { kind, cluster: 'hub', namespaces: ['default'] },
  );
  const configured = clusters.flatMap(({ name, access, labels }) => {
    if (access === 'keyless') return [[name, { labels, awsIdentity: { server: `https://${name}.invalid` } }]];
    return access === 'configured' ? [[name, { labels, kubeconfigSecret: KUBECONFIGS + name }]] : [];
  });
  const adopt = adopted.flatMap((name): object[] =>
    name.startsWith('Garage')
      ? [{ kind: 'GarageAdminToken', clusters: ['hub'], mode: 'manage', overlap: '0m', ...GARAGE }]
      : ['ClusterRegistrationToken', 'ClusterRegistration', 'CertificateManagerCertificate'].map((kind) => ({
          kind,
          clusters: ['hub'],
        })),
  );
  if (spent) adopt.push({ kind: 'ClusterRegistration', clusters: ['hub'], sweep: true });
  const site = {
    from: 'tls',
    clusters: [certificateIn],
    namespace: MAP_ENTRY.namespace,
    projectRef: { external: 'projects/demo' },
    mapEntries: [MAP_ENTRY.name],
  };
  const certificates = certificateIn && sections.credentials.tls ? { site } : {};
  const webhooks = { ci: { secret: 'hook-key', allow: ['rotate', 'revokeNow'] } };
  const teams = crew ? { crew: { ...CREW_LIMITS, clusters: crew } } : undefined;
  return {
    version: 1,
    settings,
    clusters: Object.fromEntries(configured),
    teams,
    webhooks,
    ...sections,
    certificates,
    discover,
    adopt,
  };
}

export function describe({ steps, ...setting }: History): string {
  return [JSON.stringify(setting), ...steps.map((step) => `  ${JSON.stringify(step)}`)].join('\n');
}
