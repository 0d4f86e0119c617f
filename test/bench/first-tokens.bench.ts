import type { LabState } from '../../lab/servers/lab.ts';
import { median, type Bench } from './bench.ts';
import { ACCOUNT, AT_ONCE, postToHub, productRate, ratePerSecond, verifyAndStore, withDeployment } from './minting.ts';

function floorRate(lab: LabState, slots: number): Promise<number> {
  return withDeployment(lab, ['hub'], (wheel) =>
    ratePerSecond(slots, async (slot) => {
      const base = `/api/v1/namespaces/${wheel.namespace}`;
      const { metadata } = await postToHub(wheel, `${base}/secrets`, { metadata: { name: `anchor-${slot}` } });
      const boundObjectRef = { apiVersion: 'v1', kind: 'Secret', name: metadata.name, uid: metadata.uid };
      const { status } = await postToHub(wheel, `${base}/serviceaccounts/${ACCOUNT}/token`, {
        spec: { boundObjectRef },
      });
      await verifyAndStore(wheel, slot, status.token);
    }),
  );
}

const bench: Bench = async ({ quick, lab }) => {
  const [slots, rounds] = quick ? [20, 1] : [500, 5];
  const measured = [];
  for (let round = 0; round < rounds; round++)
    measured.push({ floor: await floorRate(await lab(), slots), product: await productRate(await lab(), slots) });
  return {
    method: `First tokens for ${slots} slots on one kube-apiserver, stored in a new moto. tokenwheel: the built \`run\`, start-up included. Floor: four raw keep-alive calls a token (anchor Secret, TokenRequest, SelfSubjectReview, CreateSecret), ${AT_ONCE} at a time. Medians of ${rounds} alternating rounds.`,
    figures: [
      { label: 'raw-call floor', value: median(measured.map(({ floor }) => floor)), unit: 'per second' },
      { label: 'tokenwheel', value: median(measured.map(({ product }) => product)), unit: 'per second' },
      {
        label: 'share',
        value: median(measured.map(({ floor, product }) => product / floor)),
        unit: 'of the floor',
      },
    ],
  };
};
export default bench;
