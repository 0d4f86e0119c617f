import { beforeAll, describe } from '@jest/globals';
import { describeLab } from './lab.ts';

/** Runs the same tests on an in-memory twin and on the adapter that it stands for. Each fills `subject` before they run. */
export function contract(name, { twin, real }, tests) {
  const suite = (open) => () => {
    const subject = {};
    beforeAll(async () => void Object.assign(subject, await open()));
    tests(subject);
  };
  describe(`${name}, in memory`, suite(twin));
  describeLab(`${name}, in the lab`, suite(real));
}
