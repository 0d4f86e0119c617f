import { expect, test } from '@jest/globals';
import { check } from '../../shared/features/check/check.ts';
import { rotateAll } from '../../shared/features/leaks/emergency.ts';
import { sweep } from '../../shared/features/sweep/sweep.ts';
import { accessRoleName } from '../../shared/model/access.ts';
import { POLICY } from '../../shared/model/grant.ts';
import { Random } from '../simulation/random.ts';
import { describeLab, eventually } from '../support/lab.ts';
import { configurationOf } from './configurations.ts';
import { attemptsOf, furnish, notRefused, USES } from './outside.ts';
import { confinedIn } from './support.ts';

async function furnished(clusterName) {
  const wheel = await confinedIn(clusterName, USES);
  await furnish(wheel);
  return wheel;
}

describeLab('the rights of `rights: minimal`', () => {
  test('let every pass through and nothing else, for each of a row of generated configurations', async () => {
    const wheel = await furnished('edge');
    const problems = async () => (await check(wheel.deps)).clusters.flatMap((cluster) => cluster.problems);
    for (let seed = 1; seed <= 4; seed++) {
      const random = new Random(seed);
      await wheel.configure(
        configurationOf(
          wheel.at,
          (p) => random.chance(p),
          (choices) => random.pick(choices),
        ),
      );
      await wheel.add();
      await wheel.run();
      // What the last one had and this one lacks goes under the rights that are kept for that, and then those go.
      await eventually(async () => {
        const { slots, deliveries } = (await sweep(wheel.context, { confirm: true })).status;
        expect([...slots, ...deliveries].filter(({ state }) => state !== 'ready')).toEqual([]);
      });
      expect((await rotateAll(wheel.context, {})).state).toBe('done');
      await wheel.converged();
      await wheel.add();
      await eventually(async () => expect(await problems()).toEqual([]));
      expect({ seed, ...(await notRefused(await attemptsOf(wheel))) }).toEqual({ seed });
    }
  }, 400_000);

  test('need each rule of the policy, and each fact that it judges by', async () => {
    const wheel = await furnished('hub');
    await wheel.configure(
      configurationOf(
        wheel.at,
        () => true,
        ([first]) => first,
      ),
    );
    await wheel.add();
    await wheel.converged();
    const [attempts, name] = [await attemptsOf(wheel), accessRoleName(wheel.deps.deployment)];
    const { kube } = wheel.cluster;
    const { variables, validations } = (await kube.get(POLICY, { name })).spec;
    const rules = validations
      .slice(1)
      .map((rule) => [rule.expression, { variables, validations: validations.filter((other) => other !== rule) }]);
    const facts = variables
      .filter((variable) => variable.name.endsWith('Fact'))
      .map((fact) => [
        fact.name,
        {
          validations,
          variables: variables.map((other) =>
            other === fact ? { ...fact, expression: "['x'].filter(x, false)" } : other,
          ),
        },
      ]);
    expect([rules.length, facts.length]).toEqual([5, 7]);

    const letThrough = async () => Object.entries(await notRefused(attempts)).filter(([, fate]) => fate === 'allowed');
    for (const [without, spec] of [...rules, ...facts]) {
      await eventually(async () => expect(await notRefused(attempts)).toEqual({}));
      await kube.patch(POLICY, { name }, { spec });
      await eventually(async () => expect([without, await letThrough()]).not.toEqual([without, []]), {
        timeout: 60_000,
      });
      await kube.patch(POLICY, { name }, { spec: { variables, validations } });
    }
  }, 400_000);
});
