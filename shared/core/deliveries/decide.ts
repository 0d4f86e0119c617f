import type { Stamp } from '../../model/delivery.ts';
import type { Inspection } from '../../ports/delivery.ts';
import type { DeliveryRecord, SlotRecord } from '../store/records.ts';
import { announced, awaitsAcceptedValue, isContested } from '../store/slot-record.ts';
import type { WantedDelivery } from '../wanted/deliveries.ts';
import type { Owner } from './owner.ts';

/** All that a decision about one delivery rests on. */
export interface DeliveryView {
  delivery: WantedDelivery;
  record: DeliveryRecord | undefined;
  /** The record of the slot that fills it. */
  source: SlotRecord | undefined;
  inspection: Inspection;
  /** Another name of this cluster that keeps up its objects. */
  owner?: Owner | undefined;
}

export interface DeliveryStep {
  /** `settle` follows a write, and is all there is to do when the objects are as they should be. */
  do: 'write' | 'settle' | 'yield' | 'wait' | 'fail';
  reason: string;
}

type Check = (view: DeliveryView, moment: { now: number; settle: number }) => DeliveryStep | undefined;

export function stampOf(source: SlotRecord | undefined): Stamp | undefined {
  const current = source?.current;
  return current && { arn: current.arn, number: current.number, generation: current.generation };
}

export function sameStamp(a: Stamp | undefined, b: Stamp | undefined): boolean {
  return a?.arn === b?.arn && a?.number === b?.number && a?.generation === b?.generation;
}

export function deliveredAs(owner: string): string {
  return `this cluster is also in the fleet as ${owner}, and the object is kept up under that name until it is removed`;
}

const checks: Record<string, Check> = {
  ownedElsewhere: ({ owner }) => owner && { do: 'yield', reason: deliveredAs(owner.name) },

  aheadOfRecord({ inspection: { holds }, source, record }, { now, settle }) {
    const current = source?.current;
    if (!holds || !source || !current) return undefined;
    // A publication that is still open may have made the mirror anew.
    const isComparable =
      holds.arn === current.arn || announced(source).some(({ generation }) => generation === holds.generation);
    // Safeguard: a delivery never goes back.
    if (!isComparable || holds.number <= current.number) return undefined;
    const reason = 'it holds a later publication than its slot has on record';
    if (now - (record?.waiting?.since ?? now) <= settle) return { do: 'wait', reason };
    return { do: 'fail', reason: `${reason}, and a delivery never goes back. Delete the object to have it made anew.` };
  },

  // Otherwise the name's new cluster would be handed a token for the one before.
  formersValue: ({ inspection: { holds }, source }) =>
    source?.current?.former === undefined || sameStamp(holds, stampOf(source))
      ? undefined
      : { do: 'wait', reason: `waiting for a value from the cluster that has replaced ${source.current.former}` },

  // A kept mirror may hold the token of a cluster that had this name before.
  refusedValue: ({ inspection: { holds }, source }) =>
    source && (awaitsAcceptedValue(source) || isContested(source)) && !sameStamp(holds, stampOf(source))
      ? { do: 'wait', reason: 'waiting for a value that its source accepts' }
      : undefined,

  behind: ({ inspection: { holds, drift }, source }) =>
    sameStamp(holds, stampOf(source))
      ? undefined
      : { do: 'write', reason: holds && source?.current ? 'there is a new value' : (drift ?? 'it has no value yet') },

  drifted: ({ inspection: { drift } }) => (drift === undefined ? undefined : { do: 'write', reason: drift }),
};

/** Pure: `plan` prints this step and a pass does it. */
export function decideDelivery(view: DeliveryView, moment: Parameters<Check>[1]): DeliveryStep {
  for (const check of Object.values(checks)) {
    const step = check(view, moment);
    if (step) return step;
  }
  return { do: 'settle', reason: 'it is as declared' };
}
