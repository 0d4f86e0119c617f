import type { RequestOptions } from 'node:https';
import {
  createConfiguration,
  KubeConfig,
  ServerConfiguration,
  wrapHttpLibrary,
  type ApiConstructor,
  type ApiType,
  type RequestContext,
  type ResponseContext,
} from '@kubernetes/client-node';
import { InputError } from '../shared/model/errors.ts';
import { parseKubeconfig } from '../shared/model/formats/kubeconfig.ts';
import type { MirrorReader, MirrorValue } from './cache.ts';
import { mirrorReader, type MirrorReaderOptions } from './reader.ts';

/** A mirror with `mirror.field` calls its one text `value`. */
function kubeconfigIn({ fields }: MirrorValue): string {
  const text = fields.kubeconfig ?? fields.value;
  if (typeof text !== 'string')
    throw new InputError(
      `the mirror has no kubeconfig, only ${Object.keys(fields).join(', ')}. Use mirrorReader for it.`,
    );
  // client-node would run a kubeconfig's command, and read its files.
  parseKubeconfig(text);
  return text;
}

class RotatingConfig extends KubeConfig {
  private readonly reader: MirrorReader;
  private generation: string | undefined;

  constructor(reader: MirrorReader, first: MirrorValue) {
    super();
    this.reader = reader;
    this.follow(first);
  }

  override makeApiClient<Api extends ApiType>(Client: ApiConstructor<Api>): Api {
    const first = this.server;
    const { httpApi } = createConfiguration();
    const send = async (request: RequestContext): Promise<ResponseContext> => {
      const path = request.getUrl().slice(first.length);
      const sendWith = async (value: MirrorValue): Promise<ResponseContext> => {
        this.follow(value);
        // A cluster's name can move to another address.
        request.setUrl(this.server + path);
        await this.applySecurityAuthentication(request);
        return httpApi.send(request).toPromise();
      };
      const value = await this.reader.get();
      const response = await sendWith(value);
      if (response.httpStatusCode !== 401) return response;
      // A request that was refused has had no effect, so any can be sent again.
      const newer = await this.reader.refresh(value).catch(() => value);
      return newer.generation === value.generation ? response : sendWith(newer);
    };
    return new Client(
      createConfiguration({ baseServer: new ServerConfiguration(first, {}), httpApi: wrapHttpLibrary({ send }) }),
    );
  }

  /** For watches, logs and exec. Their 401 never comes past here, so each starts with a fresh read. */
  override async applyToHTTPSOptions(options: RequestOptions): Promise<void> {
    this.follow(await this.reader.refresh().catch(() => this.reader.get()));
    await super.applyToHTTPSOptions(options);
  }

  private get server(): string {
    return this.getCurrentCluster()?.server ?? '';
  }

  private follow(value: MirrorValue): void {
    if (value.generation !== this.generation) this.loadFromString(kubeconfigIn(value));
    this.generation = value.generation;
  }
}

/** A `KubeConfig` whose clients follow every rotation of a credential, and read its mirror again after a 401. */
export async function kubeConfig(options: MirrorReaderOptions): Promise<KubeConfig> {
  const reader = mirrorReader(options);
  return new RotatingConfig(reader, await reader.get());
}
