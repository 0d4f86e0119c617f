import type { PassScope } from '../../core/pass/roles.ts';
import type { PublishStep } from '../../core/slots/decide.ts';
import { mirrorText, nextNumber, readPublication } from '../../core/slots/mirror.ts';
import type { SlotView } from '../../core/slots/view.ts';
import type { WantedSlot } from '../../core/wanted/slots.ts';
import { decodeMirror, type Fields } from '../../model/fields.ts';
import { formatKubeconfig } from '../../model/formats/kubeconfig.ts';
import type { Content } from '../../ports/delivery.ts';
import { isMinter, type Minter } from '../../ports/source.ts';
import { keyChanges } from './changes.ts';
import type { ObjectChange } from './result.ts';

// The value that a planned publication would put in force, as nearly as it can be known without minting.

const PLACEHOLDER = 'tokenwheel.plan.placeholder';

function placeholders({ context, connection }: PassScope, source: Minter): Fields {
  const endpoint = connection && context.published;
  const shaped: Fields = endpoint
    ? {
        server: endpoint.server,
        caCert: endpoint.caCert ?? '',
        kubeconfig: formatKubeconfig(context.cluster.name, { endpoint, token: PLACEHOLDER }),
      }
    : {};
  return Object.fromEntries(source.fields.map((field) => [field, shaped[field] ?? PLACEHOLDER]));
}

/** For a first value of which nothing could be tried. */
export function placeholderValue(pass: PassScope, { mirror }: WantedSlot, source: Minter): Content {
  return {
    stamp: { arn: mirror, number: pass.now(), generation: pass.deps.newId() },
    fields: placeholders(pass, source),
  };
}

async function fieldsOf(
  pass: PassScope,
  { slot, head, changed }: SlotView,
  { rollback }: PublishStep,
): Promise<Fields> {
  const earlier = rollback && head && (await readPublication(pass.deps.secrets, head.arn, rollback.to));
  if (earlier) return earlier;
  if (isMinter(slot.source)) return placeholders(pass, slot.source);
  return (changed ?? (await slot.source.read(pass.context, slot))).fields;
}

/** As deliveries would read it from the mirror. Throws if the mirror could not hold it. */
export async function nextValue(
  pass: PassScope,
  view: SlotView,
  step: PublishStep,
  generation: string,
): Promise<Content> {
  const { slot, head } = view;
  const field = slot.declaration.mirror?.field;
  const text = mirrorText(await fieldsOf(pass, view, step), { generation }, field);
  const stamp = { arn: head?.arn ?? slot.mirror, number: nextNumber(view, pass.now()), generation };
  return { stamp, fields: decodeMirror(text, field) };
}

export async function mirrorChange(
  pass: PassScope,
  { slot, record, mirror, head }: SlotView,
  { fields }: Content,
): Promise<ObjectChange> {
  const { current } = record;
  const action = !head ? 'create' : mirror === 'unclaimed' ? 'take over' : 'update';
  const held =
    mirror === 'inForce' && current ? await readPublication(pass.deps.secrets, current.arn, current) : undefined;
  const keys = keyChanges(new Map(Object.entries(held ?? {})), new Map(Object.entries(fields)));
  return { action, kind: 'Mirror', name: slot.mirror, keys };
}
