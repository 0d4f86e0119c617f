import { afterAll, describe } from '@jest/globals';
import { openDeployment, type DeploymentOptions, type LabDeployment } from '../../lab/servers/deployment.ts';
import type { LabState } from '../../lab/servers/lab.ts';

export { eventually } from '../../lab/servers/eventually.ts';

const state = process.env.TOKENWHEEL_LAB_STATE;
const opened: LabDeployment[] = [];

afterAll(() => Promise.all(opened.map((each) => each.close())));

/** Tests that need the real servers. Where those cannot be installed they are skipped, and the run says so. */
export function describeLab(name: string, tests: () => void): void {
  (state ? describe : describe.skip)(name, tests);
}

/** This run's lab. Call it in a test or a hook. */
export function lab(): LabState {
  if (!state) throw new Error('there is no lab in this run. Put the test in describeLab().');
  return JSON.parse(state);
}

/**
 * A fresh deployment on the real servers, which other tests share: keep to its `name` and `namespace`.
 *
 *     const wheel = await deployment({ register: ['hub'] });
 *     await wheel.configure({ credentials: { ci: { clusters: '*', serviceAccountToken: { namespace: wheel.namespace, name: 'ci', create: true } } } });
 *     await wheel.run();
 *     expect(await wheel.accepts((await wheel.mirror('ci', 'hub')).kubeconfig)).toBe(true);
 */
export async function deployment(options: DeploymentOptions = {}): Promise<LabDeployment> {
  const wheel = await openDeployment(lab(), options);
  opened.push(wheel);
  return wheel;
}
