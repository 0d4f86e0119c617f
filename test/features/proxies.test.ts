import { describe, expect, test } from '@jest/globals';
import { proxyFor } from '../../cli/input/proxy-variables.ts';
import { compileStored } from '../../shared/config/compile.ts';
import { checkConfig } from '../../shared/config/load.ts';
import { loadInventory } from '../../shared/core/members/inventory.ts';
import { administratorsLabels, proxyOf } from '../../shared/core/members/proxies.ts';
import { openFleet, refreshRegistered } from '../../shared/core/members/refresh.ts';
import { addClusterAsIs } from '../../shared/features/clusters/add.ts';
import { labelCluster } from '../../shared/features/clusters/label.ts';
import { givenLogin } from '../../shared/features/clusters/make-login.ts';
import { register } from '../../shared/features/clusters/register.ts';
import { HOUR } from '../../shared/model/duration.ts';
import { parseKubeconfig } from '../../shared/model/formats/kubeconfig.ts';
import { chosenMark } from '../../shared/model/marks.ts';
import { kinds } from '../../shared/wire/kinds.ts';
import { inMemory } from '../support/memory.ts';

describe('settings.proxies', () => {
  const proxies = [
    { clusters: 'site=shop', url: 'socks5://bastion:{{labels.tunnel}}' },
    { clusters: ['named'], url: 'http://proxy:3128' },
  ];
  const { settings } = compileStored({ version: 1, settings: { proxies } }, kinds);
  const cluster = (more) => ({ name: 'a', origin: 'registered', labels: { site: 'shop', tunnel: '2001' }, ...more });

  test.each([
    ['the first match counts', { name: 'named' }, 'socks5://bastion:2001'],
    ['a former cluster goes by its name', { name: 'named@0123abcd', labels: {} }, 'http://proxy:3128'],
    ['a label that it chose selects nothing', { chosen: [chosenMark('site')] }, undefined],
    ['nor does one that was copied', { origin: 'discovered' }, undefined],
  ])('%s', (_name, more, url) => {
    expect(proxyOf(settings, cluster(more))).toBe(url);
  });

  test.each([
    { chosen: [chosenMark('tunnel')] },
    ...['', '0', '65536', '22.evil.test', '٢٢'].map((tunnel) => ({ labels: { site: 'shop', tunnel } })),
  ])('%j gives no port', (more) => {
    expect(() => proxyOf(settings, cluster(more))).toThrow('Give it tunnel=PORT');
  });

  test.each([
    'socks5://{{labels.host}}:1',
    'http://me:secret@proxy',
    'socks4://proxy',
    'http://proxy:99999',
    'http://p:1{{labels.a}}',
  ])('%s is refused', (url) => {
    expect(() => checkConfig({ version: 1, settings: { proxies: [{ clusters: '*', url }] } }, 'file', kinds)).toThrow(
      /proxies.*url/,
    );
  });

  test('what a cluster chose is kept in its secret, until an administrator sets that label', async () => {
    const { deps, context } = await inMemory({});
    const { kubeconfig } = deps.addCluster('j');
    const login = parseKubeconfig(kubeconfig);
    const inventory = await openFleet(deps);
    const application = {
      name: 'j',
      labels: { a: '1', b: '2', c: '3' },
      chosen: ['b', 'c'],
      endpoint: login.endpoint,
      seen: {},
    };
    await register(context, inventory, application, givenLogin(deps, inventory, 'j', kubeconfig));
    const trusted = async () => {
      deps.clock.advance(HOUR);
      await refreshRegistered(deps);
      return Object.keys(administratorsLabels((await loadInventory(deps)).clusters.get('j')));
    };
    expect(await trusted()).toEqual(['a']);
    await labelCluster(context, 'j', { b: '2' }, []);
    expect(await trusted()).toEqual(['a', 'b']);
    await addClusterAsIs(context, 'j', login, { c: '4' });
    expect(await trusted()).toEqual(['a', 'b', 'c']);
  });
});

test.each([
  ['example.com', 'https://example.com', false],
  ['example.com', 'https://k8s.EXAMPLE.com:6443', false],
  ['example.com', 'https://notexample.com', true],
  ['.example.com', 'https://example.com', true],
  ['a.test, *.example.com', 'https://k8s.example.com', false],
  ['example.com:6443', 'https://example.com', true],
  ['example.com:443', 'https://example.com', false],
  ['10.0.0.0/8', 'https://10.1.2.3:6443', false],
  ['10.0.0.0/8', 'https://11.1.2.3', true],
  ['10.0.0.0/99,,', 'https://10.1.2.3', true],
  ['[fd00::1]:6443', 'https://[fd00::1]:6443', false],
  ['fd00::/8', 'https://[fd00::1]', false],
  ['*', 'https://example.com', false],
  ['', 'https://127.0.0.2', false],
  ['', 'https://localhost', false],
])('with NO_PROXY=%s, %s goes through HTTPS_PROXY: %s', (NO_PROXY, address, proxied) => {
  expect(proxyFor(address, { https_proxy: 'proxy:3128', NO_PROXY })).toBe(proxied ? 'http://proxy:3128' : undefined);
});
