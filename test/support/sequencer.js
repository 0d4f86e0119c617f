import Sequencer from '@jest/test-sequencer';

const LONGEST =
  /infra\/(package|deploy)|simulation\/(crash-points|mutants|regressions)|(join|rotation|uninstall|leaks|owed|tour|policy|trust|least-privilege|surroundings)\.lab|surface|histories/;

/** Starts the longest files first, so that none is left running alone at the end. */
export default class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).sort((a, b) => LONGEST.test(b.path) - LONGEST.test(a.path));
  }
}
