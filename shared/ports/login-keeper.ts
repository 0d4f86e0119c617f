import type { Login } from '../model/cluster.ts';
import type { KubeObject } from '../model/kube.ts';
import type { Settings } from '../model/settings.ts';
import type { LoginReaders } from './connector.ts';

/** What a tool's Secret says of a cluster. None of it has been checked, and `token` is a secret value. */
export interface KeptLogin {
  name: string | undefined;
  server: string;
  /** It leads to the cluster that holds the Secret. */
  local: boolean;
  /** Undefined if the tool logs in by other means. */
  token: string | undefined;
}

/** A tool that keeps a Secret for each cluster that it manages. `audit` reads those, and `migrate` has them rotated. */
export interface LoginKeeper {
  /** What `migrate` calls it. */
  readonly name: string;
  readonly title: string;
  /** Where it usually runs. */
  readonly namespace: string;
  /** What marks its Secrets. */
  readonly label: { key: string; value: string };
  /** Throws `InputError` if the Secret is not in the tool's layout. */
  read(secret: KubeObject): KeptLogin;
  /** The Secret's login. Throws `InputError` if it leads where the settings do not allow. */
  allowedLogin(secret: KubeObject, readers: LoginReaders, settings: Settings): Login;
  /** The delivery that renews only the token in this Secret, and can make it again, less its `from` and `clusters`. */
  deliveryFor(secret: KubeObject): { section: string; spec: object };
}
