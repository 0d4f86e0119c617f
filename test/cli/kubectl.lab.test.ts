import { expect, test } from '@jest/globals';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { adminLogin, readKubeconfigs } from '../../cli/input/local-kubeconfig.ts';
import { proxied } from '../../cli/input/proxy-variables.ts';
import { runProgram } from '../../lab/servers/process.ts';
import { dial } from '../../shared/adapters/kube/client.ts';
import { isSameJson } from '../../shared/lib/hash.ts';
import { formatKubeconfig, loginOf, parseKubeconfig, selectContext } from '../../shared/model/formats/kubeconfig.ts';
import { SELF_REVIEW } from '../../shared/model/kube.ts';
import { Random } from '../simulation/random.ts';
import { deployment, describeLab, lab } from '../support/lab.ts';
import { drafted, variantsOf } from './kubeconfig-variants.ts';

const MIXES = 60;
/** What promise 8 keeps out of a stored kubeconfig. */
const NEVER_STORED = /runs a program|names a file|uses (as|username)/;

describeLab('kubectl and tokenwheel', () => {
  test('take each kubeconfig for the same user, by the same route, and tell its plugin the same', async () => {
    const wheel = await deployment({ table: false });
    const variants = await variantsOf(wheel);
    const told = join(wheel.folder, 'told');
    const dimensions = Object.entries(variants.dimensions).map(([part, ways]) =>
      Object.entries(ways).map(([name, edit]) => ({ name: `${part}: ${name}`, edit })),
    );
    const random = new Random(1);
    const mixes = Array.from({ length: MIXES }, () =>
      dimensions.flatMap((ways) => (random.chance(0.6) ? [random.pick(ways)] : [])),
    );
    const cases = [...dimensions.flat().map((way) => [way]), ...mixes];

    const outcomeOf = async (attempt) => {
      writeFileSync(told, '');
      const before = variants.proxied();
      try {
        const { username, uid, groups, extra } = (await attempt()).status.userInfo;
        const plugin = JSON.parse(readFileSync(told, 'utf8') || 'null');
        return { seen: { username, uid, groups, extra, plugin, proxied: variants.proxied() > before } };
      } catch (error) {
        return { error: error.message };
      }
    };
    const differences = [];
    let accepted = 0;
    for (const ways of cases) {
      const edits = ways.map(({ edit }) => edit);
      const { content, env } = drafted(wheel.clusters.edge, edits);
      const file = wheel.file('variant', content);
      const theirs = await outcomeOf(async () => {
        // KUBERNETES_MASTER keeps kubectl in the lab when a file gives it no server.
        const args = ['--kubeconfig', file, '--request-timeout=5s', 'auth', 'whoami', '-o', 'json'];
        const { stdout, stderr, code } = await runProgram(join(lab().bin, 'kubectl'), args, {
          env: { ...env, HOME: wheel.folder, KUBERNETES_MASTER: wheel.clusters.edge.server },
        });
        if (code !== 0) throw new Error(stderr);
        return JSON.parse(stdout);
      });
      const asking = (read) =>
        outcomeOf(async () => {
          const login = proxied(await read(selectContext(await readKubeconfigs(file))), env);
          return (await dial(login, AbortSignal.timeout(30_000))).ask(SELF_REVIEW, {});
        });
      const ours = {
        admin: await asking(adminLogin),
        stored: await asking((chosen) => parseKubeconfig(formatKubeconfig('it', loginOf(chosen)))),
      };
      if (theirs.seen) accepted++;
      for (const [use, { seen, error }] of Object.entries(ours)) {
        const named = [...edits.flatMap(({ refused }) => refused ?? []), ...(use === 'stored' ? [NEVER_STORED] : [])];
        const agreed = theirs.seen
          ? seen
            ? isSameJson(seen, theirs.seen)
            : named.some((message) => message.test(error))
          : !seen || edits.some(({ lenient }) => lenient);
        if (!agreed)
          differences.push(
            `${ways.map(({ name }) => name).join('; ')}: ${JSON.stringify({ kubectl: theirs, [use]: seen ?? error })}`,
          );
      }
    }
    expect(differences).toEqual([]);
    // docs/testing.md gives the first of these counts.
    expect({ variants: cases.length, accepted }).toEqual({ variants: 148, accepted: 88 });
  });
});
